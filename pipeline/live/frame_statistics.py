"""One camera's frame rate and error counts, and the alerts derived from them."""

from collections import deque

from pipeline.imaging.frame import Frame
from pipeline.settings.camera import CameraSettings
from pipeline.system.alerts import AlertRegistry

_FPS_WINDOW_US = 2_000_000
_BAD_FRAME_ALERT_DURATION_US = 5_000_000
_MIN_FPS_RATIO = 0.8
"""A measured rate below this fraction of the configured `fps` raises an alert."""


class FrameStatistics:
    """Updated by one thread at a time. Other threads read the counts and update the alerts."""

    def __init__(self) -> None:
        self.fps = 0.0
        self.dropped_frame_count = 0
        """Undecodable frames since startup."""
        self.frame_size: tuple[int, int] | None = None
        """The latest frame's width and height, before rotation."""
        self._capture_times_us: deque[int] = deque()
        self._window_full = False
        self._last_bad_capture_us = 0
        self._last_error = ("", -_BAD_FRAME_ALERT_DURATION_US)

    def count_frame(self, frame: Frame) -> None:
        """Add a valid frame to the sliding window."""
        times_us = self._capture_times_us
        times_us.append(frame.capture_time_us)
        while len(times_us) > 2 and times_us[-1] - times_us[0] > _FPS_WINDOW_US:
            times_us.popleft()
            self._window_full = True
        self.fps = (len(times_us) - 1) * 1e6 / max(1, times_us[-1] - times_us[0])
        self.frame_size = frame.sensor_width, frame.sensor_height

    def count_bad_frame(self, reason: str, time_us: int, capture_time_us: int = 0) -> None:
        """Count a frame that could not be decoded, once for each known `capture_time_us`."""
        if not capture_time_us or capture_time_us > self._last_bad_capture_us:
            self.dropped_frame_count += 1
        self._last_bad_capture_us = max(self._last_bad_capture_us, capture_time_us)
        self._last_error = reason, time_us

    def reset_rate(self) -> None:
        """Clear the frame rate and frame size, after the camera disconnects."""
        self._capture_times_us.clear()
        self.fps, self.frame_size, self._window_full = 0.0, None, False

    @property
    def mode(self) -> str:
        """The measured capture mode, which may differ from the configured one."""
        size = self.frame_size
        return f"{size[0]}x{size[1]} at {self.fps:.0f} fps" if size else "no camera"

    def update_alerts(
        self, camera: CameraSettings, modes: tuple[str, ...], alerts: AlertRegistry, now_us: int
    ) -> None:
        """Update the bad-frame and capture-mode alerts. `modes` are those the camera supports."""
        reason, error_time_us = self._last_error
        message = (
            f"camera {camera.name} has sent {self.dropped_frame_count} bad frames, "
            f"the last: {reason}"
        )
        is_recent = now_us - error_time_us < _BAD_FRAME_ALERT_DURATION_US
        alerts.set_alert(f"{camera.name}/bad frames", message if is_recent else None, "warning")
        mismatch = self._describe_mode_mismatch(camera, modes)
        alerts.set_alert(f"{camera.name}/mode", mismatch, "warning")

    def _describe_mode_mismatch(self, camera: CameraSettings, modes: tuple[str, ...]) -> str | None:
        expected = []
        if camera.width and self.frame_size not in (None, (camera.width, camera.height)):
            expected.append(f"{camera.width}x{camera.height}")
        if camera.fps and self._window_full and self.fps < _MIN_FPS_RATIO * camera.fps:
            expected.append(f"{camera.fps:g} fps")
        if not expected or camera.source_type not in ("usb", "http"):
            return None
        supported = f"its modes are {', '.join(modes)}" if modes else "it lists no modes"
        return f"camera {camera.name} gives {self.mode}, not {' at '.join(expected)}; {supported}"
