"""The fields of a recorded result that hold the robot's state and the solved poses."""

from typing import Any

import numpy as np

from pipeline.messages.localization import Localization, PoseEstimate, PoseStatus, TagPoses
from pipeline.messages.robot_state import Pose2d, RobotState
from pipeline.settings.camera import Mount

POSE_FIELD_TYPES = {
    "odometry": "double[]",
    "heading_rad": "double",
    "yaw_rate_rad_per_s": "double",
    "mount": "double[]",
    "tag_filter": "sint64[]",
    "priority_tag_id": "sint64",
    "pose_status": "uint32",
    "camera_to_tag": "bytes",
    "tag_errors_px": "double[]",
    "robot_to_camera": "bytes",
    "rejected_tag_ids": "uint32[]",
    "camera_pose": "bytes",
    "vision_pose": "bytes",
    "robot_pose": "bytes",
}
"""Part of the `Result` message, in which a field's number is its position. Never insert one."""

_MOUNT_KEYS = ("x_m", "y_m", "z_m", "yaw_deg", "pitch_up_deg", "roll_deg")
_ESTIMATE_NAMES = ("camera_pose", "vision_pose", "robot_pose")


def encode_robot_state(state: RobotState) -> dict[str, Any]:
    """Return the message's fields. One that is None is omitted."""
    return {
        "odometry": state.odometry,
        "heading_rad": state.heading_rad,
        "yaw_rate_rad_per_s": state.yaw_rate_rad_per_s or None,
        "mount": state.mount and [getattr(state.mount, key) for key in _MOUNT_KEYS],
        "tag_filter": state.tag_filter,
        "priority_tag_id": state.priority_tag_id,
    }


def decode_robot_state(message: Any) -> RobotState:
    """Read the fields that `encode_robot_state` returns."""
    return RobotState(
        Pose2d(*message.odometry) if message.odometry else None,
        message.heading_rad if message.HasField("heading_rad") else None,
        message.yaw_rate_rad_per_s,
        Mount(**dict(zip(_MOUNT_KEYS, message.mount, strict=True))) if message.mount else None,
        tuple(message.tag_filter),
        message.priority_tag_id if message.HasField("priority_tag_id") else None,
    )


def encode_localization(localization: Localization | None) -> dict[str, Any]:
    """Return the message's fields. Matrices are float64, by rows."""
    if localization is None:
        return {}
    fields: dict[str, Any] = {
        "pose_status": localization.status,
        "rejected_tag_ids": localization.rejected_tag_ids,
    }
    if localization.tag_poses:
        fields["camera_to_tag"] = localization.tag_poses.camera_to_tag.tobytes()
        fields["tag_errors_px"] = localization.tag_poses.errors_px.ravel().tolist()
    if localization.robot_to_camera is not None:
        fields["robot_to_camera"] = localization.robot_to_camera.tobytes()
    for name in _ESTIMATE_NAMES:
        if estimate := getattr(localization, name):
            tail = (estimate.error_px, estimate.is_on_floor, estimate.uses_heading)
            parts = (estimate.transform, estimate.covariance, tail, estimate.tag_ids)
            fields[name] = np.concatenate(parts, axis=None, dtype=np.float64).tobytes()
    return fields


def decode_localization(message: Any) -> Localization | None:
    """Read the fields that `encode_localization` returns."""
    if not message.HasField("pose_status"):
        return None
    tag_poses = robot_to_camera = None
    if message.HasField("camera_to_tag"):
        tag_poses = TagPoses(
            np.frombuffer(message.camera_to_tag).reshape(message.count, 2, 4, 4),
            np.array(message.tag_errors_px).reshape(message.count, 2),
        )
    if message.robot_to_camera:
        robot_to_camera = np.frombuffer(message.robot_to_camera).reshape(4, 4)
    camera, vision, robot = (_decode_estimate(getattr(message, name)) for name in _ESTIMATE_NAMES)
    status, rejected_tag_ids = PoseStatus(message.pose_status), tuple(message.rejected_tag_ids)
    return Localization(status, tag_poses, camera, vision, robot, robot_to_camera, rejected_tag_ids)


def _decode_estimate(data: bytes) -> PoseEstimate | None:
    if not data:
        return None
    values = np.frombuffer(data)
    error_px, is_on_floor, uses_heading, *tag_ids = values[16 + 36 :].tolist()
    return PoseEstimate(
        values[:16].reshape(4, 4),
        values[16 : 16 + 36].reshape(6, 6),
        tuple(map(int, tag_ids)),
        error_px,
        bool(is_on_floor),
        bool(uses_heading),
    )
