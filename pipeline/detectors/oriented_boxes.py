"""Conversion of oriented line segments to targets."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipeline.targets import Field, Targets, make_targets


def make_oriented_targets(
    x: NDArray[Any],
    y: NDArray[Any],
    thickness: ArrayLike,
    length: NDArray[Any],
    tilt_rad: NDArray[Any],
    score: NDArray[Any],
) -> Targets:
    """Build rotated boxes. `tilt_rad` is clockwise from vertical, from -pi / 2 to pi / 2.

    Width and height are swapped so that each box is rotated by at most 45 degrees. A horizontal bar
    is then wide and a vertical one tall, even to a consumer that ignores the tilt.
    """
    tilt_deg = np.degrees(tilt_rad)
    is_horizontal = np.abs(tilt_deg) > 45
    width = np.where(is_horizontal, length, thickness)
    height = np.where(is_horizontal, thickness, length)
    targets = make_targets(x, y, width, height, score)
    targets[:, Field.TILT_DEG] = tilt_deg - np.copysign(90.0 * is_horizontal, tilt_deg)
    return targets
