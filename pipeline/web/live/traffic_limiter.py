"""Limits on web traffic while the drivers need the radio's bandwidth."""

from collections.abc import Mapping

from pipeline.client.protocol import IN_MATCH_STATUS, HttpStatusError
from pipeline.live.coprocessor import Coprocessor
from pipeline.live.status import CoprocessorStatus
from pipeline.messages.robot_state import MatchState
from pipeline.sinks.stream.bandwidth import BandwidthLimiter
from pipeline.web.live.snapshot_buffer import SnapshotBuffer


def get_match_state(status: CoprocessorStatus) -> MatchState:
    """Return the match state of the first camera that has published a snapshot."""
    snapshots = (camera.snapshot for camera in status.cameras.values())
    return next((snapshot.match for snapshot in snapshots if snapshot), MatchState())


class TrafficLimiter:
    """Blocks downloads during a match, and throttles the pages' WebSockets."""

    def __init__(
        self,
        coprocessor: Coprocessor,
        snapshot_buffers: Mapping[str, SnapshotBuffer],
        bandwidth_limiter: BandwidthLimiter,
    ) -> None:
        self._coprocessor = coprocessor
        self._snapshot_buffers = snapshot_buffers
        self._bandwidth_limiter = bandwidth_limiter

    @property
    def in_match(self) -> bool:
        return any(buffer.in_match for buffer in self._snapshot_buffers.values())

    def check_download_allowed(self) -> None:
        if self.in_match:
            raise HttpStatusError(
                IN_MATCH_STATUS, "downloads are paused while the robot is in a match"
            )

    def throttle_bandwidth(self, size_bytes: int) -> None:
        """Charge `size_bytes` to the streams' budget if the robot is enabled or on a field."""
        match = get_match_state(self._coprocessor.get_status())
        if match.on_field or match.enabled:
            self._bandwidth_limiter.throttle(size_bytes)
