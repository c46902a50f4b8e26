"""The sink from which the pages read a camera's snapshots. It imports no web library."""

import threading
import time
from collections import defaultdict, deque
from typing import TypedDict

import numpy as np

from pipeline.messages.latest_snapshots import LatestSnapshots
from pipeline.messages.result import Snapshot
from pipeline.sinks.stream.encoder import ENCODE_DELAY_S

_LATENCY_WINDOW_US = 10_000_000
_LATENCY_BIN_COUNT = 100
_RATE_WINDOW_US = 2_000_000
_MAX_FPS = 250
_SNAPSHOT_TIMEOUT_S = 0.25
_MATCH_HOLD_S = 5.0
"""The robot is disabled for a few seconds between autonomous and teleop."""


class LatencySummary(TypedDict):
    worst_ms: list[float | None]
    """The maximum of each time bin, oldest first. None marks a bin without frames."""
    median_ms: float | None
    p99_ms: float | None


class SnapshotBuffer:
    """A `Sink` that holds the latest snapshots and recent latencies, and does no other work."""

    def __init__(self) -> None:
        self.latest = LatestSnapshots()
        self._latency_samples = defaultdict[str | None, deque[tuple[int, float]]](
            lambda: deque(maxlen=10 * _MAX_FPS)
        )
        """Finish times and latencies, by the key that `_get_sample_key` returns."""
        self._snapshot: Snapshot | None = None
        self._tag_snapshot: Snapshot | None = None
        self.map_snapshot: Snapshot | None = None
        """The latest snapshot that updated the field map."""
        self._snapshot_arrived = threading.Event()
        self._in_match_until_s = 0.0

    def send(self, snapshot: Snapshot) -> None:
        if snapshot.result.localization is not None:
            self._tag_snapshot = snapshot
        if snapshot.result.field_map:
            self.map_snapshot = snapshot
        self.latest.add_snapshot(snapshot)
        if snapshot.frame is not None:
            samples = self._latency_samples[_get_sample_key(snapshot)]
            samples.append((snapshot.done_time_us, snapshot.latency_ms))
        if not snapshot.is_selected:
            return
        if snapshot.match.enabled and snapshot.match.on_field:
            self._in_match_until_s = time.monotonic() + _MATCH_HOLD_S
        self._snapshot = snapshot
        if not self._snapshot_arrived.is_set():
            self._snapshot_arrived.set()

    def close(self) -> None:
        """Do nothing: the buffer holds no resources."""

    @property
    def in_match(self) -> bool:
        """Whether the robot has been enabled on a field within the last `_MATCH_HOLD_S`."""
        return time.monotonic() < self._in_match_until_s

    def get_tag_snapshot(self) -> Snapshot | None:
        """Return the latest result of any tag pipeline. It is old if none is running."""
        return self._tag_snapshot

    def wait_for_snapshot(self) -> Snapshot | None:
        """Return the selected pipeline's next snapshot, or its latest after a short timeout.

        Work that starts just after a snapshot runs between frames, and so delays none.
        """
        self._snapshot_arrived.clear()
        self._snapshot_arrived.wait(_SNAPSHOT_TIMEOUT_S)
        time.sleep(ENCODE_DELAY_S)
        return self._snapshot

    def measure_fps(self, snapshot: Snapshot, now_us: int) -> int:
        """Return the recent result rate of `snapshot`'s pipeline."""
        samples = self._latency_samples[_get_sample_key(snapshot)].copy()
        times_us = [time_us for time_us, _ in samples if time_us > now_us - _RATE_WINDOW_US]
        duration_us = times_us[-1] - times_us[0] if times_us else 0
        return round((len(times_us) - 1) * 1e6 / duration_us) if duration_us else 0

    def summarize_latency(self, snapshot: Snapshot) -> LatencySummary:
        """Summarize the latencies of `snapshot`'s pipeline in the ten seconds before it."""
        now_us, samples = snapshot.done_time_us, self._latency_samples[_get_sample_key(snapshot)]
        times_us, latencies_ms = np.array(samples.copy()).reshape(-1, 2).T
        bin_width_us = _LATENCY_WINDOW_US // _LATENCY_BIN_COUNT
        bin_ages = now_us // bin_width_us - (times_us // bin_width_us).astype(int)
        in_window = (bin_ages >= 0) & (bin_ages < _LATENCY_BIN_COUNT)
        bin_maxima_ms = np.zeros(_LATENCY_BIN_COUNT)
        np.maximum.at(bin_maxima_ms, bin_ages[in_window], latencies_ms[in_window])
        sorted_ms = np.sort(latencies_ms[in_window]).tolist() or [None]
        return LatencySummary(
            worst_ms=[value or None for value in bin_maxima_ms[::-1].round(2).tolist()],
            median_ms=sorted_ms[len(sorted_ms) // 2],
            p99_ms=sorted_ms[len(sorted_ms) * 99 // 100],
        )


def _get_sample_key(snapshot: Snapshot) -> str | None:
    """The selected pipelines share one history, so that a switch does not clear it."""
    return snapshot.spec.pipeline.name if snapshot.is_concurrent else None
