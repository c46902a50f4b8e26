"""Serialize results as JSON Lines."""

import os
from typing import Any

from pydantic_core import to_json

from pipeline.geometry.transforms import POSE_KEYS, Transform, convert_transform_to_euler_pose
from pipeline.messages.clusters import convert_clusters_to_dicts
from pipeline.messages.localization import Localization, TagPoses
from pipeline.messages.result import DetectionResult
from pipeline.targets import convert_targets_to_dicts

_STD_KEYS = ("std_x_m", "std_y_m", "std_yaw_deg")


def encode_json_row(
    frame_number: int, source: str, result: DetectionResult, **extra_fields: object
) -> bytes:
    """Return one frame's row as a newline-terminated line of UTF-8."""
    targets = convert_targets_to_dicts(result.targets, result.classes)
    if result.localization:
        for index, target in enumerate(targets):
            target |= _describe_tag_pose(result.localization.tag_poses, index)
    row = {
        "frame": frame_number,
        "source": os.fsencode(source).decode(errors="replace"),
        **extra_fields,
        "width": result.width,
        "height": result.height,
        "targets": targets,
        "clusters": convert_clusters_to_dicts(result.clusters, result.classes),
        **_describe_localization(result.localization),
    }
    if result.field_map:
        row["field_pieces"] = result.field_map.pieces.tolist()
    return to_json(row, inf_nan_mode="null") + b"\n"


def _describe_localization(localization: Localization | None) -> dict[str, Any]:
    if localization is None:
        return {"robot_pose": None}
    robot_pose = None
    if pose := localization.robot_pose:
        robot_pose = {
            **_describe_transform(pose.transform),
            **dict(zip(_STD_KEYS, pose.standard_deviations, strict=True)),
            "tag_ids": pose.tag_ids,
            "error_px": pose.error_px,
            "on_floor": pose.is_on_floor,
            "uses_heading": pose.uses_heading,
        }
    return {
        "robot_pose": robot_pose,
        "pose_status": localization.status.name.lower(),
        "rejected_tag_ids": localization.rejected_tag_ids,
    }


def _describe_tag_pose(tag_poses: TagPoses | None, index: int) -> dict[str, Any]:
    if tag_poses is None or not tag_poses.errors_px[index, 0] >= 0:
        return dict.fromkeys(("camera_to_tag", "alternate_camera_to_tag", "ambiguity"))
    best, alternate = map(_describe_transform, tag_poses.camera_to_tag[index])
    ambiguity = tag_poses.ambiguities.item(index)
    return {"camera_to_tag": best, "alternate_camera_to_tag": alternate, "ambiguity": ambiguity}


def _describe_transform(transform: Transform) -> dict[str, float]:
    return dict(zip(POSE_KEYS, convert_transform_to_euler_pose(transform), strict=True))
