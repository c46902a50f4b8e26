"""Compare a frame's replayed targets with its recorded targets."""

import math
from dataclasses import dataclass, replace

import numpy as np

from pipeline.messages.result import DetectionResult
from pipeline.targets import SIZE_COLUMNS, Field

REPRODUCTION_TOLERANCE_PX = 0.1
"""Covers the floating-point rounding differences between CPUs."""
MOVE_THRESHOLD_PX = 1.0
POSE_THRESHOLD_M, POSE_THRESHOLD_DEG = 0.005, 0.1


@dataclass(frozen=True, slots=True)
class ResultDiff:
    """The difference between two results for the same frame."""

    gained_count: int = 0
    lost_count: int = 0
    moved_count: int = 0
    max_shift_px: float = 0.0
    """The largest displacement of a matched target."""
    is_identical: bool = False
    """The targets, clusters, field maps and robot poses are byte-identical."""
    pose_count_change: int = 0
    """1 if the robot's pose was gained, and -1 if it was lost."""
    pose_shift_m: float = 0.0
    pose_rotation_deg: float = 0.0

    @property
    def has_pose_change(self) -> bool:
        """Whether the robot's pose was gained, lost, or changed by more than the thresholds."""
        return bool(
            self.pose_count_change
            or self.pose_shift_m > POSE_THRESHOLD_M
            or self.pose_rotation_deg > POSE_THRESHOLD_DEG
        )

    @property
    def has_changes(self) -> bool:
        """Whether a target was gained, lost, or moved by more than `MOVE_THRESHOLD_PX`."""
        return bool(self.gained_count or self.lost_count or self.moved_count)


_IDENTICAL_DIFF = ResultDiff(is_identical=True)


def compare_results(recorded: DetectionResult, replayed: DetectionResult) -> ResultDiff:
    """Compare the targets, and the robot's pose."""
    diff = _compare_targets(recorded, replayed)
    if diff.is_identical and not _has_same_clusters_and_map(recorded, replayed):
        diff = replace(diff, is_identical=False)
    old, new = recorded.robot_pose, replayed.robot_pose
    if old is None or new is None:
        count_change = bool(new) - bool(old)
        return (
            replace(diff, is_identical=False, pose_count_change=count_change)
            if count_change
            else diff
        )
    if old.transform.tobytes() == new.transform.tobytes():
        return diff
    difference = new.transform - old.transform
    half_angle_sine = min(float(np.linalg.norm(difference[:3, :3])) / math.sqrt(8), 1)
    return replace(
        diff,
        is_identical=False,
        pose_shift_m=float(np.linalg.norm(difference[:3, 3])),
        pose_rotation_deg=math.degrees(2 * math.asin(half_angle_sine)),
    )


def _has_same_clusters_and_map(recorded: DetectionResult, replayed: DetectionResult) -> bool:
    old, new = recorded.field_map, replayed.field_map
    pairs = [(recorded.clusters, replayed.clusters)]
    if old and new:
        pairs += (old.pieces, new.pieces), (old.clusters, new.clusters)
    return bool(old) == bool(new) and all(np.array_equal(*pair) for pair in pairs)


def _compare_targets(recorded: DetectionResult, replayed: DetectionResult) -> ResultDiff:
    """Match overlapping targets greedily by centre distance, and count the differences.

    Matched targets must have the same class if both results have the same class list.
    """
    old, new = recorded.targets, replayed.targets
    if old.tobytes() == new.tobytes():
        return _IDENTICAL_DIFF
    distances_px = np.hypot(*(old[:, None, axis] - new[:, axis] for axis in (Field.X, Field.Y)))
    old_sizes_px, new_sizes_px = (targets[:, SIZE_COLUMNS].max(axis=1) for targets in (old, new))
    max_distances_px = np.maximum(old_sizes_px[:, None], new_sizes_px) / 2 + MOVE_THRESHOLD_PX
    can_match = distances_px <= max_distances_px
    if recorded.classes == replayed.classes:
        can_match &= old[:, None, Field.CLASS] == new[:, Field.CLASS]
    candidates = zip(distances_px[can_match].tolist(), *np.nonzero(can_match), strict=True)
    matched_old_indices, matched_new_indices, shifts_px = set(), set(), []
    for shift_px, old_index, new_index in sorted(candidates):
        if old_index not in matched_old_indices and new_index not in matched_new_indices:
            matched_old_indices.add(old_index)
            matched_new_indices.add(new_index)
            shifts_px.append(shift_px)
    return ResultDiff(
        gained_count=len(new) - len(shifts_px),
        lost_count=len(old) - len(shifts_px),
        moved_count=sum(shift_px > MOVE_THRESHOLD_PX for shift_px in shifts_px),
        max_shift_px=max(shifts_px, default=0),
    )
