"""The camera thread's loop: read the newest frame, apply commands, and dispatch the frame."""

import queue
import threading
from collections.abc import Callable, Iterable
from functools import partial

from pipeline.errors import BadFrameError
from pipeline.imaging.frame import Frame
from pipeline.live.core_pool import CorePool
from pipeline.live.dispatcher import Dispatcher
from pipeline.live.frame_statistics import FrameStatistics
from pipeline.live.pipeline_set import PipelineSet
from pipeline.live.pipeline_worker import FrameInputs
from pipeline.live.shared_map import SharedMap
from pipeline.messages.result import Snapshot
from pipeline.networktables.robot_subscriber import NO_COMMANDS, RobotSubscriber
from pipeline.settings.camera import CameraSettings
from pipeline.sinks.base import Sink
from pipeline.sources.base import Source
from pipeline.system.alerts import AlertRegistry
from pipeline.system.clock import get_time_us

_FRAME_TIMEOUT_US = 300_000
_EMPTY_RESULT_INTERVAL_US = 100_000
_MAX_FRAME_AGE_US = 1_000_000
_STARTUP_GRACE_US = 1_500_000
"""A camera has this long to deliver its first frame before it is reported as disconnected."""


class CameraLoop:
    """Owns one camera's state. Other threads enqueue changes, which apply between frames."""

    def __init__(
        self,
        pipeline_set: PipelineSet,
        open_source: Callable[[CameraSettings], Source],
        robot: RobotSubscriber,
        sinks: Iterable[Sink],
        alerts: AlertRegistry,
        core_pool: CorePool | None = None,
        shared_map: SharedMap | None = None,
    ) -> None:
        """Without a `core_pool`, no pipeline processes several frames in parallel."""
        self.pipeline_set = pipeline_set
        self.statistics = FrameStatistics()
        self._iteration_start_us = get_time_us()
        self._open_source, self._robot, self._alerts = open_source, robot, alerts
        self._dispatcher = Dispatcher(
            pipeline_set,
            sinks,
            self.statistics,
            alerts,
            core_pool or CorePool(0),
            shared_map or SharedMap(),
        )
        self._source = open_source(pipeline_set.camera)
        self._pending_changes: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._stop_requested = threading.Event()
        self._pipeline_index = pipeline_set.initial_index
        self._driver_mode = self._controls_applied = False
        # Separate, so that robot code that clears its request or disconnects leaves the page's.
        self._page_requests_recording = self._robot_requests_recording = False
        self._last_timestamp_us = self._last_capture_time_us = 0
        self._frame_deadline_us = self._grace_end_us = 0

    @property
    def latest_snapshot(self) -> Snapshot | None:
        """The latest snapshot of the selected pipeline."""
        return self._dispatcher.latest_snapshot

    @property
    def heartbeat_us(self) -> int:
        """Stands still while the loop or a pipeline is blocked, but not without a camera."""
        return self._dispatcher.get_oldest_arrival_us() or self._iteration_start_us

    def replace_pipeline_set(self, pipeline_set: PipelineSet) -> None:
        """Use `pipeline_set` from the next frame."""
        self._pending_changes.put(partial(self._apply_pipeline_set, pipeline_set))

    def select_pipeline(self, index: int) -> None:
        """Switch pipelines, until robot code next selects one or the robot is enabled."""
        self._pending_changes.put(partial(self._apply_pipeline_index, index))

    def set_driver_mode(self, enabled: bool) -> None:
        """Suspend or resume detection, until robot code next does or the robot is enabled."""
        self._pending_changes.put(partial(setattr, self, "_driver_mode", enabled))

    def set_recording(self, enabled: bool) -> None:
        """Request a recording regardless of the match state, or clear every such request."""

        def apply_request() -> None:
            self._page_requests_recording = enabled
            self._robot_requests_recording &= enabled

        self._pending_changes.put(apply_request)

    def stop(self) -> None:
        """Make `run` return after its current iteration."""
        self._stop_requested.set()

    def update_alerts(self) -> None:
        """Update the alerts derived from the camera's state. Call it outside the camera thread."""
        camera, source = self.pipeline_set.camera, self._source
        self.statistics.update_alerts(camera, source.modes, self._alerts, get_time_us())
        errors = "; ".join(source.control_errors)
        message = f"camera {camera.name}: {errors}" if errors else None
        self._alerts.set_alert(f"{camera.name}/controls", message, "warning")
        message = f"camera {camera.name} is in driver mode, so it detects nothing"
        self._alerts.set_alert(
            f"{camera.name}/driver mode", message if self._driver_mode else None, "warning"
        )

    def run(self) -> None:
        """Loop until stopped. The last published result is always empty."""
        self._frame_deadline_us = get_time_us() + _FRAME_TIMEOUT_US
        self._grace_end_us = get_time_us() + _STARTUP_GRACE_US
        try:
            while not self._stop_requested.is_set():
                self._run_iteration()
        finally:
            try:
                self._publish_empty_result()
                self._dispatcher.close()
            finally:
                self._source.close()

    def _run_iteration(self) -> None:
        self._iteration_start_us = start_us = get_time_us()
        timeout_s = min(max(self._frame_deadline_us - start_us, 1000) / 1e6, 0.25)
        try:
            frame = self._source.read_frame(timeout_s)
            arrival_time_us = get_time_us()
            self._apply_changes()
            if frame is not None:
                self._receive_frame(frame, arrival_time_us)
        except BadFrameError as error:
            self.statistics.count_bad_frame(str(error), get_time_us())
        if get_time_us() >= self._frame_deadline_us:
            self._handle_frame_timeout()

    def _apply_changes(self) -> None:
        while not self._pending_changes.empty():
            self._pending_changes.get()()
        commands = self._robot.poll_commands()
        if commands is NO_COMMANDS:
            return
        if commands.reset_pipeline:
            self._apply_pipeline_index(self.pipeline_set.initial_index)
        if commands.pipeline is not None:
            self._apply_pipeline_index(commands.pipeline)
        if commands.driver_mode is not None:
            self._driver_mode = commands.driver_mode
        if commands.record is not None:
            self._robot_requests_recording = commands.record
        self._dispatcher.add_marks(commands.marks)

    def _apply_pipeline_set(self, pipeline_set: PipelineSet) -> None:
        previous, self.pipeline_set = self.pipeline_set, pipeline_set
        self._dispatcher.apply_pipeline_set(pipeline_set)
        if pipeline_set.camera.capture_mode != previous.camera.capture_mode:
            self._source.close()
            self._source = self._open_source(pipeline_set.camera)
        if (
            pipeline_set.initial_index != previous.initial_index
            or self._pipeline_index not in pipeline_set.pipelines
        ):
            self._apply_pipeline_index(pipeline_set.initial_index)
        self._controls_applied = False

    def _apply_pipeline_index(self, index: object) -> None:
        camera_name, pipelines = self.pipeline_set.camera.name, self.pipeline_set.pipelines
        if not isinstance(index, int | float) or index not in pipelines:
            choices = ", ".join(
                f"{valid_index} ({processor.spec.pipeline.name})"
                for valid_index, processor in pipelines.items()
            )
            message = (
                f"camera {camera_name} received unknown pipeline index {index!r:.40}; "
                f"use one of {choices}"
            )
            self._alerts.set_alert(f"{camera_name}/index", message)
            return
        self._alerts.set_alert(f"{camera_name}/index", None)
        if index != self._pipeline_index:
            self._pipeline_index, self._controls_applied = int(index), False

    def _receive_frame(self, frame: Frame, arrival_time_us: int) -> None:
        is_repeated = frame.capture_time_us <= self._last_capture_time_us
        self._last_capture_time_us = frame.capture_time_us
        # NetworkTables silently drops a value whose timestamp precedes the previous one.
        if frame.capture_time_us > self._last_timestamp_us:
            self._process_frame(frame, arrival_time_us)
        elif not is_repeated:
            age_us = arrival_time_us - frame.capture_time_us
            if age_us > _MAX_FRAME_AGE_US:
                raise BadFrameError(f"its timestamp is {age_us / 1e6:.1f} s old")
            # The frame was in transit during the last empty result. Further empty results would
            # overtake every frame of a slow mode in the same way.
            self._extend_frame_deadline()

    def _process_frame(self, frame: Frame, arrival_time_us: int) -> None:
        camera = self.pipeline_set.camera
        frame = frame.with_shared_decode(bool(camera.concurrent_pipelines))
        self._dispatch_frame(frame, frame.capture_time_us, arrival_time_us)
        if self._dispatcher.is_last_frame_bad:
            return  # A camera that sends only undecodable frames times out.
        if not self._controls_applied:
            self._apply_controls()
        self._extend_frame_deadline()
        self._grace_end_us = 0

    def _extend_frame_deadline(self) -> None:
        fps = self._source.fps or self.pipeline_set.camera.fps or 30
        self._frame_deadline_us = get_time_us() + max(_FRAME_TIMEOUT_US, round(2_000_000 / fps))

    def _apply_controls(self) -> None:
        camera = self.pipeline_set.camera
        pipeline = self.pipeline_set.pipelines[self._pipeline_index].spec.pipeline
        overrides = pipeline.model_dump(include={"exposure", "gain"}, exclude_none=True)
        self._source.apply_controls(camera.model_copy(update=overrides))
        conflict = self.pipeline_set.describe_control_conflict(self._pipeline_index)
        self._alerts.set_alert(f"{camera.name}/control conflict", conflict, "warning")
        self._controls_applied = True

    def _handle_frame_timeout(self) -> None:
        self._frame_deadline_us = max(
            self._frame_deadline_us + _EMPTY_RESULT_INTERVAL_US, get_time_us()
        )
        self._controls_applied = False
        self._publish_empty_result()
        if get_time_us() >= self._grace_end_us:
            camera_name = self.pipeline_set.camera.name
            message = f"camera {camera_name} is disconnected: {self._source.failure_reason}"
            self._alerts.set_alert(f"{camera_name}/frames", message)

    def _publish_empty_result(self) -> None:
        time_us = max(get_time_us(), self._last_timestamp_us + 1)
        self._dispatch_frame(None, time_us, time_us)

    def _dispatch_frame(
        self, frame: Frame | None, capture_time_us: int, arrival_time_us: int
    ) -> None:
        self._last_timestamp_us = capture_time_us
        inputs = FrameInputs(
            frame=frame,
            capture_time_us=capture_time_us,
            arrival_time_us=arrival_time_us,
            match=self._robot.match,
            robot_state=self._robot.history.interpolate_state(capture_time_us),
            robot_offset_us=self._robot.offset_us,
            driver_mode=self._driver_mode,
            record_requested=self._page_requests_recording or self._robot_requests_recording,
        )
        self._dispatcher.dispatch(inputs, self._pipeline_index)
