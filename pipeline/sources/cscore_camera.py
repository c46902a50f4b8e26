"""HTTP cameras, and the parts of cscore that they share with USB cameras."""

import logging
import sys
import time
from functools import cache

import cscore

from pipeline.imaging.frame import Frame
from pipeline.settings.camera import CameraSettings
from pipeline.sources.cscore_sink import create_sink


@cache
def disable_cscore_logging() -> None:
    """cscore logs every retry, four times a second. An alert reports the same failure once."""
    cscore._cscore._setLogger(lambda *_: None, logging.CRITICAL + 1)


class CameraHandle:
    """Holds the only lasting reference to a cscore source, and destroys it without the GIL.

    A source's destructor joins its thread, which can be blocked for seconds. Python would hold the
    GIL meanwhile, and so stop every other camera.
    """

    def __init__(self, camera: cscore.VideoSource) -> None:
        self.camera = camera

    def close(self) -> None:
        """Destroy the source. Close its sinks first."""
        last_owner = cscore.CvSink("release")
        last_owner.setSource(self.camera)
        self.camera = cscore.VideoSource()
        last_owner.setSource(self.camera)  # This call releases the GIL.


class HttpCamera:
    """An MJPEG stream. cscore reconnects after a disconnection or a stall."""

    failure_reason = "no frames come from its URL; check the address and the cable"
    modes: tuple[str, ...] = ()
    fps: float | None = None
    control_errors: tuple[str, ...] = ()

    def __init__(self, settings: CameraSettings) -> None:
        disable_cscore_logging()
        self._handle = CameraHandle(cscore.HttpCamera(settings.name, settings.source))
        self._sink = create_sink(self._handle.camera)

    def read_frame(self, timeout_s: float) -> Frame | None:
        """Return the newest frame."""
        return self._sink.grab_frame(timeout_s)

    def apply_controls(self, settings: CameraSettings) -> None:
        """Report each control in `settings` as failed, because a stream has no controls."""
        self.control_errors = tuple(
            f"{name} cannot be set over HTTP; set it on the camera itself"
            for name in ("exposure", "gain", "white_balance", "focus")
            if getattr(settings, name) is not None
        )

    def close(self) -> None:
        """Close the connection."""
        self._sink.close()
        self._handle.close()


def pump_camera_events(duration_s: float) -> None:
    """Block the main thread. macOS delivers camera events only through that thread's run loop."""
    if sys.platform == "darwin":
        cscore.runMainRunLoopTimeout(duration_s)
    else:
        time.sleep(duration_s)
