"""Box-filter downsampling and grayscale conversion, in one pass."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.system.jit import as_readonly_contiguous, compiled

# JPEG's luma weights (BT.601), so that JPEG frames and pixel frames give the same gray.
_RED, _GREEN, _BLUE = _LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
# The two bytes of each weight in 65536ths, so that all products fit 16-bit lanes.
_HIGH, _LOW = (
    tuple(part.tolist()) for part in divmod(np.rint(_LUMA_WEIGHTS * 2**16).astype(int), 256)
)
_HALF = np.float32(0.5)


def warm_up_downsampling() -> None:
    """Compile every loop of this module."""
    for reduction, color in ((1, False), (2, False), (2, True)):
        downsample_pixels(np.zeros((2, 2, 3), np.uint8), reduction, color=color)
    downsample_pixels(np.zeros((2, 2), np.uint8), 2, color=False)


def downsample_pixels(
    pixels: NDArray[np.uint8], reduction: int, *, color: bool
) -> NDArray[np.uint8]:
    """Return the mean of each complete `reduction` x `reduction` block.

    Args:
        pixels: (height, width) gray or (height, width, 3) RGB.

    Returns:
        (height // reduction, width // reduction), with a last axis of 3 if `color`.
    """
    height, width = pixels.shape[:2]
    channels = 1 if pixels.ndim == 2 else 3
    rows, columns = height // reduction, width // reduction
    output = np.empty((rows, columns, channels if color else 1), np.uint8)
    flat = as_readonly_contiguous(pixels, np.uint8).reshape(height, width * channels)
    output_rows = output.reshape(rows, columns * output.shape[2])
    if channels == 3 and not color and reduction == 1:
        _convert_to_gray(flat, output_rows)
    elif channels == 3 and color and reduction == 2:
        _halve_rgb(flat, output_rows)
    elif channels == 1 and reduction == 2:
        _halve_gray(flat, output_rows)
    else:
        _average_blocks(flat, channels, reduction, output_rows, output.shape[2])
    if not color:
        return output[..., 0]
    return output if channels == 3 else output.repeat(3, axis=2)


@compiled()
def _convert_to_gray(source: NDArray[np.uint8], output: NDArray[np.uint8]) -> None:
    planes = np.empty((4, output.shape[1]), np.uint8)
    red, green, blue, low = planes[0], planes[1], planes[2], planes[3]
    for row in range(len(output)):
        rgb, gray = source[row], output[row]
        # As separate loops, each with narrow lanes, this takes half the time.
        for i in range(len(gray)):
            red[i], green[i], blue[i] = rgb[3 * i], rgb[3 * i + 1], rgb[3 * i + 2]
        for i in range(len(gray)):
            low[i] = np.uint16(_LOW[0] * red[i] + _LOW[1] * green[i] + _LOW[2] * blue[i]) >> 8
        for i in range(len(gray)):
            high = _HIGH[0] * red[i] + _HIGH[1] * green[i] + _HIGH[2] * blue[i]
            gray[i] = np.uint16(high + low[i] + 128) >> 8


@compiled()
def _halve_gray(source: NDArray[np.uint8], output: NDArray[np.uint8]) -> None:
    for row in range(len(output)):
        upper, lower, gray = source[2 * row], source[2 * row + 1], output[row]
        for i in range(len(gray)):
            total = upper[2 * i] + upper[2 * i + 1] + lower[2 * i] + lower[2 * i + 1]
            gray[i] = np.uint16(total + 2) >> 2


@compiled()
def _halve_rgb(source: NDArray[np.uint8], output: NDArray[np.uint8]) -> None:
    """Averaging at every column and then discarding half is faster than strided arithmetic."""
    means = np.empty(source.shape[1], np.uint8)
    for row in range(len(output)):
        upper, lower, rgb = source[2 * row], source[2 * row + 1], output[row]
        for i in range(len(means) - 3):
            means[i] = np.uint16(upper[i] + upper[i + 3] + lower[i] + lower[i + 3] + 2) >> 2
        for i in range(len(rgb) // 3):
            rgb[3 * i], rgb[3 * i + 1] = means[6 * i], means[6 * i + 1]
            rgb[3 * i + 2] = means[6 * i + 2]


@compiled(finite=True)
def _average_blocks(
    source: NDArray[np.uint8],
    channels: int,
    reduction: int,
    output: NDArray[np.uint8],
    output_channels: int,
) -> None:
    column_sums = np.empty(source.shape[1], np.int32)
    sums = np.empty(source.shape[1] // channels * output_channels, np.float32)
    scale = np.float32(1 / reduction**2)
    for row in range(len(output)):
        # Summing vertically first iterates over contiguous rows, which the compiler vectorizes.
        first_row = source[row * reduction]
        for i in range(len(column_sums)):
            column_sums[i] = first_row[i]
        for source_row in source[row * reduction + 1 : (row + 1) * reduction]:
            for i in range(len(column_sums)):
                column_sums[i] += source_row[i]
        if output_channels < channels:
            for i in range(len(sums)):
                r, g, b = column_sums[3 * i], column_sums[3 * i + 1], column_sums[3 * i + 2]
                sums[i] = _RED * np.float32(r) + _GREEN * np.float32(g) + _BLUE * np.float32(b)
        else:
            for i in range(len(sums)):
                sums[i] = column_sums[i]
        # Constant arguments give loops that are unrolled and vectorized.
        if output_channels == 1 and reduction == 2:
            _average_columns(sums, 1, 2, scale, output[row])
        elif output_channels == 1 and reduction == 4:
            _average_columns(sums, 1, 4, scale, output[row])
        elif output_channels == 1:
            _average_columns(sums, 1, reduction, scale, output[row])
        elif reduction == 4:
            _average_columns(sums, 3, 4, scale, output[row])
        else:
            _average_columns(sums, 3, reduction, scale, output[row])


@compiled(inline="always")
def _average_columns(sums: Any, channels: int, reduction: int, scale: Any, output: Any) -> None:
    for column in range(len(output) // channels):
        for channel in range(channels):
            total = np.float32(0)
            for offset in range(reduction):
                total += sums[np.uint64((column * reduction + offset) * channels + channel)]
            output[column * channels + channel] = np.int32(total * scale + _HALF)
