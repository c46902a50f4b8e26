"""Peak detection by prominence, for the feature map of an arbitrary kernel.

Such a kernel can have any response to a uniform region, so no absolute threshold applies.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.convolution.peaks import PEAK_SCORE, PEAK_X, PEAK_Y, find_local_maxima
from pipeline.system.jit import compiled

# The columns of the table that `find_prominent_peaks` returns.
PROMINENT_X, PROMINENT_Y, PROMINENT_WIDTH, PROMINENT_HEIGHT, PROMINENT_SCORE = range(5)
PROMINENT_COLUMN_COUNT = 5

_NO_EXTENT = -1
# The maximum of a wider peak is poorly localized, so the centre of its extent is reported.
_MAX_SHARP_PEAK_WIDTH_PX = 4


@compiled()
def find_prominent_peaks(
    response: NDArray[np.float32], min_prominence: float
) -> NDArray[np.float64]:
    """Find the peaks of the 2-D map `response` that have at least `min_prominence`.

    Along at least one axis, the map must drop by `min_prominence` on both sides of the peak. Along
    neither axis may it exceed the peak before it drops that far.

    Returns:
        (peak_count, PROMINENT_COLUMN_COUNT), in pixels. The score is the peak's response, and the
        width and height are measured at `min_prominence` below it.
    """
    height, width = response.shape
    peaks = find_local_maxima(response, _compute_min(response) + min_prominence)
    prominent_peaks, peak_count = np.empty((len(peaks), PROMINENT_COLUMN_COUNT)), 0
    for peak in peaks:
        x, y, score = peak[PEAK_X], peak[PEAK_Y], peak[PEAK_SCORE]
        row, column, floor = round(y), round(x), score - min_prominence
        left, right = _find_extent(response[row], column, score, floor)
        if right == _NO_EXTENT:
            continue
        top, bottom = _find_extent(response[:, column], row, score, floor)
        is_bounded = (left > 0 and right < width) or (top > 0 and bottom < height)
        if bottom == _NO_EXTENT or not is_bounded:
            continue
        # Two iterations reach the centre of a circular plateau from any point on it.
        for _ in range(2):
            if right - left > _MAX_SHARP_PEAK_WIDTH_PX:
                x = (left + right - 1) / 2
                top, bottom = _find_extent(response[:, round(x)], round(y), np.inf, floor)
            if bottom - top > _MAX_SHARP_PEAK_WIDTH_PX:
                y = (top + bottom - 1) / 2
                left, right = _find_extent(response[round(y)], round(x), np.inf, floor)
        if right - left == width and bottom - top == height:
            continue  # This plateau is the background, which two noise troughs had bounded.
        out = prominent_peaks[peak_count]
        out[PROMINENT_X], out[PROMINENT_Y], out[PROMINENT_SCORE] = x, y, score
        out[PROMINENT_WIDTH], out[PROMINENT_HEIGHT] = right - left, bottom - top
        peak_count += 1
    return prominent_peaks[:peak_count]


@compiled(inline="always")
def _find_extent(line: Any, index: int, ceiling: Any, floor: Any) -> tuple[int, int]:
    """Return the start and end of the slice around `index` whose values are above `floor`.

    Both are `_NO_EXTENT` if a value in that slice is above `ceiling`.
    """
    start, end = index, index + 1
    while start > 0 and floor < line[start - 1] <= ceiling:
        start -= 1
    while end < line.size and floor < line[end] <= ceiling:
        end += 1
    if (start > 0 and line[start - 1] > ceiling) or (end < line.size and line[end] > ceiling):
        return _NO_EXTENT, _NO_EXTENT
    return start, end


@compiled(inline="always")
def _compute_min(response: Any) -> float:
    column_minima = response[0].copy()
    for line in response:
        for x in range(line.size):
            column_minima[x] = line[x] if line[x] < column_minima[x] else column_minima[x]
    minimum = np.inf
    for value in column_minima:
        minimum = min(minimum, value)
    return minimum
