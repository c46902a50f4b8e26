"""Fitting a camera's mount to views of field tags, and to the robot's odometry."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.calibration.hand_eye import fit_planar_mount
from pipeline.calibration.mount_observation import (
    PITCH,
    PLANAR_INDEXES,
    VERTICAL_INDEXES,
    YAW,
    MountObservation,
    X,
    Y,
    wrap_angle,
)
from pipeline.calibration.robust_regression import Float64Array, solve_robust_regression
from pipeline.errors import WaldoError
from pipeline.settings.camera import Mount

_KEYS = ("x_m", "y_m", "z_m", "roll_deg", "pitch_up_deg", "yaw_deg")
"""In the order of an observation's pose."""
# A value is determined if its standard deviation is below these.
_MAX_STD_M, _MAX_STD_DEG = 0.03, 0.75
# Frames from one position repeat the same errors, so they count as one view.
_VIEW_CELL_M, _VIEW_CELL_RAD = 0.3, math.radians(10)
_FLOOR_COVARIANCE = np.diag([0.002, math.radians(0.1), math.radians(0.1)]) ** 2


@dataclass(frozen=True, slots=True)
class MountValue:
    """One key of `[camera.mount]`."""

    key: str
    old: float | None
    new: float | None
    """None if the data does not determine it."""
    std: float | None


@dataclass(frozen=True, slots=True)
class MountFit:
    values: tuple[MountValue, ...]
    frame_count: int
    view_count: int
    """The number of distinct positions of the robot."""
    advice: str
    """How to determine the remaining values. Empty if there are none."""

    def get_fitted_settings(self) -> dict[str, float]:
        return {value.key: value.new for value in self.values if value.new is not None}


def fit_mount(sequences: Sequence[Sequence[MountObservation]], old: Mount | None) -> MountFit:
    """Fit what the observations determine. The robot must be level on the floor in most of them.

    Args:
        sequences: The observations of each input, in order of time.
    """
    observations = [observation for sequence in sequences for observation in sequence]
    if not observations:
        raise WaldoError(
            "no frame gives the camera's pose; show it two or more tags of the layout, within 4 m"
        )
    pose, deviations = np.zeros(6), np.zeros(6)
    vertical_pose, deviations[VERTICAL_INDEXES], view_count = _fit_vertical_pose(observations)
    pose[VERTICAL_INDEXES] = vertical_pose
    pose[PLANAR_INDEXES], deviations[PLANAR_INDEXES] = fit_planar_mount(sequences, vertical_pose)
    pose[PITCH] *= -1
    pose[3:], deviations[3:] = np.degrees(wrap_angle(pose[3:])), np.degrees(deviations[3:])
    is_determined = deviations < np.repeat([_MAX_STD_M, _MAX_STD_DEG], 3)
    values = {
        key: MountValue(
            key,
            getattr(old or Mount(), key),
            round(value, 3 if key.endswith("_m") else 2) + 0.0 if determined else None,
            round(std, 4) if determined else None,
        )
        for key, value, std, determined in zip(
            _KEYS, pose.tolist(), deviations.tolist(), is_determined, strict=True
        )
    }
    if not is_determined[VERTICAL_INDEXES].all():
        advice = "For the height, pitch and roll, show two or more tags from several positions."
    elif is_determined.all():
        advice = ""
    elif any(observation.odometry for observation in observations):
        advice = "For x, y and yaw, both drive straight and turn in place, with tags in view."
    else:
        advice = "For x, y and yaw, publish /waldo/odometry, and drive and turn with tags in view."
    ordered = tuple(values[key] for key in Mount.model_fields)
    return MountFit(ordered, len(observations), view_count, advice)


def _fit_vertical_pose(
    observations: Sequence[MountObservation],
) -> tuple[Float64Array, Float64Array, int]:
    """Return the camera's height, roll and pitch, their standard deviations, and the view count."""
    poses = np.array([observation.pose for observation in observations])
    covariances = np.array([observation.covariance for observation in observations])
    covariances = covariances[:, VERTICAL_INDEXES][:, :, VERTICAL_INDEXES] + _FLOOR_COVARIANCE
    # Angles are relative to the first frame's, because a roll near 180 degrees wraps.
    reference = poses[0, VERTICAL_INDEXES]
    offsets = poses[:, VERTICAL_INDEXES] - reference
    offsets[:, 1:] = wrap_angle(offsets[:, 1:])
    indexes_by_view = defaultdict(list)
    cells = poses[:, [X, Y, YAW]] // [_VIEW_CELL_M, _VIEW_CELL_M, _VIEW_CELL_RAD]
    for index, cell in enumerate(cells.tolist()):
        indexes_by_view[tuple(cell)].append(index)
    views = list(indexes_by_view.values())
    solution, covariance = solve_robust_regression(
        np.tile(np.eye(3), (len(views), 1, 1)),
        np.array([np.median(offsets[indexes], axis=0) for indexes in views]),
        np.array([covariances[indexes].mean(axis=0) for indexes in views]),
    )
    return reference + solution, np.sqrt(covariance.diagonal()), len(views)
