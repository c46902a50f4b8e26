"""Recordings: the MCAP format, its reader and writer, and the recording directory."""
