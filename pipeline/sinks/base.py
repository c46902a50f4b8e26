"""The interface that every sink implements."""

from typing import Protocol

from pipeline.messages.result import Snapshot


class Sink(Protocol):
    """A consumer of one camera's snapshots."""

    def send(self, snapshot: Snapshot) -> None:
        """Consume a snapshot. Calls never overlap, and they delay results, so it must not block."""

    def close(self) -> None:
        """Release the sink's resources, after the camera loop has stopped."""
