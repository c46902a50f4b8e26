"""The interfaces of live sources and file sources."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

from pipeline.imaging.frame import Frame
from pipeline.settings.camera import CameraSettings


class Source(Protocol):
    """A live frame source, used by one thread. A missing device raises no exception."""

    failure_reason: str
    """The explanation to show if `read_frame` keeps returning None."""
    modes: tuple[str, ...]
    """Descriptions of the camera's video modes. Empty if the source does not report them."""
    fps: float | None
    """The frame rate of the selected mode, if the source reports one."""
    control_errors: tuple[str, ...]
    """A message for each control that failed. Any thread may read it."""

    def read_frame(self, timeout_s: float) -> Frame | None:
        """Return the newest unread frame, or None. Raise `BadFrameError` for a corrupt one."""

    def apply_controls(self, settings: CameraSettings) -> None:
        """Start setting exposure, gain, white balance and focus, without blocking."""

    def close(self) -> None:
        """Release the device."""


@dataclass(frozen=True, slots=True)
class FileSource:
    """The frames of a file or directory. Their capture times have an arbitrary origin."""

    read_frames: Callable[[], Iterator[tuple[str, Frame]]]
    """Returns a new iterator of (file name, frame), from the first frame."""
    frame_count: int | None
    """None if the file does not report it."""
    is_continuous: bool
    """False for still images, which have no timestamps and are not tracked."""
