"""`results_msgpack`: the one MessagePack map that LimelightLib 2 reads for each frame."""

import math

import msgpack

from pipeline.geometry.transforms import convert_transform_to_euler_pose, invert_transform
from pipeline.imaging.annotation import compute_outline
from pipeline.messages.result import Snapshot
from pipeline.sinks.networktables.limelight_pose import NO_POSE, LimelightPoses
from pipeline.sinks.networktables.solved_tags import find_solved_tags
from pipeline.sinks.networktables.vendor_target import VendorTarget
from pipeline.targets import Field

PROTOCOL_VERSION = 1


def encode_envelope(
    selected: Snapshot,
    targets: list[VendorTarget],
    tag_snapshot: Snapshot,
    poses: LimelightPoses,
    latency_ms: float,
) -> bytes:
    """Serialize the selected pipeline's `targets` with the `poses` of `tag_snapshot`.

    The two snapshots differ if a concurrent pipeline finds the tags. The frame's index and
    times are then those of `tag_snapshot`, because a pose depends on them.
    """
    best = targets[0] if targets else VendorTarget()
    megatag = poses.megatag_1 if poses.megatag_1.fiducials else poses.megatag_2
    localization = tag_snapshot.result.localization
    robot_to_camera = localization.robot_to_camera if localization else None
    capture_latency_ms = (tag_snapshot.arrival_time_us - tag_snapshot.capture_time_us) / 1000
    distances_m = {tag.target.tag_id: tag.camera_distance_m for tag in poses.fiducials}
    envelope = {
        "v": int(bool(targets)),
        "fidx": tag_snapshot.sequence,
        "ts": tag_snapshot.capture_time_us / 1000,
        "cl": capture_latency_ms,
        "tl": latency_ms - capture_latency_ms,
        "pID": selected.spec.pipeline.index,
        "pTYPE": "pipe_fiducial" if selected.spec.pipeline.detects_tags else "pipe_detector",
        **dict.fromkeys(("tx", "txnc"), best.right_deg),
        **dict.fromkeys(("ty", "tync"), best.up_deg),
        "ta": best.area_percent,
        "tdist": distances_m.get(best.tag_id, 0.0),
        **poses.megatag_1.poses,
        **poses.megatag_2.poses,
        "botpose_tagcount": len(megatag.fiducials),
        "botpose_span": megatag.span_m,
        "botpose_avgdist": megatag.mean_distance_m,
        "botpose_avgarea": megatag.mean_area_percent,
        "stdev_mt1": poses.megatag_1.standard_deviations,
        "stdev_mt2": poses.megatag_2.standard_deviations,
        "t6c_rs": (
            NO_POSE if robot_to_camera is None else convert_transform_to_euler_pose(robot_to_camera)
        ),
        "Fiducial": _describe_fiducials(tag_snapshot, poses),
        "Detector": [
            _describe_detection(target, selected.result.classes)
            for target in targets
            if target.tag_id < 0
        ],
    }
    packet: bytes = msgpack.packb(envelope)
    return packet


def _describe_target(target: VendorTarget) -> dict[str, object]:
    return {
        **dict.fromkeys(("tx", "tx_nocross"), target.right_deg),
        **dict.fromkeys(("ty", "ty_nocross"), target.up_deg),
        "txp": target.row[Field.X],
        "typ": target.row[Field.Y],
        "ta": target.area_percent,
        "pts": compute_outline(target.row),
    }


def _describe_detection(target: VendorTarget, classes: tuple[str, ...]) -> dict[str, object]:
    track_id = target.row[Field.TRACK_ID]
    return _describe_target(target) | {
        "classID": target.class_id,
        "class": classes[target.class_id],
        "conf": target.row[Field.SCORE],
        "tID": -1 if math.isnan(track_id) else int(track_id),
    }


def _describe_fiducials(snapshot: Snapshot, poses: LimelightPoses) -> list[dict[str, object]]:
    """Omit each unknown pose, which the library then reads as all zeros."""
    solved_tags, localization = find_solved_tags(snapshot), snapshot.result.localization
    robot_to_camera = localization.robot_to_camera if localization else None
    family = getattr(snapshot.spec.pipeline, "family", "").removeprefix("tag").upper() + "C"
    descriptions = []
    for fiducial in poses.fiducials:
        target = fiducial.target
        description = _describe_target(target)
        description |= {"fID": target.tag_id, "fam": family, "ambig": fiducial.ambiguity}
        description["fielded"] = 0
        for key, megatag, pose_name in (
            ("t6r_fs", poses.megatag_1, "botpose"),
            ("t6r_fs_orb", poses.megatag_2, "botpose_orb"),
        ):
            if fiducial in megatag.fiducials:
                description |= {"fielded": 1, key: megatag.poses[pose_name]}
        if (solved_tag := solved_tags.get(target.row_index)) is not None:
            transforms = {"t6t_cs": solved_tag.best, "t6c_ts": invert_transform(solved_tag.best)}
            if robot_to_camera is not None:
                robot_to_tag = robot_to_camera @ solved_tag.best
                transforms |= {"t6t_rs": robot_to_tag, "t6r_ts": invert_transform(robot_to_tag)}
            for key, transform in transforms.items():
                description[key] = convert_transform_to_euler_pose(transform)
        descriptions.append(description)
    return descriptions
