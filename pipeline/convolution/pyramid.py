"""Gaussian image pyramids, with which one small kernel detects targets at all scales."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.system.jit import as_readonly_contiguous, compiled

GrayImage = NDArray[np.uint8]
"""Shape (height, width)."""


def build_pyramid(image: GrayImage, min_side_px: int) -> list[GrayImage]:
    """Return `image` and each 2x downsampled octave whose sides are at least `min_side_px`."""
    levels = [as_readonly_contiguous(image, np.uint8)]
    while min(levels[-1].shape) // 2 >= min_side_px:
        level = _downsample_by_two(levels[-1])
        level.setflags(write=False)
        levels.append(level)
    return levels


@compiled(inline="always")
def scale_coordinate(coordinate: Any, factor: Any) -> Any:
    """Convert `coordinate` to an image `factor` times as large. Pixel centres are integers."""
    return (coordinate + 0.5) * factor - 0.5


@compiled()
def _downsample_by_two(image: GrayImage) -> GrayImage:
    """Apply the separable binomial filter (1, 3, 3, 1), and decimate by 2."""
    height, width = image.shape
    downsampled = np.empty((height // 2, width // 2), np.uint8)
    sums = np.empty(width + 2, np.uint16)
    for row in range(downsampled.shape[0]):
        first, second = image[max(2 * row - 1, 0)], image[2 * row]
        third, fourth = image[2 * row + 1], image[min(2 * row + 2, height - 1)]
        for x in range(width):
            sums[x + 1] = first[x] + 3 * (second[x] + third[x]) + fourth[x]
        sums[0], sums[width + 1] = sums[1], sums[width]
        line = downsampled[row]
        for x in range(line.size):
            total = sums[2 * x] + 3 * (sums[2 * x + 1] + sums[2 * x + 2]) + sums[2 * x + 3]
            line[x] = np.uint16(total + 32) >> 6
    return downsampled
