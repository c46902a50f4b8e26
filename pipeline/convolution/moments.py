"""Raw image moments up to the second order, and the line segment that they describe."""

from typing import Any

import numpy as np

from pipeline.system.jit import compiled

# The elements of a moment vector: weighted sums of 1, x, y, xx, xy and yy.
MOMENT_AREA, MOMENT_X, MOMENT_Y, MOMENT_XX, MOMENT_XY, MOMENT_YY = range(6)
MOMENT_COUNT = 6


@compiled(inline="always")
def accumulate_moments(moments: Any, x: Any, y: Any, weight: Any) -> None:
    """Add a weighted point to `moments`, of shape (MOMENT_COUNT,)."""
    moments[MOMENT_AREA] += weight
    moments[MOMENT_X] += weight * x
    moments[MOMENT_Y] += weight * y
    moments[MOMENT_XX] += weight * x * x
    moments[MOMENT_XY] += weight * x * y
    moments[MOMENT_YY] += weight * y * y


@compiled(inline="always")
def fit_line_segment(moments: Any) -> tuple[float, float, float, float]:
    """Return the principal axis: centroid x and y, length, and radians clockwise from vertical."""
    area = moments[MOMENT_AREA]
    x, y = moments[MOMENT_X] / area, moments[MOMENT_Y] / area
    xx, yy = moments[MOMENT_XX] / area - x * x, moments[MOMENT_YY] / area - y * y
    xy = moments[MOMENT_XY] / area - x * y
    major_variance = (xx + yy) / 2 + np.sqrt(((xx - yy) / 2) ** 2 + xy * xy)
    return x, y, np.sqrt(12 * major_variance + 1), np.arctan2(-2 * xy, yy - xx) / 2
