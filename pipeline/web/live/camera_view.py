"""The live page's view of one camera, rendered on demand and shared by all open pages."""

import threading
import time
from contextlib import suppress
from typing import TypedDict

from pipeline.errors import WaldoError
from pipeline.live.coprocessor import Coprocessor
from pipeline.live.missing_settings import find_missing_height, find_missing_lens
from pipeline.messages.result import Snapshot
from pipeline.system.clock import get_time_us
from pipeline.web.field_view import FieldPayload, describe_field
from pipeline.web.images import (
    PipelinePayload,
    TargetPayload,
    describe_all_targets,
    describe_pipeline,
    describe_targets,
    encode_frame_url,
    encode_heatmap_url,
)
from pipeline.web.live.snapshot_buffer import LatencySummary, SnapshotBuffer

_IMAGE_LONG_SIDE_PX = 480
_VIEW_PERIOD_S = 1 / 15
_DIAGNOSTICS_PERIOD_S = 0.2
_MAX_POSE_AGE_US = 500_000
_MAX_SNAPSHOT_AGE_US = 5_000_000
_MAX_DUTY_CYCLE = 0.15
"""The fraction of one core that rendering may use per camera. A slow CPU renders fewer views."""


class _Diagnostics(TypedDict):
    """The parts of a view that are updated at a lower rate."""

    map: str | None
    """The feature map, as a data URL."""
    latency: LatencySummary


class RunningPipeline(TypedDict):
    name: str
    fps: int


class CameraView(_Diagnostics):
    camera: str
    stream_port: int
    picture: str | None
    """The frame, as a data URL."""
    width: int
    height: int
    targets: list[TargetPayload]
    count: int
    """The number of targets, including those omitted from `targets`."""
    pipeline: PipelinePayload
    is_selected: bool
    """False if `pipeline` only runs concurrently."""
    running: list[RunningPipeline]
    """The selected pipeline, and then the concurrent ones."""
    other_targets: list[TargetPayload]
    """The latest targets of the other running pipelines."""
    driver_mode: bool
    mode: str
    dropped: int
    missing_setting: dict[str, str] | None
    """The fields of the first `MissingSetting`."""
    field: FieldPayload | None


def check_snapshot_age(snapshot: Snapshot) -> None:
    """Raise if a pipeline's thread is blocked. A disconnected camera still sends empty results."""
    if get_time_us() - snapshot.done_time_us > _MAX_SNAPSHOT_AGE_US:
        raise WaldoError(f"pipeline {snapshot.spec.pipeline.name} has stopped responding")


class CameraViewRenderer:
    """Thread-safe."""

    def __init__(
        self, coprocessor: Coprocessor, camera_name: str, snapshot_buffer: SnapshotBuffer
    ) -> None:
        self._coprocessor, self._camera_name = coprocessor, camera_name
        self._snapshot_buffer = snapshot_buffer
        camera_settings = coprocessor.get_camera_status(camera_name).settings
        self._stream_port = coprocessor.config.get_stream_port(camera_settings)
        self._lock = threading.Lock()
        self._view: CameraView | None = None
        self._view_pipeline_name: str | None = None
        self._diagnostics: _Diagnostics | None = None
        self._diagnostics_key: object = None
        self._view_due_s = self._diagnostics_due_s = 0.0

    def get_next_view(
        self, previous_view: CameraView | None, pipeline_name: str | None = None
    ) -> CameraView:
        """Return a recent view other than `previous_view`, blocking until one is due.

        It shows the running pipeline `pipeline_name`, or else the selected one.
        """
        with self._lock:
            view = self._view if pipeline_name == self._view_pipeline_name else None
            if view is None or view is previous_view or time.monotonic() >= self._view_due_s:
                time.sleep(max(0, self._view_due_s - time.monotonic()))
                snapshot, snapshots = self._wait_for_snapshots(pipeline_name)
                start_s, cpu_start_s = time.monotonic(), time.thread_time()
                view = self._view = self._render_view(snapshot, snapshots)
                self._view_pipeline_name = pipeline_name
                cpu_time_s = time.thread_time() - cpu_start_s
                self._view_due_s = start_s + max(0.9 * _VIEW_PERIOD_S, cpu_time_s / _MAX_DUTY_CYCLE)
            return view

    def _wait_for_snapshots(self, pipeline_name: str | None) -> tuple[Snapshot, list[Snapshot]]:
        """Return the snapshot to show, and the latest one of each running pipeline."""
        if pipeline_name is None:
            self._snapshot_buffer.wait_for_snapshot()
        snapshots = self._snapshot_buffer.latest.list_snapshots()
        if not snapshots:
            raise WaldoError("the camera is starting")
        matches = (each for each in snapshots if each.spec.pipeline.name == pipeline_name)
        snapshot = next(matches, snapshots[0])
        check_snapshot_age(snapshot)
        return snapshot, snapshots

    def _render_view(self, snapshot: Snapshot, snapshots: list[Snapshot]) -> CameraView:
        buffer = self._snapshot_buffer
        frame, result, frame_url = snapshot.frame, snapshot.result, None
        with suppress(WaldoError):
            frame_url = encode_frame_url(frame, _IMAGE_LONG_SIDE_PX) if frame else None
        status = self._coprocessor.get_camera_status(self._camera_name)
        missing_setting = find_missing_lens(status.settings) or find_missing_height(status.settings)
        return {
            **self._get_diagnostics(snapshot),
            "camera": self._camera_name,
            "stream_port": self._stream_port,
            "picture": frame_url,
            "width": result.width,
            "height": result.height,
            "targets": describe_targets(result),
            "count": len(result.targets),
            "pipeline": describe_pipeline(snapshot.spec.pipeline),
            "is_selected": snapshot is snapshots[0],
            "running": [
                {"name": each.spec.pipeline.name, "fps": buffer.measure_fps(each, get_time_us())}
                for each in snapshots
            ],
            "other_targets": describe_all_targets(
                each.result for each in snapshots if each is not snapshot
            ),
            "driver_mode": snapshot.driver_mode,
            "mode": status.mode,
            "dropped": status.dropped_frame_count,
            "missing_setting": missing_setting._asdict() if missing_setting else None,
            "field": self._describe_field(snapshot),
        }

    def _describe_field(self, snapshot: Snapshot) -> FieldPayload | None:
        min_time_us = snapshot.capture_time_us - _MAX_POSE_AGE_US
        tags, pieces = (
            latest if latest and latest.capture_time_us >= min_time_us else snapshot
            for latest in (
                self._snapshot_buffer.get_tag_snapshot(),
                self._snapshot_buffer.map_snapshot,
            )
        )
        return describe_field(
            tags.spec.layout, tags.result.localization, tags.robot_state, pieces.result.field_map
        )

    def _get_diagnostics(self, snapshot: Snapshot) -> _Diagnostics:
        """Return the cached diagnostics, recomputed when due or when the pipeline has changed."""
        now_s, key = time.monotonic(), (snapshot.spec, snapshot.detected)
        is_stale = now_s >= self._diagnostics_due_s or key != self._diagnostics_key
        if self._diagnostics is None or is_stale:
            self._diagnostics_due_s, self._diagnostics_key = now_s + _DIAGNOSTICS_PERIOD_S, key
            latency = self._snapshot_buffer.summarize_latency(snapshot)
            self._diagnostics = {"map": self._encode_feature_map(snapshot), "latency": latency}
        return self._diagnostics

    def _encode_feature_map(self, snapshot: Snapshot) -> str | None:
        processor = self._coprocessor.get_processor(self._camera_name, snapshot.spec.pipeline.index)
        if snapshot.frame and snapshot.detected and processor is not None:
            with suppress(WaldoError):
                return encode_heatmap_url(processor.detector.feature_map(snapshot.frame))
        return None
