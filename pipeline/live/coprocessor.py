"""Runs the camera loops, reports their status, and routes commands to them."""

import gc
import sys
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

from pipeline.config.root import Config
from pipeline.errors import WaldoError
from pipeline.live.camera_loop import CameraLoop
from pipeline.live.core_pool import CorePool
from pipeline.live.missing_settings import find_missing_lens, find_missing_pose_input
from pipeline.live.output_warnings import find_output_warnings
from pipeline.live.pipeline_set import PipelineSet, load_pipeline_set
from pipeline.live.shared_map import SharedMap
from pipeline.live.status import CameraStatus, CoprocessorStatus
from pipeline.live.validation import require_camera
from pipeline.networktables.client import NtClient
from pipeline.networktables.duplicate_publisher import DuplicatePublisherMonitor
from pipeline.networktables.robot_subscriber import RobotSubscriber
from pipeline.processor.frame_processor import Processor
from pipeline.recordings.store import RecordingStore
from pipeline.settings.camera import CameraSettings
from pipeline.sinks.base import Sink
from pipeline.sinks.networktables.status import TablePublisher, TopicValue, make_alert_topic_values
from pipeline.sinks.recorder.recorder import Recorder
from pipeline.sources.cscore_camera import pump_camera_events
from pipeline.sources.factory import open_source
from pipeline.system.alerts import AlertRegistry
from pipeline.system.cores import count_usable_cores
from pipeline.system.sensors import THROTTLE_TEMPERATURE_C, read_temperature_c

_TICK_INTERVAL_S = 0.1
_CONNECTION_GRACE_S = 2.0


@dataclass(frozen=True, slots=True)
class CameraRuntime:
    """The running components of one camera."""

    loop: CameraLoop
    client: NtClient
    status_publisher: TablePublisher
    recorder: Recorder | None


class Coprocessor:
    """Call `add_camera` for each configured camera, then `run` on the main thread.

    The caller owns the clients and sinks, and closes them after `run` returns. Other threads may
    call the status and command methods, which raise WaldoError for an unknown `camera_name`.
    """

    def __init__(self, config: Config) -> None:
        require_camera(config)
        self.config = config
        self.alerts = AlertRegistry()
        self.recording_store = RecordingStore(
            config.directory.absolute() / config.recording.directory
        )
        self._cameras: dict[str, CameraRuntime] = {}
        self._core_pool = CorePool(count_usable_cores())
        self._shared_map = SharedMap()
        self._tick_callbacks: list[Callable[[], None]] = []
        self._temperature_c: float | None = None
        self._stop_requested = False
        self._reconfigure_lock = threading.Lock()
        # A loop's own `pipeline_set` lags behind these until its next iteration.
        self._pipeline_sets: dict[str, PipelineSet] = {}
        self._startup_settings = _get_startup_settings(config)
        self._start_time_s = time.monotonic()

    def add_camera(
        self,
        settings: CameraSettings,
        client: NtClient,
        sinks: Iterable[Sink],
        recorder: Recorder | None = None,
    ) -> None:
        """Load a camera's pipelines and open its source.

        Args:
            settings: One of `config.cameras`.
            client: The camera's own NetworkTables client.
            sinks: They receive each snapshot in this order.
            recorder: The member of `sinks` whose state the status reports, if any.
        """
        # Subscribe first, so that the robot's state arrives while the pipelines load.
        robot = RobotSubscriber(client, settings, alerts=self.alerts)
        monitor = DuplicatePublisherMonitor(client, robot, settings, self.alerts)
        self.add_tick_callback(monitor.update_alerts)
        pipeline_set = load_pipeline_set(self.config, settings)
        self._register_pipeline_set(self.config, pipeline_set)
        source_factory = partial(open_source, directory=self.config.directory)
        loop = CameraLoop(
            pipeline_set,
            source_factory,
            robot,
            sinks,
            self.alerts,
            self._core_pool,
            self._shared_map,
        )
        status_publisher = TablePublisher(client, settings.topic_root)
        self._cameras[settings.name] = CameraRuntime(loop, client, status_publisher, recorder)

    def add_tick_callback(self, callback: Callable[[], None]) -> None:
        """Have `run` call `callback` ten times per second, on the main thread."""
        self._tick_callbacks.append(callback)

    def run(self, duration_s: float | None = None) -> None:
        """Run until `stop` or for `duration_s`. A camera thread's exception is re-raised here."""
        # Waiting for the GIL, or for a full garbage collection, would delay a frame by 20 to 40 ms.
        sys.setswitchinterval(0.0001)
        gc.freeze()
        self._start_time_s = time.monotonic()
        futures = [_start_camera_thread(camera.loop) for camera in self._cameras.values()]
        try:
            while not (self._stop_requested or any(future.done() for future in futures)):
                if duration_s is not None and time.monotonic() - self._start_time_s >= duration_s:
                    break
                self._run_tick()
                pump_camera_events(_TICK_INTERVAL_S)
        finally:
            for camera in self._cameras.values():
                camera.loop.stop()
            for future in futures:
                future.result(timeout=5)

    def stop(self) -> None:
        """Make `run` return. Safe to call from a signal handler."""
        self._stop_requested = True

    def reconfigure(self, config: Config, *, strict: bool = False) -> list[str]:
        """Apply `config` from the next frame, and return the changed settings that need a restart.

        With `strict`, a config that would disable a pipeline raises WaldoError and changes nothing.
        This reads files and may load compiled code, so call it on a thread that may block.
        """
        with self._reconfigure_lock:
            previous_sets = self._pipeline_sets
            new_sets = {
                camera.name: load_pipeline_set(config, camera, previous_sets[camera.name])
                for camera in config.cameras
                if camera.name in previous_sets
            }
            if strict:
                for camera_name, pipeline_set in new_sets.items():
                    for message in pipeline_set.error_messages:
                        if message not in previous_sets[camera_name].error_messages:
                            raise WaldoError(message)
            for camera_name, pipeline_set in new_sets.items():
                self._register_pipeline_set(config, pipeline_set)
                self._cameras[camera_name].loop.replace_pipeline_set(pipeline_set)
            self.config = config
            return [
                key
                for key, value in _get_startup_settings(config).items()
                if value != self._startup_settings[key]
            ]

    def select_pipeline(self, camera_name: str, pipeline_index: int) -> None:
        """Switch a camera's pipeline, until robot code next selects one or the robot is enabled."""
        self._get_camera(camera_name).loop.select_pipeline(pipeline_index)

    def set_driver_mode(self, camera_name: str, enabled: bool) -> None:
        """Suspend or resume detection on a camera."""
        self._get_camera(camera_name).loop.set_driver_mode(enabled)

    def set_recording(self, enabled: bool) -> None:
        """Set or clear the request that all cameras record regardless of the match state."""
        for camera in self._cameras.values():
            if enabled and camera.recorder is None:
                raise WaldoError(
                    'recording is disabled by when = "never" under [recording]; '
                    "change it and restart"
                )
            camera.loop.set_recording(enabled)

    def get_status(self) -> CoprocessorStatus:
        """Return the current state of every camera, with the temperature and the alerts."""
        return CoprocessorStatus(
            cameras={name: self.get_camera_status(name) for name in self._cameras},
            temperature_c=self._temperature_c,
            alerts=tuple(self.alerts.get_alerts()),
        )

    def get_camera_status(self, camera_name: str) -> CameraStatus:
        """Return the current state of one camera."""
        camera = self._get_camera(camera_name)
        loop, recorder = camera.loop, camera.recorder
        pipeline_set, statistics = loop.pipeline_set, loop.statistics
        return CameraStatus(
            settings=pipeline_set.camera,
            pipeline_specs=tuple(pipeline.spec for pipeline in pipeline_set.pipelines.values()),
            snapshot=loop.latest_snapshot,
            fps=statistics.fps,
            mode=statistics.mode,
            dropped_frame_count=statistics.dropped_frame_count,
            frame_size=statistics.frame_size,
            networktables_connected=camera.client.is_connected(),
            has_recorder=recorder is not None,
            is_recording=bool(recorder and recorder.file_name),
            disk_free_gb=recorder.free_gb if recorder else None,
        )

    def get_processor(self, camera_name: str, pipeline_index: int) -> Processor | None:
        """Return a camera's processor, or None if that pipeline is missing or disabled."""
        pipeline = self._get_camera(camera_name).loop.pipeline_set.pipelines.get(pipeline_index)
        return pipeline if isinstance(pipeline, Processor) else None

    def get_heartbeats_us(self) -> list[int | None]:
        """Return when each loop began its latest iteration, or None until it has published."""
        loops = (camera.loop for camera in self._cameras.values())
        return [loop.heartbeat_us if loop.latest_snapshot else None for loop in loops]

    def _get_camera(self, camera_name: str) -> CameraRuntime:
        if camera_name not in self._cameras:
            raise WaldoError(f"no camera named {camera_name!r:.80} is running")
        return self._cameras[camera_name]

    def _register_pipeline_set(self, config: Config, pipeline_set: PipelineSet) -> None:
        """Store a camera's latest pipeline set, and update the alerts that depend on it."""
        camera = pipeline_set.camera
        self._pipeline_sets[camera.name] = pipeline_set
        errors = "; ".join(pipeline_set.error_messages)
        self.alerts.set_alert(f"{camera.name}/pipelines", errors or None)
        missing_lens = find_missing_lens(camera)
        self.alerts.set_alert(f"{camera.name}/lens", missing_lens.message if missing_lens else None)
        missing = find_missing_pose_input(config, camera)
        self.alerts.set_alert(f"{camera.name}/pose", missing.message if missing else None)

    def _run_tick(self) -> None:
        self._temperature_c = temperature_c = read_temperature_c()
        is_throttling = temperature_c is not None and temperature_c >= THROTTLE_TEMPERATURE_C
        message = f"the CPU is above {THROTTLE_TEMPERATURE_C:g} C and is throttling; add a fan"
        self.alerts.set_alert("temperature", message if is_throttling else None, "warning")
        self.alerts.set_alert("networktables", self._describe_connection_error(), "warning")
        for camera in self._cameras.values():
            camera.loop.update_alerts()
        for settings in self.config.cameras:
            warnings = "; ".join(find_output_warnings(self.config, settings))
            self.alerts.set_alert(f"{settings.name}/outputs", warnings or None, "warning")
        for callback in self._tick_callbacks:
            callback()
        self.alerts.log_changes()
        alert_values = make_alert_topic_values(self.alerts.get_alerts())
        for camera_name, camera in self._cameras.items():
            status = self.get_camera_status(camera_name)
            status_values = _make_status_topic_values(status, temperature_c)
            camera.status_publisher.publish_values(status_values | alert_values)

    def _describe_connection_error(self) -> str | None:
        addresses = self.config.networktables.addresses
        if not addresses:
            return "[networktables] has no team or server, so results are not published"
        is_starting = time.monotonic() - self._start_time_s < _CONNECTION_GRACE_S
        if is_starting or all(camera.client.is_connected() for camera in self._cameras.values()):
            return None
        return "no NetworkTables server answers at {}:{}; retrying".format(*addresses[0])


def _make_status_topic_values(
    status: CameraStatus, temperature_c: float | None
) -> dict[str, TopicValue]:
    """Return the values of a camera's `status/` topics, omitting the unknown ones."""
    snapshot = status.snapshot
    values: dict[str, TopicValue | None] = {
        "fps": round(status.fps, 1),
        "dropped": status.dropped_frame_count,
        "mode": status.mode,
        "pipeline_name": snapshot.spec.pipeline.name if snapshot else None,
        "driver_mode": snapshot.driver_mode if snapshot else None,
        "temperature_c": temperature_c,
        "recording": status.is_recording,
        "disk_free_gb": status.disk_free_gb,
    }
    return {f"status/{name}": value for name, value in values.items() if value is not None}


def _get_startup_settings(config: Config) -> dict[str, object]:
    """Return the settings that are read only at startup, by the name shown to the user."""
    cameras = [
        (camera.name, camera.table, camera.photonlib, config.get_stream_port(camera))
        for camera in config.cameras
    ]
    return {
        "networktables": config.networktables,
        "recording": config.recording,
        "web": config.web,
        "cameras' names, tables, photonlib or stream ports": cameras,
    }


def _start_camera_thread(loop: CameraLoop) -> Future[None]:
    """Run `loop` on a daemon thread, so that a blocked loop cannot prevent the process's exit."""
    future: Future[None] = Future()

    def run_loop() -> None:
        try:
            loop.run()
            future.set_result(None)
        except BaseException as error:
            future.set_exception(error)

    thread_name = f"camera {loop.pipeline_set.camera.name}"
    threading.Thread(target=run_loop, name=thread_name, daemon=True).start()
    return future
