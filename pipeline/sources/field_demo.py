"""A live source of the rendered field, whose robot follows the clock."""

import time
from functools import cache

from pipeline.imaging.frame import Frame
from pipeline.imaging.jpeg import encode_jpeg
from pipeline.messages.robot_state import Pose2d
from pipeline.settings.camera import CameraSettings
from pipeline.sources.field_scene import FieldScene, compute_robot_pose
from pipeline.system.clock import get_time_us

_DEFAULT_FPS = 30
_MAX_RENDER_DURATION_US = 50_000
_INITIAL_TIME_S = 9.0  # The robot is turning toward the blue hub.
_get_start_time_us = cache(get_time_us)


def compute_demo_pose(time_us: int) -> Pose2d:
    """Return the robot's true pose at a local time. It starts to drive at the first call."""
    return compute_robot_pose(_INITIAL_TIME_S + (time_us - _get_start_time_us()) / 1e6)


class FieldDemoSource:
    """Shows the robot at `compute_demo_pose` of each capture time, which odometry can match."""

    failure_reason = "rendering is slower than real time"
    modes: tuple[str, ...] = ()
    fps: float | None = None
    control_errors: tuple[str, ...] = ()

    def __init__(self, settings: CameraSettings) -> None:
        self._scene = FieldScene(settings.width or 1280, settings.height or 800)
        self._interval_us = round(1e6 / (settings.fps or _DEFAULT_FPS))
        self._capture_time_us = self._render_duration_us = 0

    def read_frame(self, timeout_s: float) -> Frame | None:
        """Render just before the capture time, where it delays no frame's processing."""
        lead_us = 3 * self._render_duration_us // 2
        capture_time_us = max(self._capture_time_us + self._interval_us, get_time_us() + lead_us)
        delay_s = (capture_time_us - lead_us - get_time_us()) / 1e6
        time.sleep(max(0, min(delay_s, timeout_s)))
        if delay_s > timeout_s:
            return None
        start_us, self._capture_time_us = get_time_us(), capture_time_us
        jpeg = encode_jpeg(self._scene.render_pixels(compute_demo_pose(capture_time_us)), 85)
        self._render_duration_us = min(get_time_us() - start_us, _MAX_RENDER_DURATION_US)
        time.sleep(max(0, capture_time_us - get_time_us()) / 1e6)
        return Frame.from_jpeg(jpeg, capture_time_us)

    def apply_controls(self, settings: CameraSettings) -> None:
        """Ignore the controls."""

    def close(self) -> None:
        """Do nothing: the source holds no resource."""
