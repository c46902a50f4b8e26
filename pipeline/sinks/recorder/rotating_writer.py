"""Writes one camera's recordings within the quota, rotating by size, duration and match."""

from pipeline.messages.result import Snapshot
from pipeline.recordings.records import PendingRecord
from pipeline.recordings.store import RecordingStore, format_match_label
from pipeline.recordings.writer import RecordingWriter
from pipeline.settings.recording import RecordingSettings

_MAX_FILE_DURATION_US = 600_000_000
_MAX_FILE_BYTES = 2_000_000_000  # FAT32 limits a file to 4 GB.


class RotatingWriter:
    """Every method may block on the disk, and raise OSError or WaldoError."""

    def __init__(
        self, store: RecordingStore, settings: RecordingSettings, camera_count: int
    ) -> None:
        self._store = store
        self._limits_bytes = settings.quota_gb * 1e9, settings.min_free_gb * 1e9
        # Eviction deletes whole files, so one file must be a small fraction of the quota.
        self._max_file_bytes = min(_MAX_FILE_BYTES, settings.quota_gb * 1e9 / 4 / camera_count)
        self._reservation_bytes = int(min(16e6, self._max_file_bytes / 2))
        self._camera_count = camera_count
        self._writer: RecordingWriter | None = None
        self._reserved_size_bytes = self._start_us = 0
        self._match_label = ""

    def write_record(self, record: PendingRecord) -> None:
        """Write a record, first opening or rotating the file if necessary."""
        snapshot = record.snapshot
        label, time_us = format_match_label(snapshot.match), snapshot.capture_time_us
        if self._writer and (
            self._writer.size_bytes > self._max_file_bytes
            or time_us - self._start_us > _MAX_FILE_DURATION_US
            or (snapshot.match.enabled and label != self._match_label)
        ):
            self.close_file()
        writer = self._writer or self.open_file(snapshot)
        if writer.size_bytes + len(record.jpeg or b"") > self._reserved_size_bytes:
            self._reserve_space(writer.size_bytes)
        writer.write_record(record)

    def open_file(self, snapshot: Snapshot) -> RecordingWriter:
        """Open a new file, named after the snapshot's match."""
        self._reserve_space(0)
        path = self._store.begin_recording(snapshot.match, snapshot.spec.camera.name)
        try:
            self._writer = RecordingWriter(path)
        except OSError:
            self._store.end_recording(path)
            raise
        self._match_label = format_match_label(snapshot.match)
        self._start_us = snapshot.capture_time_us
        return self._writer

    @property
    def is_open(self) -> bool:
        """Whether a file is open."""
        return self._writer is not None

    def sync_file(self) -> str | None:
        """Flush and fsync the open file, and return its name, or None if no file is open."""
        if self._writer is None:
            return None
        self._writer.sync()
        return self._writer.path.name

    def check_free_space(self) -> int:
        """Return the disk's free bytes, or raise if a recording could not start now."""
        self._store.select_evictions(
            self._reservation_bytes * self._camera_count, *self._limits_bytes
        )
        return self._store.get_free_bytes()

    def close_file(self) -> None:
        """Finalize and close the open file, if any."""
        writer, self._writer = self._writer, None
        if writer is not None:
            try:
                writer.close()
            finally:
                self._store.end_recording(writer.path)

    def _reserve_space(self, size_bytes: int) -> None:
        # Every camera may write `_reservation_bytes` concurrently.
        self._store.ensure_free_space(
            self._reservation_bytes * self._camera_count, *self._limits_bytes
        )
        self._reserved_size_bytes = size_bytes + self._reservation_bytes // 2
