"""The lines of a replay's summary that count and compare the robot's poses."""

import statistics
from collections import Counter

from pipeline.messages.localization import POSE_STATUS_DESCRIPTIONS, PoseStatus
from pipeline.messages.result import DetectionResult
from pipeline.replay.diff import POSE_THRESHOLD_DEG, POSE_THRESHOLD_M, ResultDiff


class PoseSummary:
    """Accumulates the poses of one pipeline."""

    def __init__(self) -> None:
        self._pose_count = self._gained_count = self._lost_count = 0
        self._changes: list[ResultDiff] = []
        self._status_counts = Counter[PoseStatus]()

    def add_result(self, result: DetectionResult, diff: ResultDiff | None) -> None:
        """Add a replayed result, and its difference from the recorded one if there is one."""
        self._pose_count += result.robot_pose is not None
        if result.localization and len(result.targets):
            self._status_counts[result.localization.status] += 1
        if diff and diff.has_pose_change:
            self._gained_count += diff.pose_count_change > 0
            self._lost_count += diff.pose_count_change < 0
            if not diff.pose_count_change:
                self._changes.append(diff)

    def format_total(self) -> str:
        """Return a suffix for the pipeline's totals. With tags but no pose, it gives the cause."""
        if self._status_counts and not self._pose_count:
            status = self._status_counts.most_common(1)[0][0]
            return f"; no robot pose, because {POSE_STATUS_DESCRIPTIONS[status]}"
        return f", {self._pose_count} with a robot pose" if self._pose_count else ""

    def format_changes(self) -> list[str]:
        """Return no line for a pipeline that has no poses, either recorded or replayed."""
        if not (self._gained_count or self._lost_count or self._changes):
            threshold = f"{1000 * POSE_THRESHOLD_M:g} mm or {POSE_THRESHOLD_DEG:g} degrees"
            return (
                [f"poses: none gained, lost or changed by {threshold}"] if self._pose_count else []
            )
        line = (
            f"poses: {self._gained_count} gained, {self._lost_count} lost, "
            f"{len(self._changes)} changed"
        )
        if self._changes:
            shifts_cm = [100 * diff.pose_shift_m for diff in self._changes]
            rotation_deg = statistics.median(diff.pose_rotation_deg for diff in self._changes)
            line += (
                f", by a median of {statistics.median(shifts_cm):.1f} cm and "
                f"{rotation_deg:.1f} degrees, and at most {max(shifts_cm):.1f} cm"
            )
        return [line]
