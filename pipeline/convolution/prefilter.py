"""3x3 blur and sharpen filters that preserve the image's shape and dtype."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.convolution.kernels import PRESETS
from pipeline.system.jit import as_readonly_contiguous, compiled

# The weights have 4 fractional bits.
_FIXED_POINT_KERNELS = {
    name: np.rint(16 * PRESETS[name]).astype(np.int16) for name in ("blur", "sharpen")
}


def apply_prefilter(pixels: NDArray[np.uint8], name: str) -> NDArray[np.uint8]:
    """Apply "blur" or "sharpen" to a gray or RGB image, replicating its border pixels."""
    rows = as_readonly_contiguous(pixels, np.uint8).reshape(len(pixels), -1)
    channel_count = rows.shape[1] // pixels.shape[1]
    return _filter_rows(rows, _FIXED_POINT_KERNELS[name], channel_count).reshape(pixels.shape)


@compiled()
def _filter_rows(image: Any, kernel: Any, channel_count: int) -> NDArray[np.uint8]:
    """Each row of `image` holds `channel_count` interleaved channels."""
    height, width = image.shape
    padded = np.empty((height, width + 2 * channel_count), np.uint8)
    for row in range(height):
        source, interior = image[row], padded[row, channel_count:]
        for x in range(width):
            interior[x] = source[x]
        for x in range(channel_count):
            padded[row, x], interior[width + x] = source[x], source[width - channel_count + x]
    filtered = np.empty((height, width), np.uint8)
    # Both kernels are symmetric, so three weights describe them.
    corner, side, centre = kernel[0, 0], kernel[0, 1], kernel[1, 1]
    middle, right = np.uint64(channel_count), np.uint64(2 * channel_count)
    for row in range(height):
        above, line, below = padded[max(row - 1, 0)], padded[row], padded[min(row + 1, height - 1)]
        for x in range(np.uint64(width)):
            corner_sum = np.int16(above[x] + above[x + right] + below[x] + below[x + right])
            side_sum = np.int16(above[x + middle] + below[x + middle] + line[x] + line[x + right])
            total = np.int16(corner * corner_sum + side * side_sum + centre * line[x + middle] + 8)
            filtered[row, x] = min(max(np.int16(total >> 4), np.int16(0)), np.int16(255))
    return filtered
