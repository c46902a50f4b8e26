"""A summary of a whole recording, for the review page's timeline."""

from collections import defaultdict
from typing import TypedDict

from pipeline.recordings.reader import Recording
from pipeline.recordings.records import RecordedResult

BIN_COUNT = 600
_MAX_EVENT_COUNT = 2000
_MIN_GAP_S = 0.1
"""Missing records are shown as a `damaged` phase if they span more than this."""


class Timeline(TypedDict):
    duration_s: float
    counts: list[int | None]
    """The selected pipeline's maximum target count in each bin, or None without a result."""
    concurrent_counts: dict[str, list[int | None]]
    """The same for each concurrent pipeline, by name."""
    phases: list[tuple[float, str]]
    """(start time, phase) pairs."""
    marks: list[tuple[float, str]]
    pipelines: dict[str, float]
    """The time of each pipeline's last recorded frame."""


def get_bin_index(time_s: float, duration_s: float) -> int:
    return min(BIN_COUNT - 1, max(0, int(time_s / (duration_s or 1) * BIN_COUNT)))


def get_phase(record: RecordedResult) -> str:
    """Return the match phase, or "no camera" while the camera was disconnected."""
    if not record.result.width:
        return "no camera"
    if not record.match.enabled:
        return "disabled"
    return "autonomous" if record.match.autonomous else "teleop"


def build_timeline(recording: Recording) -> Timeline:
    """Summarize a recording in one pass over its records."""
    target_counts: list[int | None] = [None] * BIN_COUNT
    concurrent_counts = defaultdict[str, list[int | None]](lambda: [None] * BIN_COUNT)
    phases: list[tuple[float, str]] = []
    marks: list[tuple[float, str]] = []
    last_frame_times_s: dict[str, float] = {}

    def enter_phase(time_s: float, phase: str) -> None:
        if len(phases) < _MAX_EVENT_COUNT and (not phases or phases[-1][1] != phase):
            phases.append((time_s, phase))

    previous = recording.first_record
    for record in recording.read_records():
        has_missing_records = record.sequence - record.skipped_count - previous.sequence > 1
        if has_missing_records and record.time_s - previous.time_s > _MIN_GAP_S:
            enter_phase(previous.time_s, "damaged")
        enter_phase(record.time_s, get_phase(record))
        bin_index = get_bin_index(record.time_s, recording.duration_s)
        for each in record.results:
            name, count_lists = each.spec.pipeline.name, [target_counts] * each.is_selected
            for counts in count_lists + ([concurrent_counts[name]] if each.is_concurrent else []):
                counts[bin_index] = max(counts[bin_index] or 0, len(each.result.targets))
            if each.frame is not None:
                last_frame_times_s[name] = record.time_s
        if len(marks) < _MAX_EVENT_COUNT:
            marks += ((record.time_s, mark) for mark in record.marks)
        previous = record
    return {
        "duration_s": recording.duration_s,
        "counts": target_counts,
        "concurrent_counts": concurrent_counts,
        "phases": phases,
        "marks": marks,
        "pipelines": last_frame_times_s,
    }
