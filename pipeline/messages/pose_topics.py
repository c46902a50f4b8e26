"""The pose topics that both NetworkTables and an exported WPILib data log carry."""

import math
import struct
from typing import Any

from pipeline.geometry.transforms import (
    Transform,
    convert_transform_to_euler_pose,
    convert_transform_to_quaternion_pose,
)
from pipeline.messages.localization import Localization, PoseStatus
from pipeline.messages.result import DetectionResult
from pipeline.messages.topics import TRANSLATION2D_SCHEMA
from pipeline.targets import Field

POSE_VERSION = 1
POSE_HEADER_LENGTH = 19
POSE_TAG_LENGTH = 3

ODOMETRY_TOPIC = "/waldo/odometry"
POSE_TOPIC_TYPES = {"pose": "double[]", "pose3d": "struct:Pose3d", "field/Robot": "double[]"}
"""The NT4 type of each topic, by its name under `/waldo/<camera>/`. `field` is a `Field2d`."""

POSE_SCHEMAS = (
    ("struct:Translation3d", "structschema", "double x;double y;double z"),
    ("struct:Quaternion", "structschema", "double w;double x;double y;double z"),
    ("struct:Rotation3d", "structschema", "Quaternion q"),
    ("struct:Pose3d", "structschema", "Translation3d translation;Rotation3d rotation"),
)
"""The name, type and definition of `Pose3d` and of the WPILib structs that it contains."""

POSE2D_SCHEMAS = (
    TRANSLATION2D_SCHEMA,
    ("struct:Rotation2d", "structschema", "double value"),
    ("struct:Pose2d", "structschema", "Translation2d translation;Rotation2d rotation"),
)

POSE2D_STRUCT = struct.Struct("<3d")
POSE3D_STRUCT = struct.Struct("<7d")
"""Also the layout of `Transform3d`."""


def make_pose_topic_values(
    result: DetectionResult, sequence: int, latency_ms: float
) -> dict[str, Any]:
    """Return the values of `POSE_TOPIC_TYPES`. Without a pose, only `pose` has one.

    docs/pose.md has the layout of `pose`: a header, then the values of each tag that was used.
    """
    localization = result.localization or Localization(PoseStatus.NO_TAGS)
    pose, tag_poses = localization.robot_pose, localization.tag_poses
    tag_ids = pose.tag_ids if pose else ()
    layout = (POSE_VERSION, POSE_HEADER_LENGTH, POSE_TAG_LENGTH, len(tag_ids))
    values = [*map(float, layout), float(sequence), latency_ms, float(localization.status)]
    if pose is None or tag_poses is None:
        return {"pose": values + [math.nan] * (POSE_HEADER_LENGTH - len(values))}
    x_m, y_m, *_, yaw_deg = euler_pose = convert_transform_to_euler_pose(pose.transform)
    values += euler_pose + pose.standard_deviations
    values += (pose.error_px, float(pose.is_on_floor), float(pose.uses_heading))
    target_ids = result.targets[:, Field.TAG_ID].tolist()
    positions_m = tag_poses.camera_to_tag[:, 0, :3, 3].tolist()
    ambiguities = tag_poses.ambiguities.tolist()
    for tag_id in tag_ids:
        index = target_ids.index(tag_id)
        values += (float(tag_id), math.hypot(*positions_m[index]), ambiguities[index])
    pose3d = encode_pose3d(pose.transform)
    return {"pose": values, "pose3d": pose3d, "field/Robot": [x_m, y_m, yaw_deg]}


def encode_pose3d(transform: Transform) -> bytes:
    """Serialize a transform as WPILib's `Pose3d` struct."""
    return POSE3D_STRUCT.pack(*convert_transform_to_quaternion_pose(transform))
