"""The composition root of `waldo run` and `waldo demo`, which constructs every sink."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from pipeline.calibration.mount_monitor import MountMonitor
from pipeline.cli.terminal import configure_logging
from pipeline.config.root import Config
from pipeline.live.coprocessor import Coprocessor
from pipeline.live.exclusive_run import lock_cameras
from pipeline.live.watchdog import monitor_health
from pipeline.networktables.client import NtClient
from pipeline.networktables.factory import create_nt_client
from pipeline.settings.camera import CameraSettings
from pipeline.sinks.base import Sink
from pipeline.sinks.networktables.publisher import ResultPublisher
from pipeline.sinks.recorder.recorder import Recorder
from pipeline.sinks.stream.bandwidth import BandwidthLimiter
from pipeline.sinks.stream.sink import DriverStream
from pipeline.web.live.snapshot_buffer import SnapshotBuffer
from pipeline.web.live.startup import serve_pages_in_background


@contextmanager
def open_application(config: Config) -> Iterator[Coprocessor]:
    """Yield a coprocessor that is ready to run, and that SIGTERM and Ctrl-C stop cleanly."""
    configure_logging()
    coprocessor = Coprocessor(config)
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: coprocessor.stop())
    bandwidth_limiter = BandwidthLimiter(config.web.stream_mbit_per_s)
    snapshot_buffers = {camera.name: SnapshotBuffer() for camera in config.cameras}
    with lock_cameras(config), ExitStack() as stack:
        for camera in config.cameras:
            stack.enter_context(
                _open_camera(coprocessor, camera, bandwidth_limiter, snapshot_buffers[camera.name])
            )
        stack.enter_context(
            serve_pages_in_background(
                coprocessor, snapshot_buffers=snapshot_buffers, bandwidth_limiter=bandwidth_limiter
            )
        )
        stack.enter_context(monitor_health(coprocessor))
        yield coprocessor


@contextmanager
def _open_camera(
    coprocessor: Coprocessor,
    camera: CameraSettings,
    bandwidth_limiter: BandwidthLimiter,
    snapshot_buffer: SnapshotBuffer,
) -> Iterator[None]:
    """Add a camera with its client and sinks. On exit, close the sinks and then the clients."""
    config, alerts = coprocessor.config, coprocessor.alerts
    with ExitStack() as stack:

        def open_client(name: str) -> NtClient:
            return stack.enter_context(closing(create_nt_client(config.networktables, name)))

        # The clients connect in the background while `add_camera` loads the pipelines.
        client = open_client(f"waldo-{camera.name}")
        # A connection flushes only once in 5 ms, so each pipeline has its own.
        concurrent_clients = {
            pipeline.name: open_client(f"waldo-{camera.name}-{pipeline.name}")
            for pipeline in config.get_concurrent_pipelines(camera)
        }
        sinks: list[Sink] = []

        def add_sink(sink: Sink) -> None:
            sinks.append(stack.enter_context(closing(sink)))

        # First, for the lowest latency to the robot.
        add_sink(ResultPublisher(client, camera, concurrent_clients))
        recorder = None
        if config.recording.when != "never":
            store, camera_count = coprocessor.recording_store, len(config.cameras)
            recorder = Recorder(camera.name, store, config.recording, camera_count, alerts)
            add_sink(recorder)
            coprocessor.add_tick_callback(recorder.update_alerts)
        port = config.get_stream_port(camera)
        stream = DriverStream(
            camera.name, port, config.web, config.networktables, bandwidth_limiter, client, alerts
        )
        add_sink(stream)
        coprocessor.add_tick_callback(stream.refresh_state)
        mount_monitor = MountMonitor(camera.name, alerts)
        add_sink(mount_monitor)
        coprocessor.add_tick_callback(mount_monitor.update_alert)
        add_sink(snapshot_buffer)
        coprocessor.add_camera(camera, client, sinks, recorder)
        yield
