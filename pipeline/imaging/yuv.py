"""Conversion from RGB to a video encoder's planes. FFmpeg's takes as long as decoding the JPEG."""

import numpy as np
from numpy.typing import NDArray

from pipeline.imaging.frame import Pixels
from pipeline.system.jit import as_readonly_contiguous, compiled


def convert_rgb_to_yuv420(pixels: Pixels) -> Pixels:
    """Convert to limited-range BT.601, with each chroma sample the mean of 2x2 pixels.

    Args:
        pixels: (height, width, 3). An odd side is extended by repeating its last pixels.

    Returns:
        (height * 3 / 2, width): the Y, U and V planes in a row, as PyAV takes `yuv420p`.
    """
    if pixels.shape[0] % 2 or pixels.shape[1] % 2:
        padding = (0, pixels.shape[0] % 2), (0, pixels.shape[1] % 2), (0, 0)
        pixels = np.pad(pixels, padding, mode="edge")
    height, width = pixels.shape[:2]
    planes = np.empty((height * 3 // 2, width), np.uint8)
    rows = as_readonly_contiguous(pixels, np.uint8).reshape(height, 3 * width)
    _convert_rows(rows, planes[:height], planes[height:].reshape(height, width // 2))
    return planes


@compiled(finite=True)
def _convert_rows(
    rgb: NDArray[np.uint8], luma: NDArray[np.uint8], chroma: NDArray[np.uint8]
) -> None:
    """`chroma` has the rows of U, and then those of V. The weights have 8 fractional bits."""
    height, width = luma.shape
    planes, means = np.empty((2, 3, width), np.uint8), np.empty((3, width // 2), np.uint8)
    pairs = planes.view(np.uint16)
    for row in range(height):
        # Each of these loops has a single stride, so that it is vectorized.
        source, luma_row = rgb[row], luma[row]
        red, green, blue = planes[row % 2, 0], planes[row % 2, 1], planes[row % 2, 2]
        for i in range(width):
            red[i], green[i], blue[i] = source[3 * i], source[3 * i + 1], source[3 * i + 2]
        for i in range(width):
            luma_row[i] = np.uint16(66 * red[i] + 129 * green[i] + 25 * blue[i] + 4224) >> 8
        if row % 2 == 0:
            continue
        for channel in range(3):
            upper, lower, mean = pairs[0, channel], pairs[1, channel], means[channel]
            for i in range(len(mean)):
                total = (upper[i] & 255) + (upper[i] >> 8) + (lower[i] & 255) + (lower[i] >> 8)
                mean[i] = np.uint16(total + 2) >> 2
        red, green, blue = means[0], means[1], means[2]
        u_row, v_row = chroma[row // 2], chroma[(height + row) // 2]
        for i in range(len(u_row)):
            u_row[i] = np.uint16(32896 + 112 * blue[i] - 38 * red[i] - 74 * green[i]) >> 8
        for i in range(len(v_row)):
            v_row[i] = np.uint16(32896 + 112 * red[i] - 94 * green[i] - 18 * blue[i]) >> 8
