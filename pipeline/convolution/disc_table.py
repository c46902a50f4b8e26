"""The table of detected discs, and its non-maximum suppression."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.convolution.disc_classifier import FEATURE_COUNT
from pipeline.convolution.ellipse_fit import COS_2, RADIUS
from pipeline.convolution.peaks import MAX_PEAKS
from pipeline.system.jit import compiled

# The columns of a disc table. The classifier's features may follow, for fitting its weights.
DISC_X, DISC_Y, DISC_WIDTH, DISC_HEIGHT, DISC_SCORE, DISC_IS_DARK, DISC_FEATURES = range(7)

# Minimum distance from a reported centre to the image border, as a fraction of the radius. A ball
# that is half outside the image is reported on its visible part.
_MIN_BORDER_DISTANCE = 0.2
# Balls of a pile occlude each other, so discs of similar size may be this close, in radii.
MIN_PILE_SEPARATION = 0.7
_MAX_SIMILAR_SIZE_RATIO = 1.35


@compiled()
def allocate_disc_table(row_count: int, min_score: float) -> NDArray[np.float64]:
    """A `min_score` of 0, which keeps every candidate for fitting, adds the features' columns."""
    return np.empty((row_count, DISC_FEATURES + (FEATURE_COUNT if min_score == 0 else 0)))


def suppress_overlapping_discs(
    discs: NDArray[np.float64], dark_penalty: float
) -> NDArray[np.float64]:
    """Apply non-maximum suppression to a disc table, and sort it by descending score.

    Of two nested discs only one remains: the inner may be a marking, or the outer a whole pile.
    """
    if len(discs) < 2:
        return discs
    discs = discs.take(discs[:, DISC_X].argsort(kind="stable"), axis=0)
    priority = dark_penalty * discs[:, DISC_IS_DARK] - discs[:, DISC_SCORE]
    discs = discs[_compute_retained_mask(discs, priority.argsort(kind="stable")[:MAX_PEAKS])]
    return discs.take((-discs[:, DISC_SCORE]).argsort(kind="stable"), axis=0)


@compiled(allocates=False)
def write_disc(
    disc: Any, x: float, y: float, coefficients: Any, features: Any, image_shape: tuple[int, ...]
) -> None:
    """Fill a row's box and features from an ellipse fit centred at (`x`, `y`)."""
    height, width = image_shape
    margin = _MIN_BORDER_DISTANCE * coefficients[RADIUS]
    disc[DISC_X] = min(max(x, margin), width - 1 - margin)
    disc[DISC_Y] = min(max(y, margin), height - 1 - margin)
    disc[DISC_WIDTH] = 2 * (coefficients[RADIUS] + coefficients[COS_2])
    disc[DISC_HEIGHT] = 2 * (coefficients[RADIUS] - coefficients[COS_2])
    for index in range(len(disc) - DISC_FEATURES):
        disc[DISC_FEATURES + index] = features[index]


@compiled(allocates=False)
def paint_disc(mask: Any, x: float, y: float, radius: float, value: Any) -> None:
    """Raise the pixels of the uint8 `mask` that are inside a circle to at least `value`."""
    for row in range(max(math.ceil(y - radius), 0), min(math.floor(y + radius) + 1, len(mask))):
        half_chord = math.sqrt(max(radius * radius - (row - y) ** 2, 0.0))
        line = mask[row, max(math.ceil(x - half_chord), 0) : max(int(x + half_chord + 1), 0)]
        for column in range(line.size):
            line[column] = max(line[column], np.uint8(value))


@compiled()
def _compute_retained_mask(discs: Any, order: Any) -> NDArray[np.bool_]:
    """`discs` is sorted by x, so each is compared only with those within its own width.

    A larger disc is found from its own side: it suppresses its neighbours when it is retained.
    """
    is_retained, is_suppressed = np.zeros(len(discs), np.bool_), np.zeros(len(discs), np.bool_)
    for index in order:
        if is_suppressed[index]:
            continue
        x, half_width = discs[index, DISC_X], discs[index, DISC_WIDTH] / 2
        start = end = index
        while start > 0 and discs[start - 1, DISC_X] > x - half_width:
            start -= 1
        while end < len(discs) and discs[end, DISC_X] < x + half_width:
            end += 1
        is_duplicate = False
        for other in range(start, end):
            is_duplicate |= is_retained[other] and _contains_centre(discs, index, other)
        if not is_duplicate:
            is_retained[index] = True
            for other in range(start, end):
                is_suppressed[other] |= _contains_centre(discs, index, other)
    return is_retained


@compiled(inline="always")
def _contains_centre(discs: Any, index: int, other: int) -> Any:
    width, height = discs[index, DISC_WIDTH], discs[index, DISC_HEIGHT]
    dy = 2 * (discs[other, DISC_Y] - discs[index, DISC_Y])
    if abs(dy) >= height:
        return False
    dx = 2 * (discs[other, DISC_X] - discs[index, DISC_X])
    other_size = discs[other, DISC_WIDTH] + discs[other, DISC_HEIGHT]
    is_similar = width + height < _MAX_SIMILAR_SIZE_RATIO * other_size
    limit = MIN_PILE_SEPARATION if is_similar else 1.0
    return (dx / width) ** 2 + (dy / height) ** 2 < limit * limit
