"""YOLO data sets: reading, annotating, splitting and caching."""
