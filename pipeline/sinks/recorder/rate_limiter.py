"""Selects the frames that fit in the recording's byte budget."""

from dataclasses import replace

from pipeline.imaging.jpeg import encode_jpeg
from pipeline.messages.result import Snapshot
from pipeline.recordings.records import PendingRecord

_RESULT_OVERHEAD_BYTES = 250
"""A result's fixed fields, its framing, and its share of a chunk's settings and indexes."""


class FrameRateLimiter:
    """A token bucket in bytes. Results are always recorded; the remainder sets the frame rate."""

    def __init__(self, bytes_per_s: float) -> None:
        self._bytes_per_s = bytes_per_s
        self._credit_bytes = 0.0
        self._last_frame_bytes = 0
        self._last_capture_time_us: int | None = None

    def make_record(self, snapshot: Snapshot, *other_snapshots: Snapshot) -> PendingRecord:
        """Return a frame's record, with the image if the budget allows. Pass every frame, in order.

        Args:
            other_snapshots: The other pipelines' results for the same frame.
        """
        frame, snapshot = snapshot.frame, replace(snapshot, frame=None)
        snapshots = snapshot, *other_snapshots
        elapsed_s = (snapshot.capture_time_us - (self._last_capture_time_us or 0)) / 1e6
        self._last_capture_time_us = snapshot.capture_time_us
        # Unused credit is discarded, or a burst of frames would follow each idle period.
        self._credit_bytes = min(self._credit_bytes, 0) + self._bytes_per_s * min(elapsed_s, 0.25)
        self._credit_bytes -= sum(
            _RESULT_OVERHEAD_BYTES + each.result.targets.nbytes for each in snapshots
        )
        # A frame that a slow pipeline also processed replays for all of them, so it may overdraw.
        min_credit_bytes = -self._last_frame_bytes if _has_every_pipeline(snapshots) else 0
        if frame is None or self._credit_bytes < min_credit_bytes:
            self._credit_bytes = max(self._credit_bytes, -60 * self._bytes_per_s)
            return PendingRecord(snapshot, None, False, other_snapshots)
        jpeg = frame.data if isinstance(frame.data, bytes) else encode_jpeg(frame.data)
        self._last_frame_bytes = len(jpeg) + sum(
            each.tracker_state.tracks.nbytes for each in snapshots
        )
        self._credit_bytes -= self._last_frame_bytes
        return PendingRecord(snapshot, jpeg, jpeg is frame.data, other_snapshots)


def _has_every_pipeline(snapshots: tuple[Snapshot, ...]) -> bool:
    """Return whether a camera has concurrent pipelines, and all its pipelines gave a result."""
    concurrent_count = len(snapshots[0].spec.camera.concurrent_pipelines)
    result_count = sum(each.is_selected + each.is_concurrent for each in snapshots)
    return 0 < concurrent_count < result_count
