"""Frame sources: cameras, videos, images, recordings and the synthetic scene."""
