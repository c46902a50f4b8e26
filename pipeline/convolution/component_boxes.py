"""The bounding box of each connected component, rotated where that fits it clearly better."""

import math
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
from pipeline.system.jit import compiled

# The columns of a box table. BOX_X and BOX_Y are the centre, and the tilt is clockwise.
BOX_X, BOX_Y, BOX_WIDTH, BOX_HEIGHT, BOX_AREA, BOX_TILT_DEG = range(6)
_BOX_COLUMN_COUNT = 6

# A disc or a triangle has no best orientation, so its box must not follow the noise.
_MAX_ROTATED_AREA_RATIO = 0.92
_COARSE_STEP_DEG = 9.0
_REFINEMENT_COUNT = 5


@compiled()
def find_component_boxes(mask: NDArray[np.uint8], min_area: float) -> NDArray[np.float64]:
    """Return a box table, in pixels, with a tilt from -45 to 45 degrees.

    The area includes holes, so a ring has the same area as a disc.
    """
    runs, label_count = label_runs(mask)
    # Each component's runs, as a linked list in row-major order.
    first_runs, next_runs = np.full(label_count, -1), np.empty(len(runs), np.int64)
    for run in range(len(runs) - 1, -1, -1):
        next_runs[run], first_runs[runs[run, RUN_LABEL]] = first_runs[runs[run, RUN_LABEL]], run
    spans = np.empty((len(mask), 2))
    boxes, box_count = np.empty((label_count, _BOX_COLUMN_COUNT)), 0
    for run in first_runs:
        top, row_count, area = runs[run, RUN_ROW], 0, 0.0
        while run >= 0:
            if runs[run, RUN_ROW] == top + row_count:
                spans[row_count, 0], row_count = runs[run, RUN_START], row_count + 1
            spans[row_count - 1, 1], run = runs[run, RUN_END] - 1, next_runs[run]
        for row in range(row_count):
            area += spans[row, 1] - spans[row, 0] + 1
        if area >= min_area:
            box = boxes[box_count]
            _fit_box(spans[:row_count], _find_tilt_deg(spans[:row_count], box), box)
            box[BOX_Y] += top
            box[BOX_AREA] = area
            box_count += 1
    return boxes[:box_count]


@compiled(allocates=False)
def _find_tilt_deg(spans: Any, scratch: Any) -> float:
    """Return the tilt of the minimum-area rectangle, by a coarse-to-fine search, or 0."""
    min_area = upright_area = _fit_box(spans, 0.0, scratch)
    best_deg, step_deg = 0.0, _COARSE_STEP_DEG
    for index in range(1, int(90 / step_deg)):
        area = _fit_box(spans, index * step_deg, scratch)
        if area < min_area:
            min_area, best_deg = area, index * step_deg
    for _ in range(_REFINEMENT_COUNT):
        step_deg /= 2
        for tilt_deg in (best_deg - step_deg, best_deg + step_deg):
            area = _fit_box(spans, tilt_deg, scratch)
            if area < min_area:
                min_area, best_deg = area, tilt_deg
    return (best_deg + 45) % 90 - 45 if min_area < _MAX_ROTATED_AREA_RATIO * upright_area else 0.0


@compiled(allocates=False, finite=True)
def _fit_box(spans: Any, tilt_deg: float, box: Any) -> float:
    """Fill `box` to enclose each row's first and last column, `spans`. Return its area."""
    cos, sin = math.cos(math.radians(tilt_deg)), math.sin(math.radians(tilt_deg))
    left = right = spans[0, 0] * cos
    top = bottom = -spans[0, 0] * sin
    for y in range(len(spans)):
        for x in (spans[y, 0], spans[y, 1]):
            across, down = x * cos + y * sin, y * cos - x * sin
            left, right = min(left, across), max(right, across)
            top, bottom = min(top, down), max(bottom, down)
    across, down = (left + right) / 2, (top + bottom) / 2
    box[BOX_X], box[BOX_Y] = across * cos - down * sin, across * sin + down * cos
    box[BOX_WIDTH], box[BOX_HEIGHT], box[BOX_TILT_DEG] = (
        right - left + 1,
        bottom - top + 1,
        tilt_deg,
    )
    return float(box[BOX_WIDTH] * box[BOX_HEIGHT])
