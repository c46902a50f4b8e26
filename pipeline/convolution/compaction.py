"""Removal of an image's black rows and columns. A hue channel is black almost everywhere."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.convolution.pyramid import GrayImage
from pipeline.system.jit import compiled


@compiled()
def compact_image(
    image: GrayImage, min_level: float, margin_px: int
) -> tuple[GrayImage, NDArray[np.int64], NDArray[np.int64]]:
    """Keep the rows and columns within `margin_px` of a pixel that is at least `min_level`.

    Returns:
        A new image, and the original index of each of its rows and each of its columns.
    """
    height, width = image.shape
    row_maxima, column_maxima = np.empty(height, np.uint8), np.zeros(width, np.uint8)
    for row in range(height):
        line, maximum = image[row], np.uint8(0)
        for x in range(width):
            maximum, column_maxima[x] = max(maximum, line[x]), max(column_maxima[x], line[x])
        row_maxima[row] = maximum
    rows = _select_indices(row_maxima, min_level, margin_px)
    columns = _select_indices(column_maxima, min_level, margin_px)
    compacted = np.empty((len(rows), len(columns)), np.uint8)
    start = 0
    for end in range(1, len(columns) + 1):
        if end == len(columns) or columns[end] != columns[end - 1] + 1:
            for row in range(len(rows)):
                source, target = image[rows[row], columns[start] :], compacted[row, start:end]
                for x in range(target.size):
                    target[x] = source[x]
            start = end
    return compacted, rows, columns


@compiled()
def _select_indices(maxima: Any, min_level: float, margin_px: int) -> NDArray[np.int64]:
    indices, count, next_index = np.empty(len(maxima), np.int64), 0, 0
    for index in range(len(maxima)):
        if maxima[index] >= min_level:
            end = min(index + margin_px + 1, len(maxima))
            for selected in range(max(index - margin_px, next_index), end):
                indices[count] = selected
                count += 1
            next_index = end
    return indices[:count]
