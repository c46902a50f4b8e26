"""Ultralytics' preprocessing: resize to fit, pad with gray, and convert to planes from 0 to 1."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.imaging.frame import Pixels
from pipeline.system.jit import as_readonly_contiguous, compiled

_PADDING_VALUE = 114
_WEIGHT_BITS = 11
# numba has no float16, so the loop copies bit patterns from a table.
_FLOAT32_TABLE = (np.arange(256, dtype=np.float32) / np.float32(255)).view(np.uint32)
_FLOAT16_TABLE = _FLOAT32_TABLE.view(np.float32).astype(np.float16).view(np.uint16)


class Placement(NamedTuple):
    """The rectangle of the network's input that the resized image fills."""

    left_px: int
    top_px: int
    width_px: int
    height_px: int


def letterbox_pixels(
    pixels: Pixels, input_shape: tuple[int, int, int], *, is_float16: bool
) -> tuple[NDArray[np.floating[Any]], Placement]:
    """Return the (1, channels, height, width) input. `pixels` has the channels of `input_shape`."""
    channel_count, input_height, input_width = input_shape
    scale = min(input_height / pixels.shape[0], input_width / pixels.shape[1])
    height, width = (max(round(side * scale), 1) for side in pixels.shape[:2])
    placement = Placement((input_width - width) // 2, (input_height - height) // 2, width, height)
    table = _FLOAT16_TABLE if is_float16 else _FLOAT32_TABLE
    planes = np.empty(input_shape, table.dtype)
    rows = as_readonly_contiguous(pixels, np.uint8).reshape(len(pixels), -1)
    _resize_to_planes(rows, rows.shape[1] // channel_count, placement, table, planes)
    values: NDArray[Any] = planes.view(np.float16 if is_float16 else np.float32)
    return values[None], placement


@compiled()
def _compute_taps(source_size: int, size: int) -> NDArray[np.uint32]:
    """Return (3, size): each output's two source indices, and the second's fixed-point weight."""
    taps = np.empty((3, size), np.uint32)
    for index in range(size):
        position = min(max((index + 0.5) * source_size / size - 0.5, 0.0), source_size - 1.0)
        taps[0, index], taps[1, index] = int(position), min(int(position) + 1, source_size - 1)
        taps[2, index] = int((position - int(position)) * (1 << _WEIGHT_BITS) + 0.5)
    return taps


@compiled()
def _resize_to_planes(
    rows: Pixels, source_width: int, placement: Placement, table: NDArray[Any], planes: NDArray[Any]
) -> None:
    """Resize interleaved `rows` bilinearly into `placement`, and map the values through `table`."""
    left, top, width, height = placement
    channel_count, unit = len(planes), 1 << _WEIGHT_BITS
    row_taps, column_taps = _compute_taps(len(rows), height), _compute_taps(source_width, width)
    blended = np.empty(rows.shape[1], np.int32)
    planes.fill(table[_PADDING_VALUE])
    for row in range(height):
        above, below = rows[row_taps[0, row]], rows[row_taps[1, row]]
        weight_y = np.int32(row_taps[2, row])
        for index in range(len(blended)):
            blended[index] = above[index] * (unit - weight_y) + below[index] * weight_y
        for channel in range(channel_count):
            output, samples = planes[channel, top + row, left:], blended[channel:]
            if width == source_width:
                for column in range(width):
                    value = samples[np.uint64(column * channel_count)] + unit // 2
                    output[column] = table[np.uint64(value >> _WEIGHT_BITS)]
                continue
            for column in range(width):
                first = samples[np.uint64(column_taps[0, column] * channel_count)]
                second = samples[np.uint64(column_taps[1, column] * channel_count)]
                value = first * unit + (second - first) * column_taps[2, column] + unit * unit // 2
                output[column] = table[np.uint64(value >> 2 * _WEIGHT_BITS)]
