"""Read-only V4L2 queries of a Linux camera.

Unlike cscore, they do not claim the device, so they work while it is streaming.
"""

import struct
import sys
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

# These constants, and the ioctls below, are named as in <linux/videodev2.h>.
_BUF_TYPE_VIDEO_CAPTURE = 1
_FRMSIZE_TYPE_DISCRETE = 1
_CTRL_FLAG_NEXT_CTRL = 0x8000_0000
_CTRL_TYPE_INTEGER, _CTRL_TYPE_BOOLEAN, _CTRL_TYPE_MENU = 1, 2, 3
_FORMAT_NAMES = {
    b"MJPG": "MJPEG",
    b"YUYV": "YUYV",
    b"UYVY": "UYVY",
    b"GREY": "Gray",
    b"BGR3": "BGR",
}


class DeviceMode(NamedTuple):
    """A video mode that a camera supports."""

    format_name: str
    width: int
    height: int
    fps: int


class DeviceControl(NamedTuple):
    """A control's current value, which is None if it cannot be read, and its range."""

    name: str
    value: int | None
    minimum: int
    maximum: int


class _Ioctl(NamedTuple):
    """An ioctl, with `struct` formats for its argument's leading inputs and for the whole."""

    request: int
    input_format: str
    output_format: str


_VIDIOC_QUERYCAP = _Ioctl(0x80685600, "", "16x32s56x")
_VIDIOC_ENUM_FMT = _Ioctl(0xC0405602, "2I", "44x4s16x")
_VIDIOC_ENUM_FRAMESIZES = _Ioctl(0xC02C564A, "I4s", "8x3I24x")
_VIDIOC_ENUM_FRAMEINTERVALS = _Ioctl(0xC034564B, "I4s2I", "20x2I24x")
_VIDIOC_QUERYCTRL = _Ioctl(0xC0445624, "I", "2I32s2i20x")
_VIDIOC_G_CTRL = _Ioctl(0xC008561B, "I", "4xi")


def query_name(device_path: Path) -> str | None:
    """Return the camera's product name, or None if the query fails."""
    fields = _call_ioctl(device_path, _VIDIOC_QUERYCAP)
    return _decode_c_string(fields[0]) if fields else None


def query_modes(device_path: Path) -> Iterator[DeviceMode]:
    """Yield each mode with a discrete frame size and a supported pixel format."""
    for (fourcc,) in _enumerate_ioctl(device_path, _VIDIOC_ENUM_FMT, _BUF_TYPE_VIDEO_CAPTURE):
        if fourcc not in _FORMAT_NAMES:
            continue
        sizes = _enumerate_ioctl(device_path, _VIDIOC_ENUM_FRAMESIZES, fourcc)
        for size_type, width, height in sizes:
            intervals_s = _enumerate_ioctl(
                device_path, _VIDIOC_ENUM_FRAMEINTERVALS, fourcc, width, height
            )
            for numerator, denominator in intervals_s:
                if size_type == _FRMSIZE_TYPE_DISCRETE and numerator:
                    fps = round(denominator / numerator)
                    yield DeviceMode(_FORMAT_NAMES[fourcc], width, height, fps)


def query_controls(device_path: Path) -> Iterator[DeviceControl]:
    """Yield each integer, boolean and menu control."""
    control_id = 0
    while fields := _call_ioctl(device_path, _VIDIOC_QUERYCTRL, control_id | _CTRL_FLAG_NEXT_CTRL):
        control_id, control_type, name, minimum, maximum = fields
        if control_type in (_CTRL_TYPE_INTEGER, _CTRL_TYPE_BOOLEAN, _CTRL_TYPE_MENU):
            value = query_control_value(device_path, control_id)
            yield DeviceControl(_decode_c_string(name), value, minimum, maximum)


def query_control_value(device_path: Path, control_id: int) -> int | None:
    """Return a control's value from the driver, or None if the query fails."""
    fields = _call_ioctl(device_path, _VIDIOC_G_CTRL, control_id)
    return int(fields[0]) if fields else None


def _enumerate_ioctl(
    device_path: Path, ioctl: _Ioctl, *inputs: int | bytes
) -> Iterator[tuple[Any, ...]]:
    """Call an ioctl whose first input is an index with 0, 1, 2, ... until it fails."""
    for index in count():
        if (fields := _call_ioctl(device_path, ioctl, index, *inputs)) is None:
            return
        yield fields


def _call_ioctl(device_path: Path, ioctl: _Ioctl, *inputs: int | bytes) -> tuple[Any, ...] | None:
    """Return the output fields, or None if the call fails or the system is not Linux."""
    if sys.platform != "linux":
        return None
    import fcntl

    size_bytes = struct.calcsize(ioctl.output_format)
    argument = struct.pack(ioctl.input_format, *inputs).ljust(size_bytes, b"\0")
    try:
        with device_path.open("rb", buffering=0) as file:
            return struct.unpack(ioctl.output_format, fcntl.ioctl(file, ioctl.request, argument))
    except OSError:  # EINVAL also marks the end of an enumeration.
        return None


def _decode_c_string(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="replace")
