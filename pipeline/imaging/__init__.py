"""Frames, JPEG and video codecs, downsampling and annotation."""
