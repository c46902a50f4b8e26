"""Edge segments: non-maximum suppression of a gradient map, then connected-component labelling."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.convolution.connected_components import (
    RUN_END,
    RUN_LABEL,
    RUN_ROW,
    RUN_START,
    label_runs,
)
from pipeline.convolution.moments import (
    MOMENT_AREA,
    MOMENT_COUNT,
    accumulate_moments,
    fit_line_segment,
)
from pipeline.system.jit import compiled

# The columns of an edge table.
EDGE_X, EDGE_Y, EDGE_LENGTH, EDGE_TILT, EDGE_RESPONSE = range(5)
_EDGE_COLUMN_COUNT = 5

# The columns of an edge pixel table.
_PIXEL_ROW, _PIXEL_COLUMN, _PIXEL_LABEL = range(3)
_PIXEL_COLUMN_COUNT = 3

_MIN_LENGTH_PX = 8


@compiled()
def find_edges(
    gradients: NDArray[np.int16], axis: int, sign: int, min_response: float
) -> NDArray[np.float64]:
    """Find the edge segments of one orientation and sign.

    Args:
        gradients: (2, height, width), from `compute_gradients`.
        axis: 0 for vertical edges, 1 for horizontal edges.
        sign: 1 for increasing brightness, -1 for decreasing.
        min_response: Minimum gradient across the edge.

    Returns:
        An edge table, in pixels. The tilt is in radians, clockwise from vertical, and the response
        is the mean absolute gradient.
    """
    threshold = np.int16(min(min_response, 2**15 - 1))
    mask = _suppress_non_maxima(gradients, axis, np.int16(sign), threshold)
    runs, label_count = label_runs(_bridge_gaps(mask, axis))
    return _fit_segments(gradients[axis], axis, sign, _list_edge_pixels(mask, runs), label_count)


@compiled(inline="always")
def _bridge_gaps(mask: Any, axis: int) -> Any:
    """Dilate by one pixel across the edge, because an edge past 45 degrees has one-pixel gaps."""
    dilated = mask.copy()
    source, out = mask.reshape(-1), dilated.reshape(-1)[mask.shape[1] if axis else 1 :]
    for i in range(out.size):
        out[i] |= source[i]
    return dilated


@compiled(inline="always")
def _list_edge_pixels(mask: Any, runs: Any) -> Any:
    """Return an edge pixel table of the ones in `mask`, with their labels from `runs`."""
    capacity = 0
    for run in runs:
        capacity += run[RUN_END] - run[RUN_START]
    pixels, pixel_count = np.empty((capacity, _PIXEL_COLUMN_COUNT), np.int32), 0
    for run in runs:
        row, label = run[RUN_ROW], run[RUN_LABEL]
        for column in range(run[RUN_START], run[RUN_END]):
            pixels[pixel_count, _PIXEL_ROW], pixels[pixel_count, _PIXEL_COLUMN] = row, column
            pixels[pixel_count, _PIXEL_LABEL] = label
            pixel_count += mask[row, column]
    return pixels[:pixel_count]


@compiled(inline="always")
def _suppress_non_maxima(gradients: Any, axis: int, sign: Any, min_response: Any) -> Any:
    """Mask the local maxima of the gradient across the edge. A plateau gives one pixel."""
    _, height, width = gradients.shape
    mask = np.zeros((height, width), np.uint8)
    step = width if axis else 1
    size = height * width - 2 * step
    before, tangential = gradients[axis].reshape(-1), gradients[1 - axis].reshape(-1)[step:]
    centre, after, out = before[step:], before[2 * step :], mask.reshape(-1)[step:]
    for i in range(size):
        value = np.int16(sign * centre[i])
        # Accept edges up to 56 degrees from the axis, so that a diagonal edge is not fragmented.
        is_edge = (value >= min_response) & (
            np.int16(3 * value) >= np.int16(2 * abs(tangential[i]))
        )
        out[i] = (
            is_edge & (value > np.int16(sign * before[i])) & (value >= np.int16(sign * after[i]))
        )
    if not axis:
        mask[:, 0] = mask[:, -1] = 0
    return mask


@compiled()
def _fit_segments(
    gradient: Any, axis: int, sign: int, pixels: Any, label_count: int
) -> NDArray[np.float64]:
    pixel_counts = np.zeros(label_count, np.int32)
    for i in range(len(pixels)):
        pixel_counts[pixels[i, _PIXEL_LABEL]] += 1
    # Each label's row in the edge table, or -1 if its component is too short.
    edge_indices, edge_count = np.empty(label_count, np.int32), 0
    for label in range(label_count):
        edge_indices[label] = edge_count if pixel_counts[label] >= _MIN_LENGTH_PX else -1
        edge_count += pixel_counts[label] >= _MIN_LENGTH_PX
    moments = np.zeros((edge_count, MOMENT_COUNT))
    edges = np.zeros((edge_count, _EDGE_COLUMN_COUNT))
    for i in range(len(pixels)):
        row, column = pixels[i, _PIXEL_ROW], pixels[i, _PIXEL_COLUMN]
        index = edge_indices[pixels[i, _PIXEL_LABEL]]
        if index >= 0:
            x, y = _locate_subpixel_edge(gradient, axis, sign, row, column)
            accumulate_moments(moments[index], x, y, 1.0)
            edges[index, EDGE_RESPONSE] += abs(gradient[row, column])
    for index in range(edge_count):
        edge, segment = edges[index], fit_line_segment(moments[index])
        edge[EDGE_X], edge[EDGE_Y], edge[EDGE_LENGTH], edge[EDGE_TILT] = segment
        edge[EDGE_RESPONSE] /= moments[index, MOMENT_AREA]
    _snap_centroids(gradient, axis, sign, pixels, edge_indices, edges)
    return edges


@compiled()
def _snap_centroids(
    gradient: Any, axis: int, sign: int, pixels: Any, edge_indices: Any, edges: Any
) -> None:
    """Move the centroid of a curved edge, which is not on the edge, to the nearest edge pixel."""
    squared_distances, nearest = np.empty(len(edges)), np.empty(len(edges), np.int64)
    squared_distances[:] = np.inf
    for i in range(len(pixels)):
        index = edge_indices[pixels[i, _PIXEL_LABEL]]
        if index >= 0:
            dx = pixels[i, _PIXEL_COLUMN] - edges[index, EDGE_X]
            dy = pixels[i, _PIXEL_ROW] - edges[index, EDGE_Y]
            squared_distance = dx**2 + dy**2
            if squared_distance < squared_distances[index]:
                squared_distances[index], nearest[index] = squared_distance, i
    for index in range(len(edges)):
        if squared_distances[index] > 1:
            row, column = pixels[nearest[index], _PIXEL_ROW], pixels[nearest[index], _PIXEL_COLUMN]
            x, y = _locate_subpixel_edge(gradient, axis, sign, row, column)
            edges[index, EDGE_X], edges[index, EDGE_Y] = x, y


@compiled(inline="always")
def _locate_subpixel_edge(gradient: Any, axis: int, sign: int, row: int, column: int) -> Any:
    """Return the (x, y) centroid of three responses across the edge: exact for a step edge."""
    before = max(sign * gradient[row - axis, column - 1 + axis], 0)
    after = max(sign * gradient[row + axis, column + 1 - axis], 0)
    offset = (after - before) / (before + sign * gradient[row, column] + after)
    return column + offset * (1 - axis), row + offset * axis
