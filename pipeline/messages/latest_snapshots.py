"""The latest result of each of a camera's running pipelines, for display."""

from pipeline.messages.result import Snapshot


class LatestSnapshots:
    """One thread at a time may add snapshots, and any thread may read."""

    def __init__(self) -> None:
        self.newest: Snapshot | None = None
        """The first snapshot of the most recently captured frame."""
        self._selected: Snapshot | None = None
        self._concurrent: dict[str, Snapshot] = {}

    def add_snapshot(self, snapshot: Snapshot) -> None:
        """Replace the previous snapshot of the same pipeline."""
        if snapshot.is_selected:
            self._selected = snapshot
        if snapshot.is_concurrent:
            self._concurrent[snapshot.spec.pipeline.name.casefold()] = snapshot
        newest, has_others = self.newest, bool(snapshot.spec.camera.concurrent_pipelines)
        if not (newest and has_others) or snapshot.capture_time_us > newest.capture_time_us:
            self.newest = snapshot

    def list_snapshots(self) -> list[Snapshot]:
        """Return the selected pipeline's snapshot, then those of the other running pipelines."""
        selected, newest = self._selected, self.newest
        if selected is None or newest is None:
            return []
        names = (name.casefold() for name in newest.spec.camera.concurrent_pipelines)
        others = (
            self._concurrent.get(name)
            for name in names
            if name != selected.spec.pipeline.name.casefold()
        )
        return [selected, *filter(None, others)]
