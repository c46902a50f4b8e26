"""The topics on which robot code sends its odometry, and a camera's moving mount."""

import math
import struct
from collections.abc import Callable
from typing import Any

from pipeline.geometry.transforms import (
    convert_quaternion_pose_to_transform,
    convert_transform_to_mount,
)
from pipeline.localization.state_history import RobotStateHistory
from pipeline.messages.pose_topics import ODOMETRY_TOPIC, POSE2D_STRUCT, POSE3D_STRUCT
from pipeline.messages.robot_state import Pose2d
from pipeline.settings.camera import CameraSettings


def make_pose_handlers(
    camera: CameraSettings, history: RobotStateHistory
) -> dict[str, Callable[[Any, int], None]]:
    """Return a handler for `RobotSubscriber.subscribe_timestamped`, by topic."""

    def handle_odometry(value: object, time_us: int) -> None:
        history.add_odometry(time_us, Pose2d(*_unpack_struct(value, POSE2D_STRUCT, "Pose2d")))

    def handle_mount(value: object, time_us: int) -> None:
        pose = _unpack_struct(value, POSE3D_STRUCT, "Transform3d")
        mount = convert_transform_to_mount(convert_quaternion_pose_to_transform(pose))
        # A default-constructed Transform3d would put the camera on the floor.
        history.add_mount(time_us, mount if any(pose[:3]) else None)

    return {ODOMETRY_TOPIC: handle_odometry, f"{camera.topic_root}/mount": handle_mount}


def _unpack_struct(value: object, layout: struct.Struct, type_name: str) -> tuple[float, ...]:
    if not isinstance(value, bytes) or len(value) != layout.size:
        raise ValueError(f"it should be a struct:{type_name}")
    numbers = layout.unpack(value)
    if not all(map(math.isfinite, numbers)):
        raise ValueError("it contains NaN or infinity")
    return numbers
