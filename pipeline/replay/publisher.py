"""Publish a replay to a NetworkTables server in real time."""

import time

from pipeline.errors import WaldoError
from pipeline.messages.latest_snapshots import LatestSnapshots
from pipeline.messages.result import DetectionResult, Snapshot, TrackerState
from pipeline.messages.robot_state import NO_ROBOT_STATE
from pipeline.networktables.factory import create_nt_client
from pipeline.replay.result import FrameResults, ReplayResult
from pipeline.settings.networktables import NetworkTablesSettings
from pipeline.sinks.networktables.publisher import ResultPublisher
from pipeline.system.clock import get_time_us
from pipeline.targets import make_empty_targets

_CONNECT_TIMEOUT_S = 5.0


class ReplayPublisher:
    """Publishes results on their camera's topics, with the recorded intervals and latency."""

    def __init__(self, settings: NetworkTablesSettings, *, frames_only: bool) -> None:
        """Connect to the server.

        Args:
            frames_only: Skip results whose frame was not recorded. They cannot be recomputed,
                so they would contradict a replay with other settings.
        """
        self._frames_only = frames_only
        self._client = create_nt_client(settings, "waldo-replay")
        self._publisher: ResultPublisher | None = None
        self._latest = LatestSnapshots()
        self._time_origin_us: int | None = None
        deadline_s = time.monotonic() + _CONNECT_TIMEOUT_S
        while not self._client.is_connected():
            if time.monotonic() > deadline_s:
                self._client.close()
                host, port = settings.addresses[0]
                raise WaldoError(
                    f"no NetworkTables server answers at {host}:{port}; start the simulator"
                )
            time.sleep(0.02)

    def publish_results(self, results: FrameResults) -> None:
        """Sleep until a frame's results are due, and publish them."""
        first = results[0]
        if self._frames_only and first.frame is None and first.result.width:
            return
        time_us, newest = round(first.time_s * 1e6), self._latest.newest
        if self._time_origin_us is None:
            self._time_origin_us = get_time_us() - time_us
        min_time_us = newest.capture_time_us + 1 if newest else 0
        capture_time_us = max(self._time_origin_us + time_us, min_time_us)
        # Waiting for a slow pipeline's latency would delay a fast pipeline's next results.
        latency_ms = min(each.record.latency_ms if each.record else 0 for each in results)
        time.sleep(max(0, capture_time_us + latency_ms * 1000 - get_time_us()) / 1e6)
        self._publisher = self._publisher or ResultPublisher(self._client, first.spec.camera)
        for replayed in results:
            snapshot = self._make_snapshot(replayed, capture_time_us)
            self._latest.add_snapshot(snapshot)
            self._publisher.send(snapshot)

    def close(self) -> None:
        """Publish empty results, as a stopping camera does, and disconnect."""
        if self._publisher and (newest := self._latest.newest):
            time_us = get_time_us()
            for last in self._latest.list_snapshots():
                empty_snapshot = Snapshot(
                    spec=last.spec,
                    frame=None,
                    result=DetectionResult(make_empty_targets(), last.result.classes, 0, 0),
                    tracker_state=TrackerState(),
                    sequence=newest.sequence + 1,
                    capture_time_us=time_us,
                    arrival_time_us=time_us,
                    done_time_us=time_us,
                    is_selected=last.is_selected,
                    is_concurrent=last.is_concurrent,
                )
                self._publisher.send(empty_snapshot)
        self._client.close()

    def _make_snapshot(self, replayed: ReplayResult, capture_time_us: int) -> Snapshot:
        record = replayed.record
        return Snapshot(
            spec=replayed.spec,
            frame=replayed.frame,
            result=replayed.result,
            tracker_state=TrackerState(),
            sequence=record.sequence if record else replayed.frame_number,
            capture_time_us=capture_time_us,
            arrival_time_us=capture_time_us,
            done_time_us=get_time_us(),
            robot_offset_us=self._client.get_robot_offset_us(),
            driver_mode=bool(record and record.driver_mode),
            robot_state=record.robot_state if record else NO_ROBOT_STATE,
            is_selected=replayed.is_selected,
            is_concurrent=replayed.is_concurrent,
        )
