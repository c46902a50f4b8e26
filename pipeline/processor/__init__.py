"""Detect, filter, project, track and rank the targets of a frame, with no I/O."""
