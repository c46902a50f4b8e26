"""Data augmentation and hard negative mining for network training."""
