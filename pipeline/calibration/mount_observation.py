"""What one frame's tags say about the mount."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pipeline.geometry.transforms import convert_transform_to_euler_pose
from pipeline.messages.localization import Localization
from pipeline.messages.robot_state import Pose2d

X, Y, Z, ROLL, PITCH, YAW = range(6)
PLANAR_INDEXES = [X, Y, YAW]
VERTICAL_INDEXES = [Z, ROLL, PITCH]
"""On a level robot, these are the same in the field's frame and in the robot's."""


@dataclass(frozen=True, slots=True)
class MountObservation:
    """The camera's pose on the field, from the tags alone."""

    time_s: float
    pose: NDArray[np.float64]
    """(6,) in metres and radians, with a positive pitch down."""
    covariance: NDArray[np.float64]
    odometry: Pose2d | None = None


def make_mount_observation(
    localization: Localization | None, time_s: float, odometry: Pose2d | None = None
) -> MountObservation | None:
    """Return None if the frame does not determine the camera's pose."""
    if localization is None or (estimate := localization.camera_pose) is None:
        return None
    pose = convert_to_radians(convert_transform_to_euler_pose(estimate.transform))
    cos_yaw, sin_yaw = math.cos(pose[YAW]), math.sin(pose[YAW])
    secant, tangent = 1 / math.cos(pose[PITCH]), math.tan(pose[PITCH])
    # From small rotations about the field's axes to changes of the Euler angles.
    jacobian = np.eye(6)
    jacobian[3:, 3:5] = [
        [cos_yaw * secant, sin_yaw * secant],
        [-sin_yaw, cos_yaw],
        [cos_yaw * tangent, sin_yaw * tangent],
    ]
    return MountObservation(time_s, pose, jacobian @ estimate.covariance @ jacobian.T, odometry)


def convert_to_radians(euler_pose: tuple[float, ...]) -> NDArray[np.float64]:
    return np.concatenate([euler_pose[:3], np.radians(euler_pose[3:])])


def wrap_angle(angle_rad: NDArray[np.float64]) -> NDArray[np.float64]:
    return (angle_rad + math.pi) % math.tau - math.pi
