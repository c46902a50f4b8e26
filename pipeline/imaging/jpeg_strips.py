"""Cuts a horizontal strip out of a JPEG at its restart markers, without decoding it.

The entropy decoder is reset at each marker, so the data between two of them is self-contained.
"""

import math
import struct
from dataclasses import dataclass

import numpy as np

_BASELINE_FRAME, _RESTART_INTERVAL, _START_OF_SCAN = 0xC0, 0xDD, 0xDA
_FIRST_RESTART_MARKER = 0xD0
_END_OF_IMAGE = b"\xff\xd9"
_MAX_SEGMENT_COUNT = 32


@dataclass(frozen=True, slots=True)
class JpegStrip:
    """A valid JPEG with the rows from `top_px` to `bottom_px` of another."""

    jpeg: bytes
    top_px: int
    bottom_px: int


@dataclass(frozen=True, slots=True)
class _Layout:
    height_offset: int
    scan_offset: int
    height_px: int
    interval_count: int
    band_height_px: int
    """A band is the smallest number of rows that starts and ends at a restart marker."""
    intervals_per_band: int


def cut_jpeg_strip(jpeg: bytes, top_px: int, bottom_px: int) -> JpegStrip | None:
    """Return the smallest strip with these rows, or None if only the whole image has them."""
    try:
        layout = _read_layout(jpeg)
    except (struct.error, IndexError, ValueError, ZeroDivisionError):
        return None  # The decoder reports what is wrong with the header.
    if layout is None:
        return None
    first_band, end_band = top_px // layout.band_height_px, -(-bottom_px // layout.band_height_px)
    top_px = first_band * layout.band_height_px
    bottom_px = min(end_band * layout.band_height_px, layout.height_px)
    if not 0 < bottom_px - top_px < layout.height_px:
        return None
    scan = np.frombuffer(jpeg, np.uint8, offset=layout.scan_offset)
    offsets = np.flatnonzero(scan[:-1] == 0xFF)
    offsets = offsets[scan[offsets + 1] & 0xF8 == _FIRST_RESTART_MARKER]
    codes = (_FIRST_RESTART_MARKER + np.arange(layout.interval_count - 1) % 8).astype(np.uint8)
    # A truncated or corrupt frame is decoded whole, so that it is rejected as usual.
    if (
        not np.array_equal(scan[offsets + 1], codes)
        or jpeg.rfind(_END_OF_IMAGE) < layout.scan_offset
    ):
        return None
    first, end = first_band * layout.intervals_per_band, end_band * layout.intervals_per_band
    start_offset = offsets[first - 1] + 2 if first else 0
    data = scan[start_offset : offsets[end - 1] if end <= len(offsets) else None].copy()
    inner_offsets = offsets[first : end - 1] - start_offset
    data[inner_offsets + 1] = codes[: len(inner_offsets)]
    header = bytearray(jpeg[: layout.scan_offset])
    struct.pack_into(">H", header, layout.height_offset, bottom_px - top_px)
    trailer = _END_OF_IMAGE if end <= len(offsets) else b""
    return JpegStrip(b"".join((header, data.data, trailer)), top_px, bottom_px)


def _read_layout(jpeg: bytes) -> _Layout | None:
    """Return None unless the JPEG is baseline, with one scan and restart markers."""
    offset, segment_offsets = 2, {}
    for _ in range(_MAX_SEGMENT_COUNT):
        prefix, marker, length = struct.unpack_from(">BBH", jpeg, offset)
        if prefix != 0xFF:
            return None
        segment_offsets[marker], offset = offset + 4, offset + 2 + length
        if marker == _START_OF_SCAN:
            break
    if not {_BASELINE_FRAME, _RESTART_INTERVAL, _START_OF_SCAN} <= segment_offsets.keys():
        return None
    frame_offset = segment_offsets[_BASELINE_FRAME]
    height, width, component_count = struct.unpack_from(">HHB", jpeg, frame_offset + 1)
    (interval,) = struct.unpack_from(">H", jpeg, segment_offsets[_RESTART_INTERVAL])
    if not interval or jpeg[segment_offsets[_START_OF_SCAN]] != component_count:
        return None
    factors = jpeg[frame_offset + 7 : frame_offset + 6 + 3 * component_count : 3]
    factors = factors if component_count > 1 else b"\x11"
    # The size of a minimum coded unit (MCU), in which the interval is counted.
    unit_width = 8 * max(factor >> 4 for factor in factors)
    unit_height = 8 * max(factor & 15 for factor in factors)
    column_count, row_count = -(-width // unit_width), -(-height // unit_height)
    units_per_band = math.lcm(interval, column_count)
    return _Layout(
        height_offset=frame_offset + 1,
        scan_offset=offset,
        height_px=height,
        interval_count=-(-column_count * row_count // interval),
        band_height_px=units_per_band // column_count * unit_height,
        intervals_per_band=units_per_band // interval,
    )
