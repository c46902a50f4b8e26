"""Grab frames from a cscore source."""

import ctypes
from ctypes import POINTER, byref, c_char_p, c_double, c_int, c_size_t, c_uint64, c_void_p
from functools import cache

import cscore
import numpy as np

from pipeline.errors import BadFrameError
from pipeline.imaging.frame import Frame, check_image_size

_PixelFormat = cscore.VideoMode.PixelFormat
_NATIVE_FORMAT = _PixelFormat.kUnknown.value
"""Requests frames in the camera's own format, without conversion."""
_JPEG_FORMAT = _PixelFormat.kMJPEG.value
_BGR_FORMAT = _PixelFormat.kBGR.value
_GRAY_FORMAT = _PixelFormat.kGray.value
_BYTES_PER_PIXEL = {_GRAY_FORMAT: 1, _BGR_FORMAT: 3, _PixelFormat.kBGRA.value: 4}
"""The other uncompressed formats, such as YUYV, have 2."""
_MAX_PADDING_BYTES = 4096


class _WpiString(ctypes.Structure):
    _fields_ = (("text", c_char_p), ("length", c_size_t))


class _WpiRawFrame(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("data", "free_function", "free_argument")),
        *((name, c_size_t) for name in ("capacity", "size")),
        *((name, c_int) for name in ("pixel_format", "width", "height", "stride")),
        ("timestamp", c_uint64),
        ("timestamp_source", c_int),
    )


@cache
def _load_c_api() -> ctypes.CDLL | None:
    """Load cscore's C API, or return None on Windows, which does not export it.

    The Python binding returns only decoded frames.
    """
    library = ctypes.CDLL(cscore._cscore.__file__)
    if not hasattr(library, "CS_CreateRawSink"):
        return None
    grab_frame = library.CS_GrabRawSinkFrameTimeoutWithFrameTime
    grab_frame.argtypes = (c_int, POINTER(_WpiRawFrame), c_double, c_uint64, POINTER(c_int))
    grab_frame.restype = c_uint64
    return library


class RawSink:
    """Grabs the camera's JPEG bytes without decoding them."""

    def __init__(self, camera: cscore.VideoSource, library: ctypes.CDLL) -> None:
        self._library = library
        self._status = c_int()
        self._raw_frame = _WpiRawFrame()
        # With 0, cscore would skip a frame that arrives between two grabs, so a slow mode could be
        # missed for as long as its frames stay in phase with the timeouts.
        self._last_time_us = 1
        name = _WpiString(b"waldo", 5)
        self._handle = library.CS_CreateRawSink(byref(name), 0, byref(self._status))
        library.CS_SetSinkSource(self._handle, camera.getHandle(), byref(self._status))

    def grab_frame(self, timeout_s: float) -> Frame | None:
        """Return the newest frame since the last call, waiting up to `timeout_s` for one."""
        raw = self._raw_frame
        if not self._grab_raw_frame(_NATIVE_FORMAT, timeout_s, self._last_time_us):
            return None
        if raw.pixel_format == _JPEG_FORMAT:
            return Frame.from_jpeg(ctypes.string_at(raw.data, raw.size), self._last_time_us)
        # cscore ignores a failure to set the mode, and would read past the end of a short frame.
        expected_size = raw.width * raw.height * _BYTES_PER_PIXEL.get(raw.pixel_format, 2)
        if not 0 <= raw.size - expected_size <= _MAX_PADDING_BYTES:
            raise BadFrameError(f"it has {raw.size} bytes, but its mode needs {expected_size}")
        check_image_size(raw.width, raw.height)
        needs_conversion = raw.pixel_format not in (_BGR_FORMAT, _GRAY_FORMAT)
        # With another previous time, the grab returns the current frame again, without waiting.
        if needs_conversion and not self._grab_raw_frame(_BGR_FORMAT, 0.01, self._last_time_us - 1):
            return None
        data, time_us = ctypes.string_at(raw.data, raw.size), self._last_time_us
        channel_count = 3 if raw.pixel_format == _BGR_FORMAT else 1
        values = np.frombuffer(data, np.uint8, raw.height * raw.width * channel_count)
        pixels = values.reshape(raw.height, raw.width, channel_count)
        return Frame.from_pixels(np.array(pixels[..., ::-1].squeeze()), time_us)

    def close(self) -> None:
        """Release the sink and its buffer."""
        self._library.CS_ReleaseSink(self._handle, byref(self._status))
        self._library.WPI_FreeRawFrameData(byref(self._raw_frame))

    def _grab_raw_frame(self, pixel_format: int, timeout_s: float, previous_time_us: int) -> bool:
        raw = self._raw_frame
        # A grab overwrites these fields, and cscore would convert the next frame to match them.
        raw.pixel_format, raw.width, raw.height = pixel_format, 0, 0
        time_us = self._library.CS_GrabRawSinkFrameTimeoutWithFrameTime(
            self._handle, raw, timeout_s, previous_time_us, self._status
        )
        self._last_time_us = time_us or self._last_time_us
        return bool(time_us)


class DecodingSink:
    """Grabs decoded pixels through `cscore.CvSink`."""

    def __init__(self, camera: cscore.VideoSource) -> None:
        self._sink: cscore.CvSink | None = cscore.CvSink("waldo")
        self._sink.setSource(camera)
        self._buffer = np.zeros((1, 1, 3), np.uint8)

    def grab_frame(self, timeout_s: float) -> Frame | None:
        """Wait for the next frame."""
        assert self._sink is not None
        time_us, self._buffer = self._sink.grabFrame(self._buffer, timeout_s)
        # A failed grab returns time 0 and the previous buffer.
        return Frame.from_pixels(self._buffer[..., ::-1].copy(), time_us) if time_us else None

    def close(self) -> None:
        """Release the sink."""
        self._sink = None


def create_sink(camera: cscore.VideoSource) -> RawSink | DecodingSink:
    """Return a `RawSink` where cscore's C API is available, and otherwise a `DecodingSink`."""
    library = _load_c_api()
    return RawSink(camera, library) if library else DecodingSink(camera)
