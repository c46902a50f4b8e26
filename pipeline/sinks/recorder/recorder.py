"""The recording sink. A writer thread does all disk I/O, so the camera thread never blocks."""

import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import replace

from pipeline.errors import WaldoError
from pipeline.messages.result import Snapshot
from pipeline.recordings.records import PendingRecord
from pipeline.recordings.store import RecordingStore
from pipeline.settings.recording import RecordingSettings
from pipeline.sinks.recorder.frame_grouper import FrameGroup, FrameGrouper
from pipeline.sinks.recorder.rate_limiter import FrameRateLimiter
from pipeline.sinks.recorder.rotating_writer import RotatingWriter
from pipeline.sinks.recorder.trigger import PRE_ROLL_US, RecordingTrigger
from pipeline.system.alerts import AlertRegistry

_BATCH_INTERVAL_S = 0.05
_SYNC_INTERVAL_S = 0.4
"""A power failure loses at most this, plus one batch interval and the duration of the fsync."""
_DISK_CHECK_INTERVAL_S = 2.0
_MAX_QUEUED_FRAME_BYTES = 64_000_000
_MAX_QUEUED_SNAPSHOTS = 5000
_SLOW_ALERT_DURATION_S = 10.0


class Recorder:
    """Records one of `camera_count` cameras, which share the byte budget equally."""

    def __init__(
        self,
        camera_name: str,
        store: RecordingStore,
        settings: RecordingSettings,
        camera_count: int,
        alerts: AlertRegistry,
    ) -> None:
        self.file_name: str | None = None
        """The name of the active recording, set after its first fsync."""
        self.free_gb: float | None = None
        self.dropped_frame_count = 0
        """Frames dropped from recordings since startup because the queue was full."""
        self._camera_name, self._store, self._alerts = camera_name, store, alerts
        self._writer = RotatingWriter(store, settings, camera_count)
        self._trigger = RecordingTrigger(always=settings.when == "always")
        self._rate_limiter = FrameRateLimiter(settings.budget_mb_per_s * 1e6 / camera_count)
        self._grouper = FrameGrouper()
        self._queue: deque[FrameGroup] = deque()
        self._pre_roll: deque[PendingRecord] = deque()
        self._enqueued_bytes = self._dequeued_bytes = 0  # Each has a single writer thread.
        self._slow_alert_end_s = self._next_sync_s = self._next_space_check_s = 0.0
        self._disk_usable = True
        self._is_recording_expected = self._records_always = settings.when == "always"
        self._close_requested = threading.Event()
        self._thread = threading.Thread(
            target=self._run_writer_loop, name=f"recorder {camera_name}", daemon=True
        )
        self._thread.start()

    def send(self, snapshot: Snapshot) -> None:
        """Queue a snapshot. When the queue is full, frames are dropped before results."""
        # The trigger runs on the writer thread, which may be blocked.
        is_requested = self._records_always or snapshot.match.enabled or snapshot.record_requested
        self._is_recording_expected = is_requested or self._writer.is_open
        for group in self._grouper.add_snapshot(snapshot):
            self._enqueue_group(group)

    def update_alerts(self) -> None:
        """Update the slow-disk alert. The writer thread cannot, since it may be blocked in I/O."""
        now_s = time.monotonic()
        sync_overdue = 0 < self._next_sync_s < now_s - _DISK_CHECK_INTERVAL_S
        is_slow = (sync_overdue and self._is_recording_expected) or now_s < self._slow_alert_end_s
        message = (
            f"the disk is too slow, or the CPU too busy, to record camera {self._camera_name}: "
            f"{self.dropped_frame_count} frames lost"
        )
        self._alerts.set_alert(
            f"{self._camera_name}/slow disk", message if is_slow else None, "warning"
        )

    def close(self) -> None:
        """Drain the queue and finalize the file."""
        for group in self._grouper.flush_groups():
            self._enqueue_group(group)
        self._close_requested.set()
        self._thread.join(timeout=5)

    def _enqueue_group(self, group: FrameGroup) -> None:
        queued_bytes = self._enqueued_bytes - self._dequeued_bytes
        if queued_bytes > _MAX_QUEUED_FRAME_BYTES or len(self._queue) >= _MAX_QUEUED_SNAPSHOTS:
            if self._is_recording_expected:
                self.dropped_frame_count += 1
                self._slow_alert_end_s = time.monotonic() + _SLOW_ALERT_DURATION_S
            first, *others = group.snapshots
            group = replace(group, snapshots=(replace(first, frame=None), *others))
        if len(self._queue) < _MAX_QUEUED_SNAPSHOTS:
            self._enqueued_bytes += _get_frame_size_bytes(group.snapshots[0])
            self._queue.append(group)

    def _run_writer_loop(self) -> None:
        closing = False
        while not closing:
            closing = self._close_requested.wait(_BATCH_INTERVAL_S)
            try:
                self._write_batch()
                if closing:
                    self._writer.close_file()
            except (OSError, WaldoError) as error:
                self._handle_disk_error(error)

    def _write_batch(self) -> None:
        for _ in range(len(self._queue)):
            group = self._queue.popleft()
            self._dequeued_bytes += _get_frame_size_bytes(group.snapshots[0])
            self._record_group(group)
        now_s = time.monotonic()
        if now_s >= self._next_sync_s:
            self.file_name = self._writer.sync_file()
            self._next_sync_s = now_s + _SYNC_INTERVAL_S
            if self.file_name:
                self._alerts.set_alert(f"{self._camera_name}/recording", None)
        if now_s >= self._next_space_check_s:
            self._next_space_check_s = now_s + _DISK_CHECK_INTERVAL_S
            self.free_gb = round(self._writer.check_free_space() / 1e9, 2)
            if self._disk_usable and not self._writer.is_open:
                self._alerts.set_alert(f"{self._camera_name}/recording", None)
            self._disk_usable = True

    def _record_group(self, group: FrameGroup) -> None:
        snapshot, record = group.snapshots[0], self._rate_limiter.make_record(*group.snapshots)
        self._pre_roll.append(replace(record, skipped_count=group.skipped_count))
        if self._trigger.should_record(snapshot) and self._disk_usable:
            if not self._writer.is_open:
                self._writer.open_file(snapshot)
            while self._pre_roll:
                self._writer.write_record(self._pre_roll.popleft())
        else:
            self._writer.close_file()
            pre_roll_start_us = snapshot.capture_time_us - PRE_ROLL_US
            while self._pre_roll[0].snapshot.capture_time_us < pre_roll_start_us:
                self._pre_roll.popleft()

    def _handle_disk_error(self, error: OSError | WaldoError) -> None:
        reason = error.strerror if isinstance(error, OSError) else error
        message = f"cannot record to {self._store.directory}: {reason}"
        self._alerts.set_alert(f"{self._camera_name}/recording", message)
        self.file_name, self._disk_usable = None, False
        self._next_space_check_s = time.monotonic() + _DISK_CHECK_INTERVAL_S
        with suppress(OSError):
            self._writer.close_file()


def _get_frame_size_bytes(snapshot: Snapshot) -> int:
    data = snapshot.frame.data if snapshot.frame else b""
    return len(data) if isinstance(data, bytes) else data.nbytes
