"""The payload of the pages' top-down field view, which `static/shared/field_view.js` draws."""

import math
from functools import lru_cache
from typing import TypedDict

from pipeline.geometry.field_layout import FieldLayout
from pipeline.geometry.transforms import Transform
from pipeline.messages.clusters import ClusterField
from pipeline.messages.field_map import FieldMap
from pipeline.messages.localization import POSE_STATUS_DESCRIPTIONS, Localization
from pipeline.messages.robot_state import RobotState

PlanarPose = tuple[float, float, float]
"""x and y in metres, and the yaw in radians."""


class LayoutPayload(TypedDict):
    name: str
    bounds: tuple[float, float, float, float]
    """The field's minimum x and y, its length and its width."""
    tags: dict[int, PlanarPose]


class PosePayload(TypedDict):
    robot: PlanarPose
    camera: PlanarPose
    covariance: tuple[float, float, float]
    """xx, xy and yy."""
    std_yaw_deg: float
    tag_ids: tuple[int, ...]
    on_floor: bool
    uses_heading: bool


class MapPayload(TypedDict):
    pieces: list[list[float]]
    """x and y in metres."""
    clusters: list[list[float]]
    """The columns of `ClusterField`, for the clusters of several pieces."""


_BLANK_LAYOUT: LayoutPayload = {"name": "no layout", "bounds": (0, 0, 16.54, 8.07), "tags": {}}


class FieldPayload(TypedDict):
    layout: LayoutPayload
    pose: PosePayload | None
    status: str
    """Why there is no pose."""
    rejected_tag_ids: tuple[int, ...]
    odometry: PlanarPose | None
    map: MapPayload | None


def describe_field(
    layout: FieldLayout | None,
    localization: Localization | None,
    robot_state: RobotState,
    field_map: FieldMap | None = None,
) -> FieldPayload | None:
    """Return one frame's field view, or None with neither a layout nor a map."""
    if layout is None and field_map is None:
        return None
    return {
        "layout": _describe_layout(layout) if layout else _BLANK_LAYOUT,
        "pose": describe_pose(localization),
        "status": POSE_STATUS_DESCRIPTIONS[localization.status]
        if localization
        else "no tags are being detected",
        "rejected_tag_ids": localization.rejected_tag_ids if localization else (),
        "odometry": robot_state.odometry and (*robot_state.odometry,),
        "map": _describe_map(field_map) if field_map else None,
    }


def _describe_map(field_map: FieldMap) -> MapPayload:
    clusters = field_map.clusters[field_map.clusters[:, ClusterField.COUNT] > 1]
    return {"pieces": field_map.pieces.round(2).tolist(), "clusters": clusters.round(2).tolist()}


def describe_pose(localization: Localization | None) -> PosePayload | None:
    """Return the robot's pose, if it was solved."""
    if not localization or not localization.robot_pose or localization.robot_to_camera is None:
        return None
    pose = localization.robot_pose
    (xx, xy), (_, yy) = pose.covariance[:2, :2].tolist()
    return {
        "robot": _project_to_floor(pose.transform),
        "camera": _project_to_floor(pose.transform @ localization.robot_to_camera),
        "covariance": (xx, xy, yy),
        "std_yaw_deg": pose.standard_deviations[2],
        "tag_ids": pose.tag_ids,
        "on_floor": pose.is_on_floor,
        "uses_heading": pose.uses_heading,
    }


@lru_cache(maxsize=8)
def _describe_layout(layout: FieldLayout) -> LayoutPayload:
    length_m, width_m = layout.length_m, layout.width_m
    min_x_m, min_y_m = (-length_m / 2, -width_m / 2) if layout.is_centered else (0, 0)
    transforms = layout.compute_tag_transforms()
    return {
        "name": layout.name,
        "bounds": (min_x_m, min_y_m, length_m, width_m),
        "tags": {tag_id: _project_to_floor(pose) for tag_id, pose in transforms.items()},
    }


def _project_to_floor(transform: Transform) -> PlanarPose:
    (cos, _, _, x_m), (sin, _, _, y_m) = transform[:2].tolist()
    return round(x_m, 4), round(y_m, 4), round(math.atan2(sin, cos), 4)
