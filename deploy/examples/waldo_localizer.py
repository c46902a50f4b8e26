"""Exchanges poses between Waldo and a WPILib pose estimator."""

import math
from typing import NamedTuple

from waldo_camera import split_rows
from waldo_wpilib import ArraySubscriber, Pose2d, Rotation2d, create_publisher

SYSTEMATIC_STD_M = 0.02
SYSTEMATIC_STD_DEG = 2.0
"""Waldo's fit cannot see an error of the layout, the calibration or the mount, so these add it."""


class PoseObservation(NamedTuple):
    """The arguments of a pose estimator's `add_vision_measurement`."""

    pose: Pose2d
    capture_time_s: float
    standard_deviations: tuple[float, float, float]
    """Of x and y in metres, and of the heading in radians."""


class WaldoLocalizer:
    """Call both methods in every loop, after the estimator's `update`."""

    def __init__(self, *camera_names: str) -> None:
        self._subscribers = [ArraySubscriber(f"/waldo/{name}/pose") for name in camera_names]
        self._odometry = create_publisher("/waldo/odometry", Pose2d)

    def read_observations(self) -> list[PoseObservation]:
        """Return all cameras' new poses, oldest first: an estimator discards later ones."""
        observations = [
            _parse_observation(values, capture_time_s)
            for subscriber in self._subscribers
            for values, capture_time_s in subscriber.read_queue()
            if split_rows(values)  # A frame without a pose has no tag rows.
        ]
        return sorted(observations, key=lambda observation: observation.capture_time_s)

    def publish_odometry(self, pose: Pose2d) -> None:
        """Send the estimator's pose. It improves Waldo's poses, and the field map needs it."""
        self._odometry.set(pose)


def _parse_observation(values: list[float], capture_time_s: float) -> PoseObservation:
    x_m, y_m, _, _, _, yaw_deg, std_x_m, std_y_m, std_yaw_deg = values[7:16]
    standard_deviations = (
        math.hypot(std_x_m, SYSTEMATIC_STD_M),
        math.hypot(std_y_m, SYSTEMATIC_STD_M),
        math.radians(math.hypot(std_yaw_deg, SYSTEMATIC_STD_DEG)),
    )
    pose = Pose2d(x_m, y_m, Rotation2d(math.radians(yaw_deg)))
    return PoseObservation(pose, capture_time_s, standard_deviations)
