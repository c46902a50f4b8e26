"""Sampling of contiguous uint8 images. Coordinates are clamped to the image."""

from typing import Any

from pipeline.system.jit import compiled
from pipeline.system.simd import Vector, floor_lanes, gather_pixel_pairs


@compiled(inline="always")
def is_inside_image(image_shape: tuple[int, int], x: Vector, y: Vector) -> Vector:
    height, width = image_shape
    return min(min(x, width - 1 - x), min(y, height - 1 - y)) >= 0


@compiled(allocates=False)
def sample_nearest(image: Any, x: float, y: float) -> float:
    height, width = image.shape
    return float(image[min(max(int(y + 0.5), 0), height - 1), min(max(int(x + 0.5), 0), width - 1)])


@compiled(inline="always")
def sample_bilinear(image: Any, x: Vector, y: Vector) -> Vector:
    """`image` is at least 2x2."""
    height, width = image.shape
    x, y = min(max(x, 0), width - 1), min(max(y, 0), height - 1)
    left, top = min(floor_lanes(x), width - 2), min(floor_lanes(y), height - 2)
    upper_left, upper_right = gather_pixel_pairs(image, top, left)
    lower_left, lower_right = gather_pixel_pairs(image[1:], top, left)
    above = upper_left + (x - left) * (upper_right - upper_left)
    below = lower_left + (x - left) * (lower_right - lower_left)
    return above + (y - top) * (below - above)
