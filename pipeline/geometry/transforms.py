"""Rigid transforms as matrices, in WPILib's axes: X forward, Y left and Z up.

`a_to_b` is the pose of frame b in frame a, as WPILib names it, so it maps b's coordinates to a's,
and `a_to_b @ b_to_c` is `a_to_c`.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pipeline.settings.camera import Mount

Transform = NDArray[np.float64]
"""A (4, 4) homogeneous matrix, in metres."""

POSE_KEYS = ("x_m", "y_m", "z_m", "roll_deg", "pitch_deg", "yaw_deg")
"""The names of the values of an Euler pose. As in WPILib, a positive pitch is down."""


def convert_euler_pose_to_transform(pose: Sequence[float]) -> Transform:
    """Convert the six values that `POSE_KEYS` names."""
    x, y, z, *angles_deg = pose
    cos_roll, cos_pitch, cos_yaw = (math.cos(math.radians(angle)) for angle in angles_deg)
    sin_roll, sin_pitch, sin_yaw = (math.sin(math.radians(angle)) for angle in angles_deg)
    yaw = [[cos_yaw, -sin_yaw, 0, x], [sin_yaw, cos_yaw, 0, y], [0, 0, 1, z], [0, 0, 0, 1]]
    pitch_and_roll = [
        [cos_pitch, sin_pitch * sin_roll, sin_pitch * cos_roll, 0],
        [0, cos_roll, -sin_roll, 0],
        [-sin_pitch, cos_pitch * sin_roll, cos_pitch * cos_roll, 0],
        [0, 0, 0, 1],
    ]
    transform: Transform = np.array(yaw) @ np.array(pitch_and_roll)
    return transform


def convert_transform_to_euler_pose(transform: Transform) -> tuple[float, ...]:
    """Return the six values that `POSE_KEYS` names. At a pitch of 90 degrees, the roll is 0."""
    (r00, r01, _, x), (r10, r11, _, y), (r20, r21, r22, z), _ = transform.tolist()
    cos_pitch = math.hypot(r00, r10)
    if cos_pitch < 1e-9:
        roll, yaw = 0.0, math.atan2(-r01, r11)
    else:
        roll, yaw = math.atan2(r21, r22), math.atan2(r10, r00)
    pitch = math.atan2(-r20, cos_pitch)
    return x, y, z, math.degrees(roll), math.degrees(pitch), math.degrees(yaw)


def convert_quaternion_pose_to_transform(pose: Sequence[float]) -> Transform:
    """Convert (x, y, z, qw, qx, qy, qz), the order of WPILib's structs. q is normalized."""
    norm = math.hypot(*pose[3:])
    w, x, y, z = (value / norm for value in pose[3:])
    return np.array(
        [
            [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y), pose[0]],
            [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x), pose[1]],
            [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y), pose[2]],
            [0, 0, 0, 1],
        ]
    )


def convert_transform_to_quaternion_pose(transform: Transform) -> tuple[float, ...]:
    """Return (x, y, z, qw, qx, qy, qz) with qw >= 0, by Shepperd's method."""
    (r00, r01, r02, x), (r10, r11, r12, y), (r20, r21, r22, z), _ = transform.tolist()
    outer_product = (
        (1 + r00 + r11 + r22, r21 - r12, r02 - r20, r10 - r01),
        (r21 - r12, 1 + r00 - r11 - r22, r01 + r10, r02 + r20),
        (r02 - r20, r01 + r10, 1 - r00 + r11 - r22, r12 + r21),
        (r10 - r01, r02 + r20, r12 + r21, 1 - r00 - r11 + r22),
    )
    row = outer_product[max(range(4), key=lambda index: outer_product[index][index])]
    norm = math.copysign(math.hypot(*row), row[0])
    return x, y, z, row[0] / norm, row[1] / norm, row[2] / norm, row[3] / norm


def invert_transform(a_to_b: Transform) -> Transform:
    """Return `b_to_a`."""
    b_to_a = np.eye(4)
    b_to_a[:3, :3] = a_to_b[:3, :3].T
    b_to_a[:3, 3] = -a_to_b[:3, 3] @ a_to_b[:3, :3]
    return b_to_a


def convert_mount_to_transform(mount: Mount) -> Transform:
    """Return `robot_to_camera`. The camera's frame is the sensor's, so it includes all the roll."""
    position = (mount.x_m, mount.y_m, math.nan if mount.z_m is None else mount.z_m)
    return convert_euler_pose_to_transform(
        (*position, mount.roll_deg, -mount.pitch_up_deg, mount.yaw_deg)
    )


def convert_transform_to_mount(robot_to_camera: Transform) -> Mount:
    """Return the mount, or raise `SettingsError` if a value is out of range or not finite."""
    x_m, y_m, z_m, roll_deg, pitch_deg, yaw_deg = convert_transform_to_euler_pose(robot_to_camera)
    position = {"x_m": x_m, "y_m": y_m, "z_m": z_m}
    return Mount.parse(
        {**position, "yaw_deg": yaw_deg, "pitch_up_deg": -pitch_deg, "roll_deg": roll_deg}
    )
