"""Local maxima of a feature map, and non-maximum suppression of overlapping detections."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipeline.convolution.maxima import has_value_at_least
from pipeline.system.jit import compiled

MAX_PEAKS = 4096

# The columns of a peak table.
PEAK_X, PEAK_Y, PEAK_SCORE = range(3)
_PEAK_COLUMN_COUNT = 3

# The rows of an array of ellipses.
_ELLIPSE_X, _ELLIPSE_Y, _ELLIPSE_WIDTH, _ELLIPSE_HEIGHT, _ELLIPSE_SCORE = range(5)

_FLOAT32_MAX = np.finfo(np.float32).max


def suppress_overlaps(
    x: ArrayLike,
    y: ArrayLike,
    width: ArrayLike,
    height: ArrayLike,
    score: ArrayLike,
    *,
    symmetric: bool = False,
) -> NDArray[np.intp]:
    """Greedy non-maximum suppression of axis-aligned ellipses, with arrays of shape (count,).

    An ellipse is suppressed if its centre is inside a retained ellipse with a higher score. With
    `symmetric`, it is also suppressed if it contains the centre of one. Only the `MAX_PEAKS`
    highest scores are considered, which bounds the run time.

    Returns:
        The retained indices, by descending score.
    """
    return select_ellipses(np.array([x, y, width, height, score], np.float64), symmetric)


@compiled()
def select_ellipses(ellipses: NDArray[np.float64], symmetric: bool) -> NDArray[np.intp]:
    """`suppress_overlaps` for compiled callers, with its five arrays as the rows of `ellipses`."""
    order = np.argsort(-ellipses[_ELLIPSE_SCORE], kind="mergesort")[:MAX_PEAKS]
    sorted_ellipses = np.empty((_ELLIPSE_SCORE, len(order)))
    for row, column in np.ndindex(sorted_ellipses.shape):
        sorted_ellipses[row, column] = ellipses[row, order[column]]
    return order[_compute_retained_mask(sorted_ellipses, symmetric)]


@compiled()
def find_local_maxima(response: NDArray[Any], threshold: float) -> NDArray[np.float64]:
    """Return a peak table of the local maxima above `threshold`, in row-major order.

    Positions are sub-pixel, with the top left cell's centre at (0, 0). A plateau gives one peak, at
    its centroid. Border cells can be peaks, and NaN cells cannot.
    """
    height, width = response.shape
    # Two peaks are never adjacent, which bounds their number.
    peaks = np.empty((((height + 1) // 2) * ((width + 1) // 2), _PEAK_COLUMN_COUNT))
    flags = np.zeros((width + 7) // 8 * 8, np.uint8)
    words = flags.view(np.uint64)
    # The flood fill's buffers are allocated at the first plateau.
    visited = np.zeros((0, 0), np.bool_)
    queue = np.empty(0, np.int64)
    peak_count = 0
    for row in range(height):
        if not has_value_at_least(response[row], response.dtype.type(threshold)):
            continue
        _flag_candidates(response, row, response.dtype.type(threshold), flags)
        for word in range(words.size):
            if words[word] == 0:
                continue
            for column in range(8 * word, 8 * word + 8):
                if flags[column] == 0 or (visited.size and visited[row, column]):
                    continue
                has_higher, has_equal = _compare_neighbours(response, row, column)
                if has_higher:
                    continue
                if has_equal:
                    if visited.size == 0:
                        visited = np.zeros((height, width), np.bool_)
                        queue = np.empty(height * width, np.int64)
                    x, y = _find_plateau_centroid(response, row, column, visited, queue)
                else:
                    x, y = _locate_subpixel_peak(response, row, column)
                if x >= 0:
                    peaks[peak_count, PEAK_X], peaks[peak_count, PEAK_Y] = x, y
                    peaks[peak_count, PEAK_SCORE] = response[row, column]
                    peak_count += 1
    return peaks[:peak_count]


@compiled(inline="always")
def interpolate_peak_offset(before: Any, peak: Any, after: Any) -> Any:
    """Return the vertex of the parabola through three samples: -0.5 to 0.5 from the middle one."""
    half, left, right = np.float32(0.5), np.float32(before), np.float32(after)
    curvature = np.float32(peak) - left + (np.float32(peak) - right)
    offset = min(half, max(-half, half * (right - left) / curvature))
    return offset if (curvature > 0) & (curvature < _FLOAT32_MAX) else np.float32(0)


@compiled(inline="always")
def _flag_candidates(response: Any, row: int, threshold: Any, flags: Any) -> None:
    """Flag the cells of `row` that may be peaks. The loop is branchless, so it is vectorized."""
    height, width = response.shape
    above, line = response[max(row - 1, 0)], response[row]
    below = response[min(row + 1, height - 1)]
    for i in range(width - 2):
        value = line[i + 1]
        has_higher = (line[i] > value) | (line[i + 2] > value)
        has_higher |= (above[i + 1] > value) | (below[i + 1] > value)
        flags[i + 1] = (value > threshold) & ~has_higher
    if width:
        flags[0] = line[0] > threshold
        flags[width - 1] = line[width - 1] > threshold


@compiled(inline="always")
def _compare_neighbours(response: Any, row: int, column: int) -> tuple[bool, bool]:
    """Return whether any of the eight neighbours is higher, and whether any is equal."""
    height, width = response.shape
    value = response[row, column]
    has_higher, equal_count = False, 0
    for y in range(max(row - 1, 0), min(row + 2, height)):
        for x in range(max(column - 1, 0), min(column + 2, width)):
            has_higher |= response[y, x] > value
            equal_count += response[y, x] == value
    return has_higher, equal_count > 1


@compiled(inline="always")
def _locate_subpixel_peak(response: Any, row: int, column: int) -> tuple[float, float]:
    height, width = response.shape
    value = response[row, column]
    x, y = float(column), float(row)
    if 0 < column < width - 1:
        x += interpolate_peak_offset(response[row, column - 1], value, response[row, column + 1])
    if 0 < row < height - 1:
        y += interpolate_peak_offset(response[row - 1, column], value, response[row + 1, column])
    return x, y


@compiled(inline="always")
def _find_plateau_centroid(
    response: Any, row: int, column: int, visited: Any, queue: Any
) -> tuple[float, float]:
    """Flood-fill a plateau. Return its centroid, or (-1, -1) if it has a higher neighbour."""
    height, width = response.shape
    value = response[row, column]
    visited[row, column] = True
    queue[0] = row * width + column
    head, size, sum_x, sum_y, has_higher = 0, 1, 0, 0, False
    while head < size:
        cell_y, cell_x = divmod(queue[head], width)
        head, sum_x, sum_y = head + 1, sum_x + cell_x, sum_y + cell_y
        for y in range(max(cell_y - 1, 0), min(cell_y + 2, height)):
            for x in range(max(cell_x - 1, 0), min(cell_x + 2, width)):
                has_higher |= response[y, x] > value
                if response[y, x] == value and not visited[y, x]:
                    visited[y, x] = True
                    queue[size] = y * width + x
                    size += 1
    return (-1.0, -1.0) if has_higher else (sum_x / size, sum_y / size)


@compiled()
def _compute_retained_mask(ellipses: NDArray[np.float64], symmetric: bool) -> NDArray[np.bool_]:
    """`ellipses` has shape (4, count), and is sorted by descending score."""
    x, y = ellipses[_ELLIPSE_X], ellipses[_ELLIPSE_Y]
    width, height = ellipses[_ELLIPSE_WIDTH], ellipses[_ELLIPSE_HEIGHT]
    inverse_radius_x, inverse_radius_y = np.empty(x.size), np.empty(x.size)
    for i in range(x.size):
        inverse_radius_x[i], inverse_radius_y[i] = 2.0 / width[i], 2.0 / height[i]
    is_retained = np.ones(x.size, np.bool_)
    for i in range(x.size):
        if not is_retained[i]:
            continue
        for j in range(np.uint64(i + 1), np.uint64(x.size)):
            dx, dy = x[j] - x[i], y[j] - y[i]
            is_inside = (dx * inverse_radius_x[i]) ** 2 + (dy * inverse_radius_y[i]) ** 2 < 1.0
            encloses = (dx * inverse_radius_x[j]) ** 2 + (dy * inverse_radius_y[j]) ** 2 < 1.0
            is_retained[j] &= ~(is_inside | (encloses & symmetric))
    return is_retained
