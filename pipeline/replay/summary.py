"""The summary that `waldo replay` prints for each input."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from pipeline.recordings.reader import Recording
from pipeline.recordings.records import RecordedResult
from pipeline.replay.diff import (
    MOVE_THRESHOLD_PX,
    REPRODUCTION_TOLERANCE_PX,
    ResultDiff,
    compare_results,
)
from pipeline.replay.pose_summary import PoseSummary
from pipeline.replay.result import FrameResults, ReplayResult
from pipeline.system.version import get_waldo_version

_MAX_INTERVAL_GAP_S = 0.5
_MAX_LIST_LINES = 12


@dataclass
class _ChangedInterval:
    """Frames whose targets changed, at most `_MAX_INTERVAL_GAP_S` apart."""

    start_s: float
    end_s: float
    counts: Counter[str] = field(default_factory=Counter)


class ReplaySummary:
    """Accumulates the statistics of one input's results.

    A recording is a reproduction check, unless the settings or the version of Waldo differ.
    """

    def __init__(
        self, name: str, recording: Recording | None, start_s: float, has_overrides: bool
    ) -> None:
        self._name, self._recording, self._has_overrides = name, recording, has_overrides
        self._pipeline_summaries = defaultdict[str | None, _PipelineSummary](_PipelineSummary)
        """By the name of a concurrent pipeline. None is the selected pipeline."""
        self._event_lines: list[str] = []
        self._inexact_frame_count = 0
        first_spec = recording.first_record.spec if recording else None
        self._next_sequence = first_spec.first_sequence if first_spec and not start_s else None
        self._previous_time_s = 0.0
        self._other_version = None
        if first_spec and first_spec.waldo_version != get_waldo_version():
            self._other_version = first_spec.waldo_version or "0.1"

    @property
    def has_failed(self) -> bool:
        """Whether a byte-exact frame did not reproduce with the same settings and version."""
        return not (self._has_overrides or self._other_version) and any(
            summary.failed_frame_count for summary in self._pipeline_summaries.values()
        )

    def add_results(self, results: FrameResults) -> None:
        """Update the statistics with one frame."""
        if record := results[0].record:
            self._add_events(record)
            self._inexact_frame_count += bool(results[0].frame and not record.exact)
        for replayed in results:
            key = None if replayed.is_selected else replayed.spec.pipeline.name
            self._pipeline_summaries[key].add_result(replayed)

    def format_lines(self) -> list[str]:
        """Format each pipeline's counts and differences, and then the notes on the recording."""
        lines = []
        for name in sorted(self._pipeline_summaries, key=bool):
            summary = self._pipeline_summaries[name]
            heading = f"{self._name}, concurrent pipeline {name}" if name else self._name
            lines.append(f"{heading}: {summary.format_totals()}")
            lines += (f"  {line}" for line in self._format_outcome(summary))
        return lines + [f"  {note}" for note in self._format_notes()]

    def _format_outcome(self, summary: "_PipelineSummary") -> list[str]:
        if self._recording is None:
            return []
        if self._has_overrides or (self._other_version and summary.failed_frame_count):
            return summary.format_changes()
        return summary.format_reproduction(is_exact=not self._inexact_frame_count)

    def _format_notes(self) -> list[str]:
        notes = self._event_lines[:_MAX_LIST_LINES]
        if len(self._event_lines) > _MAX_LIST_LINES:
            notes.append(f"and {len(self._event_lines) - _MAX_LIST_LINES} more marks or gaps")
        if self._recording and not self._recording.is_complete:
            notes.append(
                f"the recording is truncated after {self._recording.duration_s:.1f} s: "
                "the power was cut, or the file was copied during recording"
            )
        if self._inexact_frame_count:
            notes.append(
                f"{self._inexact_frame_count} frames are not exact: "
                "they were compressed after detection"
            )
        if self._other_version:
            notes.append(
                f"recorded by Waldo {self._other_version[:40]}, and compared with the results of "
                f"Waldo {get_waldo_version()}"
            )
        return notes

    def _add_events(self, record: RecordedResult) -> None:
        """List the record's marks, and a gap in the sequence numbers before it."""
        if self._next_sequence is not None:
            lost_count = record.sequence - record.skipped_count - self._next_sequence
            if lost_count > 0:
                self._event_lines.append(
                    f"{self._previous_time_s:.1f} to {record.time_s:.1f} s: "
                    f"{lost_count} results are lost, to file corruption or a slow disk"
                )
        self._next_sequence, self._previous_time_s = record.sequence + 1, record.time_s
        self._event_lines += (f"{record.time_s:.1f} s: marked {mark!r}" for mark in record.marks)


class _PipelineSummary:
    """One pipeline's target counts, and its differences from the recording."""

    def __init__(self) -> None:
        self.failed_frame_count = 0
        """The number of byte-exact frames whose targets differ from the recorded ones."""
        self._frame_count = self._nonempty_frame_count = self._target_count = 0
        self._identical_frame_count = 0
        self._intervals: list[_ChangedInterval] = []
        self._poses = PoseSummary()

    def add_result(self, replayed: ReplayResult) -> None:
        if replayed.frame is None:
            return
        self._frame_count += 1
        self._target_count += len(replayed.result.targets)
        self._nonempty_frame_count += len(replayed.result.targets) > 0
        diff = None
        if record := replayed.record:
            diff = compare_results(record.result, replayed.result)
            self._add_diff(diff, record)
        self._poses.add_result(replayed.result, diff)

    def format_totals(self) -> str:
        return (
            f"{_format_frame_count(self._frame_count)}, "
            f"{self._nonempty_frame_count} with targets, {self._target_count} targets in all"
            f"{self._poses.format_total()}"
        )

    def _add_diff(self, diff: ResultDiff, record: RecordedResult) -> None:
        self._identical_frame_count += diff.is_identical
        is_different = diff.has_changes or diff.has_pose_change
        if record.exact and (is_different or diff.max_shift_px > REPRODUCTION_TOLERANCE_PX):
            self.failed_frame_count += 1
        if diff.has_changes:
            intervals = self._intervals
            if not intervals or record.time_s - intervals[-1].end_s > _MAX_INTERVAL_GAP_S:
                intervals.append(_ChangedInterval(record.time_s, record.time_s))
            intervals[-1].end_s = record.time_s
            intervals[-1].counts.update(
                frames=1, gained=diff.gained_count, lost=diff.lost_count, moved=diff.moved_count
            )

    def format_reproduction(self, is_exact: bool) -> list[str]:
        if not self._frame_count:
            return []
        if self._identical_frame_count == self._frame_count:
            return ["reproduced the recorded targets of every frame, bit for bit"]
        if self.failed_frame_count:
            failed_frames = _format_frame_count(self.failed_frame_count)
            return [
                f"did NOT reproduce {failed_frames}; the differences follow",
                *self.format_changes(),
            ]
        if not is_exact:
            return self.format_changes()
        return [
            f"reproduced the recorded targets of every frame, within {REPRODUCTION_TOLERANCE_PX} px"
        ]

    def format_changes(self) -> list[str]:
        return self._format_target_changes() + self._poses.format_changes()

    def _format_target_changes(self) -> list[str]:
        intervals = self._intervals
        if not intervals:
            return [
                "against the recording: "
                f"no target gained, lost or moved by {MOVE_THRESHOLD_PX:g} px"
            ]
        total_counts = sum((interval.counts for interval in intervals), Counter[str]())
        largest = sorted(intervals, key=lambda interval: -interval.counts.total())[:_MAX_LIST_LINES]
        lines = [f"against the recording: {_format_counts(total_counts)}"]
        for interval in sorted(largest, key=lambda interval: interval.start_s):
            time_range = f"{interval.start_s:6.1f} to {interval.end_s:5.1f} s"
            lines.append(f"  {time_range}: {_format_counts(interval.counts)}")
        if len(intervals) > len(largest):
            lines.append(f"  and {len(intervals) - len(largest)} intervals with fewer changes")
        return lines


def _format_counts(counts: Counter[str]) -> str:
    changes = ", ".join(f"{counts[change]} {change}" for change in ("gained", "lost", "moved"))
    return f"{changes}, in {_format_frame_count(counts['frames'])}"


def _format_frame_count(frame_count: int) -> str:
    return "1 frame" if frame_count == 1 else f"{frame_count} frames"
