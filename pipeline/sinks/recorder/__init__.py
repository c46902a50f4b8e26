"""The recorder: its trigger, frame rate limiter, file rotation and writer thread."""
