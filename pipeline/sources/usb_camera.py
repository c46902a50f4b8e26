"""A USB camera, read through cscore."""

import os
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace

import cscore

from pipeline.errors import BadFrameError
from pipeline.imaging.frame import Frame
from pipeline.settings.camera import CameraSettings
from pipeline.sources.controls import CameraControls
from pipeline.sources.cscore_camera import CameraHandle, disable_cscore_logging
from pipeline.sources.cscore_sink import DecodingSink, RawSink, create_sink
from pipeline.sources.devices import get_device_path
from pipeline.sources.video_modes import describe_mode, get_format_name, select_mode
from pipeline.system.clock import get_time_us

_CONNECT_TIMEOUT_S = 4.0
_FIRST_FRAME_TIMEOUT_S = 4.0
_STALL_TIMEOUT_S = 1.0
_CLOSE_TIMEOUT_S = 1.0
_POLL_INTERVAL_S = 0.02


class _Connection:
    """An open device in the selected mode. Creating or closing one can block."""

    def __init__(self, handle: CameraHandle, settings: CameraSettings) -> None:
        self.handle, camera = handle, handle.camera
        modes = [
            mode for mode in camera.enumerateVideoModes() if get_format_name(mode) != "Unknown"
        ]
        if modes:
            camera.setVideoMode(select_mode(modes, settings))
        self.modes = tuple(map(describe_mode, modes))
        self.fps = camera.getVideoMode().fps or None
        self.controls = CameraControls(camera, get_device_path(settings))
        self.sink: RawSink | DecodingSink = create_sink(camera)

    def close(self) -> None:
        self.sink.close()
        self.handle.close()


class UsbCamera:
    """A camera identified by device path or number, reopened after a reconnection or a stall.

    cscore's own reconnection watches the device's directory, which is removed with the last
    camera, and it never detects a stall.

    A faulty camera blocks each driver call for 5 s, which would trip the watchdog and restart every
    camera. So the caller's thread only grabs frames, and a worker thread makes all other calls.
    """

    def __init__(self, settings: CameraSettings) -> None:
        disable_cscore_logging()
        self.failure_reason = ""
        self.modes: tuple[str, ...] = ()
        self.fps: float | None = None
        self.control_errors: tuple[str, ...] = ()
        self._settings = settings
        self._device_path = get_device_path(settings)
        self._worker = ThreadPoolExecutor(1, f"usb {settings.name}")
        self._opening: Future[_Connection | None] | None = None
        self._connection: _Connection | None = None
        self._control_settings: CameraSettings | None = None
        self._control_task: Future[None] | None = None
        self._controls_pending = self._is_closed = False
        self._deadline_s = 0.0

    def read_frame(self, timeout_s: float) -> Frame | None:
        """Return the newest frame, opening the camera if necessary."""
        connection = self._connection
        if connection is None:
            self._wait_for_connection(timeout_s)
            return None
        try:
            frame = connection.sink.grab_frame(timeout_s)
        except BadFrameError:
            self._reconnect_if_lost(connection)
            raise
        if frame is None:
            self._reconnect_if_lost(connection)
            return None
        self._deadline_s = time.monotonic() + _STALL_TIMEOUT_S + 2 / (self.fps or 30)
        self._submit_controls(connection)
        # A driver's clock correction can stamp a frame in the future. Every later result would
        # then be too old for NetworkTables.
        now_us = get_time_us()
        return frame if frame.capture_time_us <= now_us else replace(frame, capture_time_us=now_us)

    def apply_controls(self, settings: CameraSettings) -> None:
        """Set the controls in the background, now and after each reconnection."""
        self._control_settings, self._controls_pending = settings, True
        if self._connection is not None:
            self._submit_controls(self._connection)

    def close(self) -> None:
        """Release the device. If the driver blocks, the release completes in the background."""
        if not self._is_closed:
            self._is_closed = True
            wait([self._worker.submit(self._close_connection)], _CLOSE_TIMEOUT_S)
            self._worker.shutdown(wait=False)

    def _is_inaccessible(self) -> bool:
        return sys.platform == "linux" and not os.access(self._device_path, os.R_OK | os.W_OK)

    def _reconnect_if_lost(self, connection: _Connection) -> None:
        is_stalled = time.monotonic() > self._deadline_s
        if is_stalled or self._is_inaccessible() or not connection.handle.camera.isConnected():
            self._connection = None
            self._worker.submit(connection.close)

    def _wait_for_connection(self, timeout_s: float) -> None:
        if self._is_inaccessible():
            self.failure_reason = (
                f"{self._device_path}: permission denied; add this user to the group video"
                if self._device_path.exists()
                else f"{self._device_path} is not plugged in"
            )
            time.sleep(min(timeout_s, _POLL_INTERVAL_S))
            return
        self.failure_reason = (
            f"camera {self._settings.source} sends no frames; "
            "is it in use, or short of USB bandwidth?"
        )
        self._opening = self._opening or self._worker.submit(self._open_connection)
        if wait([self._opening], timeout_s).done:
            self._connection, self._opening = self._opening.result(), None
        if self._connection is not None:
            self.modes, self.fps = self._connection.modes, self._connection.fps
            self._deadline_s = time.monotonic() + _FIRST_FRAME_TIMEOUT_S
            self._controls_pending = True

    def _submit_controls(self, connection: _Connection) -> None:
        """Start applying the latest settings, unless earlier ones are still being applied."""
        task, settings = self._control_task, self._control_settings
        if not self._controls_pending or settings is None or (task and not task.done()):
            return
        if task:
            task.result()  # Re-raises a bug.
        self._controls_pending = False
        self._control_task = self._worker.submit(self._write_controls, connection, settings)

    # The methods below run on the worker thread.

    def _open_connection(self) -> _Connection | None:
        name, source = self._settings.name, self._settings.source
        if source.isdecimal():
            handle = CameraHandle(cscore.UsbCamera(name, int(source)))
        else:
            handle = CameraHandle(cscore.UsbCamera(name, source))
        deadline_s = time.monotonic() + _CONNECT_TIMEOUT_S
        while not (self._is_closed or self._is_inaccessible() or time.monotonic() > deadline_s):
            if handle.camera.isConnected():
                return _Connection(handle, self._settings)
            time.sleep(_POLL_INTERVAL_S)
        handle.close()
        return None

    def _write_controls(self, connection: _Connection, settings: CameraSettings) -> None:
        self.control_errors = tuple(connection.controls.apply_settings(settings))

    def _close_connection(self) -> None:
        connection = self._opening.result() if self._opening else self._connection
        if connection is not None:
            connection.close()
