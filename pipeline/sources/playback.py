"""Play a file source in real time, as a live source."""

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache

from pipeline.errors import BadFrameError, WaldoError
from pipeline.imaging.frame import Frame
from pipeline.settings.camera import CameraSettings
from pipeline.sources.base import FileSource
from pipeline.system.clock import get_time_us

_DEFAULT_INTERVAL_US = 33_333
_MAX_INTERVAL_US = 250_000

_logger = logging.getLogger(__name__)


class PlaybackSource:
    """Plays a file source in a loop, at `fps` or else at the file's own frame rate."""

    modes: tuple[str, ...] = ()
    fps: float | None = None
    control_errors: tuple[str, ...] = ()

    def __init__(self, open_file_source: Callable[[], FileSource], fps: float | None) -> None:
        self.failure_reason = "playback is slower than real time"
        self._open_file_source = open_file_source
        self._fps = fps
        self._frames: Iterator[tuple[Frame, int]] | None = None
        self._next_frame: Frame | None = None
        self._due_us = 0

    def read_frame(self, timeout_s: float) -> Frame | None:
        """Wait until the next frame is due. A slow caller delays playback and loses no frames."""
        if self._next_frame is None:
            self._frames = self._frames or self._loop_frames()
            try:
                self._next_frame, interval_us = next(self._frames)
            except WaldoError as error:
                self.failure_reason, self._frames = str(error), None
                time.sleep(timeout_s)
                return None
            self._due_us = max(self._due_us + interval_us, get_time_us())
        delay_s = (self._due_us - get_time_us()) / 1e6
        time.sleep(max(0, min(delay_s, timeout_s)))
        if delay_s > timeout_s:
            return None
        frame, self._next_frame = self._next_frame, None
        return replace(frame, capture_time_us=get_time_us())

    def apply_controls(self, settings: CameraSettings) -> None:
        """Ignore the controls, so that a robot's config runs on a file unchanged."""

    def close(self) -> None:
        """Release the open file."""
        self._frames = None

    def _loop_frames(self) -> Iterator[tuple[Frame, int]]:
        """Yield each frame, endlessly, with the microseconds since the previous frame."""
        interval_us = round(1e6 / self._fps) if self._fps else _DEFAULT_INTERVAL_US
        while True:
            previous_time_us = None
            for _, frame in _read_valid_frames(self._open_file_source()):
                time_us = frame.capture_time_us
                if not self._fps and previous_time_us is not None and time_us > previous_time_us:
                    interval_us = min(time_us - previous_time_us, _MAX_INTERVAL_US)
                previous_time_us = time_us
                yield frame, interval_us
            if previous_time_us is None:
                raise WaldoError("the source contains no frames")


@lru_cache(maxsize=1024)
def _log_once(message: str) -> None:
    _logger.warning(message)


def _read_valid_frames(source: FileSource) -> Iterator[tuple[str, Frame]]:
    """Skip corrupt images. If every image is corrupt, raise the last error."""
    frames, has_valid_frame, last_error = source.read_frames(), False, None
    while True:
        try:
            yield next(frames)
            has_valid_frame = True
        except BadFrameError as error:
            last_error = error
            _log_once(f"skipped {error}")
        except StopIteration:
            break
    if last_error and not has_valid_frame:
        raise last_error
