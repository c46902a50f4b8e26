"""The errors that the pose solver expects of corners, layouts, mounts and headings.

A rendered or surveyed field is ten times as precise as one at an event, and no single noise level
is right for both. So there are several, and the evidence of each frame weighs them.
"""

import math

import numpy as np

from pipeline.localization.matrices import Matrix, compiled_helper
from pipeline.localization.reprojection import (
    FIRST_PERSPECTIVE_MODE,
    MODE_COUNT,
    SCALE_MODE,
    Priors,
)

# The columns of `NOISE_LEVELS`. All but the first are standard deviations.
PROBABILITY, _CORNER_PX, _EDGE_BIAS_PX, _TAG_OFFSET_M, _TAG_ANGLE_RAD, _HEIGHT_M, _TILT_RAD = range(
    7
)
NOISE_LEVELS = np.array(
    [
        [0.7, 0.02, 0.005, 0.00002, 0.0, 0.001, math.radians(0.3)],
        [0.15, 0.07, 0.02, 0.0003, 0.0003, 0.003, math.radians(0.35)],
        [0.15, 0.25, 0.2, 0.008, 0.01, 0.02, math.radians(1.0)],
    ]
)
"""For each level: its prior probability; a corner's random error; the offset of all of a tag's
edges; the errors of a tag's position and angle; and those of a camera on a level robot."""

SCALE_DEGREES_OF_FREEDOM = 6.0
"""Each level is scaled by an unknown factor, which gives Student's t distribution."""

FLOOR, RAMP, UNCONSTRAINED = range(3)
"""What the robot stands on. `UNCONSTRAINED` covers climbing, and a mount that is wrong."""
_SURFACE_PROBABILITIES = (0.95, 0.049, 0.001)
_RAMP_HEIGHT_M, _RAMP_HEIGHT_STD_M, _RAMP_TILT_STD_RAD = 0.05, 0.1, math.radians(10)
_UNCONSTRAINED_VOLUME = 2.0
"""The range of heights times that of two tilt angles, in metres and radians."""

_HEADING_PROBABILITY = 0.9
_HEADING_STD_RAD = math.radians(0.5)
_HEADING_TIME_STD_S = 0.005

_SHAPE_ERROR_PX2 = 0.8
"""Over a tag's width in pixels, the additional error of its shape: short edges are noisy."""

_OUTLIER_PROBABILITY, _OUTLIER_OFFSET_M, _OUTLIER_ANGLE_RAD = 0.005, 0.2, 0.05


def compute_heading_weight(yaw_rate_rad_per_s: float) -> float:
    """Return the inverse variance of a heading, including the effect of an error in its time."""
    return 1 / (_HEADING_STD_RAD**2 + (_HEADING_TIME_STD_S * yaw_rate_rad_per_s) ** 2)


@compiled_helper
def fill_mode_weights(
    level: Matrix,
    sides_px: Matrix,
    widths_px: Matrix,
    tag_size_m: float,
    distances_m: Matrix,
    outlier: int,
    weights: Matrix,
) -> float:
    """Fill `weights`, and return the log of their normalization and prior probability.

    Args:
        level: A row of `NOISE_LEVELS`.
        widths_px: Each tag's extent across its foreshortened direction.
        outlier: The index of the tag that is assumed to be misplaced, or -1.
    """
    log_factor = math.log(level[PROBABILITY] * (_OUTLIER_PROBABILITY if outlier >= 0 else 1.0))
    corner_variance = level[_CORNER_PX] ** 2
    for tag in range(len(sides_px)):
        offset_m = _OUTLIER_OFFSET_M if tag == outlier else level[_TAG_OFFSET_M]
        angle_rad = _OUTLIER_ANGLE_RAD if tag == outlier else level[_TAG_ANGLE_RAD]
        side_px = sides_px[tag]
        shape_error_px = _SHAPE_ERROR_PX2 / widths_px[tag]
        affine_variance = corner_variance + (angle_rad * side_px) ** 2 + shape_error_px**2
        translation = 1 / (corner_variance + 4 * (offset_m * side_px / tag_size_m) ** 2)
        range_variance = 2 * (offset_m * side_px / distances_m[tag]) ** 2
        scale = 1 / (affine_variance + 8 * level[_EDGE_BIAS_PX] ** 2 + range_variance)
        affine = 1 / affine_variance
        perspective = 1 / (
            corner_variance + (angle_rad * side_px * tag_size_m / distances_m[tag]) ** 2
        )
        for mode in range(MODE_COUNT):
            weights[tag, mode] = perspective if mode >= FIRST_PERSPECTIVE_MODE else affine
        weights[tag, 0], weights[tag, 1], weights[tag, SCALE_MODE] = translation, translation, scale
        log_factor += math.log(translation**2 * scale * affine**3 * perspective**2) / 2
    return log_factor


@compiled_helper
def make_priors(
    level: Matrix, surface: int, heading_rad: float, heading_weight: float
) -> tuple[Priors, float]:
    """Return the priors, and the log of their normalization and prior probability."""
    if surface == FLOOR:
        height_m, height_weight = 0.0, level[_HEIGHT_M] ** -2
        tilt_weight = level[_TILT_RAD] ** -2
    elif surface == RAMP:
        height_m, height_weight = _RAMP_HEIGHT_M, _RAMP_HEIGHT_STD_M**-2
        tilt_weight = _RAMP_TILT_STD_RAD**-2
    else:
        height_m = height_weight = tilt_weight = 0.0
    factor = _SURFACE_PROBABILITIES[surface]
    factor *= math.sqrt(height_weight) * tilt_weight if tilt_weight else 1 / _UNCONSTRAINED_VOLUME
    if heading_weight:
        factor *= _HEADING_PROBABILITY * math.sqrt(heading_weight)
    else:
        factor *= (1 - _HEADING_PROBABILITY) / math.tau
    priors = Priors(height_m, height_weight, tilt_weight, heading_rad, heading_weight)
    return priors, math.log(factor)
