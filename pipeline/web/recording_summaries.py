"""The start time and duration of recordings, for the pages' lists."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import TypedDict

from pipeline.errors import WaldoError
from pipeline.recordings.reader import Recording

_TIME_LIMIT_S = 0.25


class RecordingSummary(TypedDict):
    """Both values are None for a file that cannot be read."""

    start_time_s: float | None
    """Unix time, by the coprocessor's clock."""
    duration_s: float | None


class SummaryCache:
    """Reads each recording once per file size. A time limit bounds the delay of a long list."""

    def __init__(self) -> None:
        self._entries: dict[Path, tuple[int, RecordingSummary]] = {}

    def read_summaries(self, sizes_bytes: Mapping[Path, int]) -> None:
        """Read the new and changed files, in order, until the time limit. Forget all others."""
        deadline_s = time.monotonic() + _TIME_LIMIT_S
        entries = {path: entry for path, entry in self._entries.items() if path in sizes_bytes}
        for path, size_bytes in sizes_bytes.items():
            is_stale = path not in entries or entries[path][0] != size_bytes
            if is_stale and time.monotonic() < deadline_s:
                entries[path] = size_bytes, _summarize_recording(path)
        self._entries = entries

    def get_summary(self, path: Path) -> RecordingSummary | None:
        """Return None if the file has not been read yet."""
        entry = self._entries.get(path)
        return entry[1] if entry else None


def _summarize_recording(path: Path) -> RecordingSummary:
    try:
        recording = Recording(path)
    except WaldoError:
        return {"start_time_s": None, "duration_s": None}
    start_time_s = recording.first_record.spec.start_us / 1e6
    return {"start_time_s": start_time_s, "duration_s": recording.duration_s}
