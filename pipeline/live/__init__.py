"""The running coprocessor: camera loops, their supervision and their status."""
