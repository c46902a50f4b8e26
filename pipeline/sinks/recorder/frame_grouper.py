"""Restores capture order among the results of concurrent pipelines, and groups them by frame."""

from dataclasses import dataclass, replace

from pipeline.messages.result import Snapshot

_MAX_HOLD_US = 3_000_000
"""A frame waits this long for a blocked pipeline. A later result is not recorded."""


@dataclass(frozen=True, slots=True)
class FrameGroup:
    """Every result of one frame."""

    snapshots: tuple[Snapshot, ...]
    """The selected pipeline's is first. The first has all the marks, and the only `frame`."""
    skipped_count: int = 0
    """The number of directly preceding sequence numbers for which no pipeline gave a result."""


class FrameGrouper:
    """Holds each frame's snapshots until no pipeline can add another."""

    def __init__(self) -> None:
        self._snapshots_by_time_us: dict[int, list[Snapshot]] = {}
        self._last_sequence: int | None = None

    def add_snapshot(self, snapshot: Snapshot) -> list[FrameGroup]:
        """Return the groups that are now complete, in capture order."""
        time_us, pending_us = snapshot.capture_time_us, snapshot.oldest_pending_us
        is_late = self._last_sequence is not None and snapshot.sequence <= self._last_sequence
        if is_late and snapshot.spec.camera.concurrent_pipelines:
            return []
        if snapshot.frame and snapshot.frame.shared_decode:
            # Decoded pixels are twenty times the size of the JPEG.
            snapshot = replace(snapshot, frame=snapshot.frame.with_shared_decode(False))
        self._snapshots_by_time_us.setdefault(time_us, []).append(snapshot)
        if pending_us is None:
            return self.flush_groups()
        return self.flush_groups(max(pending_us, time_us - _MAX_HOLD_US))

    def flush_groups(self, end_us: float = float("inf")) -> list[FrameGroup]:
        """Return the groups that were captured before `end_us`, in capture order."""
        times_us = sorted(time_us for time_us in self._snapshots_by_time_us if time_us < end_us)
        return [self._make_group(self._snapshots_by_time_us.pop(time_us)) for time_us in times_us]

    def _make_group(self, snapshots: list[Snapshot]) -> FrameGroup:
        sequence, last_sequence = snapshots[0].sequence, self._last_sequence
        self._last_sequence = sequence
        if len(snapshots) > 1:
            marks = tuple(mark for snapshot in snapshots for mark in snapshot.marks)
            first, *others = sorted(snapshots, key=_get_sort_key)
            snapshots = [
                replace(first, marks=marks),
                *(replace(other, frame=None, marks=()) for other in others),
            ]
        skipped_count = 0 if last_sequence is None else max(0, sequence - last_sequence - 1)
        return FrameGroup(tuple(snapshots), skipped_count)


def _get_sort_key(snapshot: Snapshot) -> tuple[bool, int]:
    return not snapshot.is_selected, snapshot.spec.pipeline.index
