"""Detection of balls in a pile that were fitted twice: as a whole, and by their visible part."""

import math

import numpy as np
from numpy.typing import NDArray

from pipeline.system.jit import compiled
from pipeline.targets import Field, Targets

# Two balls that touch appear nearly equal in size.
_MAX_RADIUS_RATIO = 0.85


@compiled()
def find_duplicate_discs(targets: Targets, size_m: float) -> NDArray[np.bool_]:
    """Return which of the located `targets`, sorted by score, duplicate a better one.

    Two discs are one ball if their positions are less than `size_m` apart, and one is clearly
    smaller and centred inside the other.
    """
    is_duplicate = np.zeros(len(targets), np.bool_)
    for index in range(len(targets)):
        for other in range(index):
            dx_m = targets[index, Field.X_M] - targets[other, Field.X_M]
            dy_m = targets[index, Field.Y_M] - targets[other, Field.Y_M]
            if dx_m * dx_m + dy_m * dy_m < size_m * size_m and not is_duplicate[other]:
                is_duplicate[index] |= _are_discs_nested(targets[index], targets[other])
    return is_duplicate


@compiled(inline="always")
def _are_discs_nested(first: NDArray[np.float64], second: NDArray[np.float64]) -> bool:
    first_radius = (first[Field.WIDTH] + first[Field.HEIGHT]) / 4
    second_radius = (second[Field.WIDTH] + second[Field.HEIGHT]) / 4
    min_radius, max_radius = min(first_radius, second_radius), max(first_radius, second_radius)
    distance_px = math.hypot(first[Field.X] - second[Field.X], first[Field.Y] - second[Field.Y])
    return bool(distance_px < max_radius and min_radius < _MAX_RADIUS_RATIO * max_radius)
