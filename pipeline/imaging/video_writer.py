"""Variable frame rate video output, which preserves capture times."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from fractions import Fraction
from functools import partial
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer
from PIL import Image, ImageOps

from pipeline.errors import BadFrameError, WaldoError
from pipeline.imaging.frame import Frame, Pixels
from pipeline.system.files import replace_atomically
from pipeline.system.parallel import OrderedPool

VIDEO_SUFFIXES = (".mp4", ".mkv", ".mov")
MAX_VIDEO_SIDE_PX = 1920
_TICKS_PER_S = 90_000
_PIXEL_FORMAT = "yuv420p"
# A constant quantizer needs no lookahead pass, which is a third of the encoding time.
_ENCODER_OPTIONS = {"preset": "ultrafast", "qp": "26", "x264-params": "chroma-qp-offset=2"}


class VideoWriter:
    """Writes H.264 at the first image's size. Each image lasts until the next one's timestamp."""

    def __init__(self, container: OutputContainer, thread_count: int) -> None:
        self.frame_count = 0
        """The number of frames encoded so far."""
        self._container = container
        self._stream = container.add_stream("libx264", options=_ENCODER_OPTIONS)
        self._codec = self._stream.codec_context
        self._codec.pix_fmt = _PIXEL_FORMAT
        self._stream.time_base = self._codec.time_base = Fraction(1, _TICKS_PER_S)
        self._codec.thread_type = "FRAME"  # Encoding overlaps the next frames' rendering.
        self._pool = OrderedPool[tuple[av.VideoFrame | None, float]](thread_count)
        self._start_time_s, self._last_tick = 0.0, -1

    def write_frame(self, render_pixels: Callable[[], Pixels], time_s: float) -> None:
        """Append the RGB image that `render_pixels` returns, later and on another thread.

        The frame is omitted if that raises BadFrameError.
        """
        for rendered in self._pool.submit_call(partial(_render_frame, render_pixels, time_s)):
            self._encode_frame(*rendered)

    def finish(self) -> None:
        """Encode the remaining frames, and flush the encoder."""
        for rendered in self._pool.drain_results():
            self._encode_frame(*rendered)
        if not self.frame_count:
            raise WaldoError("there are no frames to make a video of")
        self._container.mux(self._stream.encode())

    def close(self) -> None:
        """Stop the rendering threads."""
        self._pool.close()

    def _encode_frame(self, frame: av.VideoFrame | None, time_s: float) -> None:
        if frame is None:
            return
        codec = self._codec
        if not self.frame_count:
            codec.width, codec.height, self._start_time_s = frame.width, frame.height, time_s
        if (frame.width, frame.height) != (codec.width, codec.height):
            image = Image.fromarray(frame.to_ndarray(format="rgb24"))
            frame = _convert_pixels(np.asarray(ImageOps.pad(image, (codec.width, codec.height))))
        self._last_tick = max(
            round((time_s - self._start_time_s) * _TICKS_PER_S), self._last_tick + 1
        )
        frame.pts, frame.time_base = self._last_tick, Fraction(1, _TICKS_PER_S)
        self._container.mux(self._stream.encode(frame))
        self.frame_count += 1


def prepare_for_video(frame: Frame) -> Frame:
    """Use the shared colour decode. It skips interpolating chroma, which the video subsamples."""
    is_full_size = max(frame.width, frame.height) <= MAX_VIDEO_SIDE_PX
    return frame.with_shared_decode(True, color=True) if is_full_size else frame


def _render_frame(
    render_pixels: Callable[[], Pixels], time_s: float
) -> tuple[av.VideoFrame | None, float]:
    try:
        return _convert_pixels(render_pixels()), time_s
    except BadFrameError:
        return None, time_s  # A corrupt JPEG is recorded if nothing decoded it at the time.


def _convert_pixels(pixels: Pixels) -> av.VideoFrame:
    # Imported here, so that the other exports do not load numba.
    from pipeline.imaging.yuv import convert_rgb_to_yuv420

    return av.VideoFrame.from_numpy_buffer(convert_rgb_to_yuv420(pixels), _PIXEL_FORMAT)


@contextmanager
def open_video_writer(path: Path, thread_count: int = 1) -> Iterator[VideoWriter]:
    """Yield a writer. The file appears only if the `with` block completes."""
    if path.suffix.lower() not in VIDEO_SUFFIXES:
        raise WaldoError(f"{path}: a video's name must end in {', '.join(VIDEO_SUFFIXES)}")
    # Once it has freed a block this large, glibc raises its mmap threshold, so each image reuses
    # memory instead of page-faulting it in again.
    bytes(30_000_000)
    with (
        replace_atomically(path) as temporary_path,
        av.open(str(temporary_path), "w") as container,
        closing(VideoWriter(container, thread_count)) as writer,
    ):
        yield writer
        writer.finish()
