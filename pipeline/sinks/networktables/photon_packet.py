"""PhotonLib's binary `PhotonPipelineResult`, whose layout is the same in 2026 and 2027."""

import math
import struct
from itertools import chain

from pipeline.geometry.transforms import (
    Transform,
    convert_euler_pose_to_transform,
    convert_transform_to_quaternion_pose,
)
from pipeline.imaging.annotation import compute_outline
from pipeline.messages.result import Snapshot
from pipeline.sinks.networktables.solved_tags import SolvedTag, find_camera_pose, find_solved_tags
from pipeline.sinks.networktables.vendor_target import VendorTarget
from pipeline.targets import Field

_HEADER_STRUCT = struct.Struct("<4qb")
_TARGET_STRUCT = struct.Struct("<4d2if15d")
_CORNERS_STRUCT = struct.Struct("<b8d")
_IDENTITY_TRANSFORM = (0, 0, 0, 1, 0, 0, 0)
_UNKNOWN = -1
_SINCE_CLOCK_SYNC = 0
"""PhotonLib warns above 5 s. Waldo uses the NetworkTables clock offset, which never expires."""
_UPRIGHT_TO_SENSOR = [
    convert_euler_pose_to_transform((0, 0, 0, 90 * quarter_turns, 0, 0))
    for quarter_turns in range(4)
]
"""By `quarter_turns`. As in PhotonVision, the camera's frame is that of the rotated image."""


def encode_result(snapshot: Snapshot, targets: list[VendorTarget], ticks_per_us: int) -> bytes:
    """Serialize `targets`, with times on the robot's clock in units of 1 / `ticks_per_us` µs."""
    times = (
        (time_us + (snapshot.robot_offset_us or 0)) * ticks_per_us
        for time_us in (snapshot.capture_time_us, snapshot.done_time_us)
    )
    upright_to_sensor = _UPRIGHT_TO_SENSOR[snapshot.spec.camera.quarter_turns]
    solved_tags = find_solved_tags(snapshot)
    parts = [_HEADER_STRUCT.pack(snapshot.sequence, *times, _SINCE_CLOCK_SYNC, len(targets))]
    parts += (
        _pack_target(target, solved_tags.get(target.row_index), upright_to_sensor)
        for target in targets
    )
    parts.append(_pack_multi_tag_result(snapshot, upright_to_sensor) if targets else b"\0")
    return b"".join(parts)


def compute_elevation_deg(target: VendorTarget) -> float:
    """Return PhotonVision's pitch: the ray's elevation, not its angle in the vertical plane."""
    slope = math.tan(math.radians(target.up_deg)) * math.cos(math.radians(target.right_deg))
    return math.degrees(math.atan(slope))


def _pack_target(
    target: VendorTarget, solved_tag: SolvedTag | None, upright_to_sensor: Transform
) -> bytes:
    pose_values: tuple[float, ...]
    if solved_tag is None:
        # Most strategies use the transform of any target with a known id, even the identity.
        fiducial_id, pose_values = _UNKNOWN, (*_IDENTITY_TRANSFORM * 2, _UNKNOWN)
        angles_deg = target.right_deg, compute_elevation_deg(target)
    else:
        best = convert_transform_to_quaternion_pose(upright_to_sensor @ solved_tag.best)
        alternate = convert_transform_to_quaternion_pose(upright_to_sensor @ solved_tag.alternate)
        fiducial_id, pose_values = target.tag_id, (*best, *alternate, solved_tag.ambiguity)
        # The trig strategy applies the mount's roll to these angles, so they must not exclude it.
        x, y, z = best[:3]
        angles_deg = math.degrees(math.atan2(-y, x)), math.degrees(math.atan2(z, math.hypot(x, y)))
    class_and_confidence = (
        (target.tag_id, _UNKNOWN)
        if target.tag_id >= 0
        else (target.class_id, target.row[Field.SCORE])
    )
    values = (*angles_deg, target.area_percent, target.skew_deg, fiducial_id, *class_and_confidence)
    corners = _CORNERS_STRUCT.pack(4, *chain(*compute_outline(target.row)))
    # The format has two corner lists: the minimum-area rectangle's, and the detected corners.
    return _TARGET_STRUCT.pack(*values, *pose_values) + corners * 2


def _pack_multi_tag_result(snapshot: Snapshot, upright_to_sensor: Transform) -> bytes:
    """Return a presence flag, then the result if two or more tags give a pose."""
    camera_pose = find_camera_pose(snapshot.result.localization)
    if camera_pose is None or len(camera_pose.estimate.tag_ids) < 2:
        return b"\0"
    pose = convert_transform_to_quaternion_pose(camera_pose.field_to_camera @ upright_to_sensor.T)
    tag_ids, error_px = camera_pose.estimate.tag_ids[:127], camera_pose.estimate.error_px
    # As in PhotonVision, the alternate repeats the best solution, and the ambiguity is 0.
    values = (True, *pose, *pose, error_px, error_px, 0, len(tag_ids), *tag_ids)
    return struct.pack(f"<?17db{len(tag_ids)}h", *values)
