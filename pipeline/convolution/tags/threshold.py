"""Bernsen's adaptive threshold: the midrange of the 3x3 tiles of 4x4 pixels around each pixel."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.system.jit import compiled

LIGHT, DARK, FLAT = 0, 1, 2

_TILE_SIZE_PX = 4


@compiled()
def binarize_image(image: NDArray[np.uint8], min_contrast: int) -> NDArray[np.uint8]:
    """Label each pixel `LIGHT`, `DARK`, or `FLAT` where the local range is below `min_contrast`.

    Args:
        image: (height, width) gray levels.
        min_contrast: in gray levels, from 1 to 255.

    Returns:
        (height + 2, more than width + 1), with rows of whole 8-byte words. Pixel (x, y) is at
        [y + 1, x + 1], and the padding is `FLAT`.
    """
    height, width = image.shape
    tile_count = -(-width // _TILE_SIZE_PX)
    labels = np.empty((height + 2, (width + 9) // 8 * 8), np.uint8)
    # Rows 0 to 2 are a ring buffer of tiles, and rows 3 and 4 are scratch. All start neutral.
    minima = np.full((5, _TILE_SIZE_PX * tile_count + 2), 255, np.uint8)
    maxima = np.zeros((5, _TILE_SIZE_PX * tile_count + 2), np.uint8)
    thresholds = np.empty(tile_count, np.uint32)
    threshold_bytes = thresholds.view(np.uint8)
    _label_rows(image, np.uint8(min_contrast), minima, maxima, thresholds, threshold_bytes, labels)
    return labels


@compiled(allocates=False)
def _label_rows(
    image: Any,
    min_contrast: Any,
    minima: Any,
    maxima: Any,
    thresholds: Any,
    threshold_bytes: Any,
    labels: Any,
) -> None:
    height, width = image.shape
    for x in range(labels.shape[1]):
        labels[0, x] = labels[height + 1, x] = FLAT
    # Labelling lags by a row of tiles, so that the image's rows are still in the cache.
    for top in range(0, height + _TILE_SIZE_PX, _TILE_SIZE_PX):
        slot = top // _TILE_SIZE_PX % 3
        _reduce_rows(image, top, minima[3], maxima[3])
        _reduce_columns(minima[3], maxima[3], minima[slot], maxima[slot], len(thresholds))
        _merge_tile_rows(minima, maxima, len(thresholds))
        _compute_midranges(minima[4], maxima[4], min_contrast, thresholds)
        for y in range(max(top - _TILE_SIZE_PX, 0), min(top, height)):
            _label_row(image[y], threshold_bytes, labels[y + 1])
            labels[y + 1, 0] = FLAT
            for x in range(width + 1, labels.shape[1]):
                labels[y + 1, x] = FLAT


@compiled(allocates=False)
def _reduce_rows(image: Any, top: int, low: Any, high: Any) -> None:
    last = image.shape[0] - 1
    a, b = image[min(top, last)], image[min(top + 1, last)]
    c, d = image[min(top + 2, last)], image[min(top + 3, last)]
    for x in range(len(a)):
        low[x] = min(min(a[x], b[x]), min(c[x], d[x]))
        high[x] = max(max(a[x], b[x]), max(c[x], d[x]))


@compiled(allocates=False)
def _reduce_columns(low: Any, high: Any, minima: Any, maxima: Any, tile_count: int) -> None:
    for x in range(tile_count):
        minima[x] = min(min(low[4 * x], low[4 * x + 1]), min(low[4 * x + 2], low[4 * x + 3]))
    for x in range(tile_count):
        maxima[x] = max(max(high[4 * x], high[4 * x + 1]), max(high[4 * x + 2], high[4 * x + 3]))


@compiled(allocates=False)
def _merge_tile_rows(minima: Any, maxima: Any, tile_count: int) -> None:
    for x in range(tile_count):
        minima[4, x + 1] = min(min(minima[0, x], minima[1, x]), minima[2, x])
    for x in range(tile_count):
        maxima[4, x + 1] = max(max(maxima[0, x], maxima[1, x]), maxima[2, x])


@compiled(allocates=False)
def _compute_midranges(minima: Any, maxima: Any, min_contrast: Any, thresholds: Any) -> None:
    """Write each tile's threshold to all four bytes of a word. A flat tile gets 0."""
    for x in range(len(thresholds)):
        high = max(max(maxima[x], maxima[x + 1]), maxima[x + 2])
        contrast = np.uint8(high - min(min(minima[x], minima[x + 1]), minima[x + 2]))
        midrange = np.uint8(high - (contrast >> 1)) if contrast >= min_contrast else np.uint8(0)
        thresholds[x] = midrange * np.uint32(0x01010101)


@compiled(allocates=False)
def _label_row(row: Any, thresholds: Any, labels: Any) -> None:
    for x in range(len(row)):
        labels[x + 1] = (row[x] < thresholds[x]) * DARK | (thresholds[x] == 0) * FLAT
