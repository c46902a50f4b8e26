"""One frame's tags and MegaTag poses, in Limelight's frames and units."""

import math
from collections.abc import Sequence
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

import numpy as np

from pipeline.geometry.field_layout import FieldLayout
from pipeline.geometry.transforms import convert_transform_to_euler_pose
from pipeline.messages.localization import Localization, PoseEstimate, PoseStatus
from pipeline.messages.result import Snapshot
from pipeline.sinks.networktables.vendor_target import VendorTarget, convert_to_vendor_targets

NO_POSE = (0.0,) * 6
_ORIGIN_SUFFIXES = ("_wpiblue", "", "_wpired")


class Fiducial(NamedTuple):
    """A tag in view. A distance is 0 if it is unknown."""

    target: VendorTarget
    camera_distance_m: float = 0.0
    robot_distance_m: float = 0.0
    ambiguity: float = 1.0

    def get_raw_values(self) -> tuple[float, ...]:
        """Return the seven values of LimelightHelpers' `RawFiducial`."""
        target = self.target
        values = (float(target.tag_id), target.right_deg, target.up_deg, target.area_percent)
        return (*values, self.camera_distance_m, self.robot_distance_m, self.ambiguity)


class MegaTag(NamedTuple):
    """One algorithm's result. The default values represent the absence of a pose."""

    poses: dict[str, Sequence[float]]
    """x, y, z, roll, pitch and yaw for each origin, by topic name."""
    fiducials: Sequence[Fiducial] = ()
    """The tags that were used."""
    span_m: float = 0.0
    mean_distance_m: float = 0.0
    mean_area_percent: float = 0.0
    standard_deviations: Sequence[float] = NO_POSE


class LimelightPoses(NamedTuple):
    """Every tag in view, and the poses without and with the robot's heading as an input."""

    fiducials: list[Fiducial]
    megatag_1: MegaTag
    megatag_2: MegaTag


def compute_limelight_poses(snapshot: Snapshot, max_tag_count: int) -> LimelightPoses:
    """Convert a result of any pipeline. One without tags gives no fiducials and no poses."""
    result, layout = snapshot.result, snapshot.spec.layout
    localization = result.localization or Localization(PoseStatus.NO_TAGS)
    fiducials = [
        _make_fiducial(target, localization)
        for target in convert_to_vendor_targets(result.targets[:max_tag_count], result)
        if target.tag_id >= 0
    ]
    return LimelightPoses(
        fiducials,
        _make_megatag("botpose", localization.vision_pose, fiducials, layout),
        _make_megatag("botpose_orb", localization.robot_pose, fiducials, layout),
    )


def encode_pose_arrays(poses: LimelightPoses, latency_ms: float) -> dict[str, list[float]]:
    """Return the values of the topics that LimelightHelpers reads, by name."""
    arrays = {
        "rawfiducials": _encode_fiducials(poses.fiducials),
        "stddevs": [*poses.megatag_1.standard_deviations, *poses.megatag_2.standard_deviations],
    }
    for megatag in (poses.megatag_1, poses.megatag_2):
        tag_values = [float(len(megatag.fiducials)), megatag.span_m, megatag.mean_distance_m]
        tag_values += (megatag.mean_area_percent, *_encode_fiducials(megatag.fiducials))
        for name, pose in megatag.poses.items():
            arrays[name] = [*pose, latency_ms, *([0.0] * 4 if pose is NO_POSE else tag_values)]
    return arrays


def _encode_fiducials(fiducials: Sequence[Fiducial]) -> list[float]:
    return [value for fiducial in fiducials for value in fiducial.get_raw_values()]


def _make_fiducial(target: VendorTarget, localization: Localization) -> Fiducial:
    tag_poses, robot_to_camera = localization.tag_poses, localization.robot_to_camera
    if tag_poses is None or math.isnan(ambiguity := tag_poses.ambiguities[target.row_index]):
        return Fiducial(target)
    position = tag_poses.camera_to_tag[target.row_index, 0, :, 3]
    robot_distance_m = (
        0.0 if robot_to_camera is None else math.hypot(*robot_to_camera[:3] @ position)
    )
    return Fiducial(target, math.hypot(*position[:3]), robot_distance_m, float(ambiguity))


def _make_megatag(
    name_prefix: str,
    estimate: PoseEstimate | None,
    fiducials: list[Fiducial],
    layout: FieldLayout | None,
) -> MegaTag:
    names = [name_prefix + suffix for suffix in _ORIGIN_SUFFIXES]
    tag_ids = estimate.tag_ids if estimate else ()
    used = [fiducial for fiducial in fiducials if fiducial.target.tag_id in tag_ids]
    if estimate is None or layout is None or not used:
        return MegaTag(dict.fromkeys(names, NO_POSE))
    pose = convert_transform_to_euler_pose(estimate.transform)
    positions_m = [tag[1:4] for tag in layout.tags if tag[0] in tag_ids]
    deviations = np.sqrt(estimate.covariance.diagonal()).tolist()
    return MegaTag(
        dict(zip(names, (pose, *_convert_to_other_origins(pose, layout)), strict=True)),
        used,
        max((math.dist(*pair) for pair in combinations(positions_m, 2)), default=0.0),
        fmean(fiducial.camera_distance_m for fiducial in used),
        fmean(fiducial.target.area_percent for fiducial in used),
        (*deviations[:3], *map(math.degrees, deviations[3:])),
    )


def _convert_to_other_origins(
    pose: Sequence[float], layout: FieldLayout
) -> tuple[Sequence[float], Sequence[float]]:
    """Return the pose from the field's centre, and from the red corner."""
    if layout.is_centered:
        return NO_POSE, NO_POSE  # A centred layout does not say at which end red is.
    x_m, y_m, z_m, roll_deg, pitch_deg, yaw_deg = pose
    length_m, width_m = layout.length_m, layout.width_m
    red_yaw_deg = math.remainder(yaw_deg + 180, 360)
    return (
        (x_m - length_m / 2, y_m - width_m / 2, z_m, roll_deg, pitch_deg, yaw_deg),
        (length_m - x_m, width_m - y_m, z_m, roll_deg, pitch_deg, red_yaw_deg),
    )
