"""JPEG encoding."""

import numpy as np
import simplejpeg

from pipeline.imaging.frame import Pixels


def encode_jpeg(pixels: Pixels, quality: int = 90) -> bytes:
    """Encode gray or RGB pixels with a camera's 4:2:2 subsampling. Releases the GIL."""
    is_gray = pixels.ndim == 2
    pixels = np.ascontiguousarray(pixels[..., None] if is_gray else pixels)
    jpeg: bytes = simplejpeg.encode_jpeg(pixels, quality, "GRAY" if is_gray else "RGB", "422")
    return jpeg
