"""A camera frame, decoded on demand at the resolution that each use needs."""

from dataclasses import dataclass, field
from functools import lru_cache, partial

import numpy as np
import simplejpeg
from numpy.typing import NDArray

from pipeline.errors import BadFrameError
from pipeline.imaging.jpeg_strips import cut_jpeg_strip
from pipeline.imaging.shared_decode import SharedDecode
from pipeline.targets import BOX_COLUMNS, CENTER_COLUMNS, COLUMN_COUNT, CORNER_COLUMNS, Targets

Pixels = NDArray[np.uint8]
"""Gray with shape (height, width), or RGB with shape (height, width, 3)."""

MAX_PIXELS = 64_000_000
_WHOLE_FRAME = (0, 0, 1, 1)
_START_OF_SCAN = b"\xff\xda"
_END_OF_IMAGE = b"\xff\xd9"


@dataclass(frozen=True, slots=True)
class ImageRegion:
    """A possibly downsampled part of a frame, with its position in the full, upright frame."""

    pixels: Pixels
    scale: float = 1.0
    """The side of one of these pixels, in pixels of the full frame."""
    left_px: float = 0.0
    top_px: float = 0.0

    def map_targets_to_frame(self, targets: Targets) -> Targets:
        """Convert targets in place from this region's coordinates to the full frame's."""
        if len(targets) and (self.scale, self.left_px, self.top_px) != (1, 0, 0):
            factors, shifts = _compute_column_transform(self.scale, self.left_px, self.top_px)
            targets *= factors
            targets += shifts
        return targets


@lru_cache(maxsize=64)
def _compute_column_transform(
    scale: float, left_px: float, top_px: float
) -> tuple[Targets, Targets]:
    factors, shifts = np.ones(COLUMN_COUNT), np.zeros(COLUMN_COUNT)
    shift = (left_px + (scale - 1) / 2, top_px + (scale - 1) / 2)
    factors[BOX_COLUMNS] = factors[CORNER_COLUMNS] = scale
    shifts[CENTER_COLUMNS], shifts[CORNER_COLUMNS] = shift, shift * 4
    return factors, shifts


@dataclass(frozen=True, slots=True)
class Frame:
    """One image, as the JPEG bytes that a camera sent or as pixels."""

    data: bytes | Pixels
    sensor_width: int
    sensor_height: int
    capture_time_us: int = 0
    quarter_turns: int = 0
    """The number of 90-degree clockwise rotations that make `data` upright, from 0 to 3."""
    shared_decode: SharedDecode | None = field(default=None, compare=False, repr=False)
    """Set on a camera with concurrent pipelines. A JPEG's gray images then all derive from one
    full-resolution decode, so they do not depend on which pipeline requested its image first."""
    shares_color_decode: bool = False
    """With a `shared_decode`, gray and colour images all derive from one full colour decode."""

    @classmethod
    def from_jpeg(cls, jpeg: bytes, capture_time_us: int = 0) -> "Frame":
        """Wrap JPEG bytes, reading only their header."""
        try:
            height, width, _, _ = simplejpeg.decode_jpeg_header(jpeg, strict=False)
        except (ValueError, KeyError) as error:
            raise BadFrameError(f"not a readable JPEG ({error})") from error
        check_image_size(width, height)
        return cls(jpeg, width, height, capture_time_us)

    @classmethod
    def from_pixels(cls, pixels: Pixels, capture_time_us: int = 0) -> "Frame":
        """Wrap a gray or RGB array, which must not change afterwards."""
        return cls(pixels, pixels.shape[1], pixels.shape[0], capture_time_us)

    @property
    def width(self) -> int:
        """The width of the upright frame."""
        return self.sensor_height if self.quarter_turns % 2 else self.sensor_width

    @property
    def height(self) -> int:
        """The height of the upright frame."""
        return self.sensor_width if self.quarter_turns % 2 else self.sensor_height

    def with_rotation(self, quarter_turns: int) -> "Frame":
        """Return a frame that shares this data, with another value of `quarter_turns`."""
        size = self.sensor_width, self.sensor_height
        sharing = self.shared_decode, self.shares_color_decode
        return Frame(self.data, *size, self.capture_time_us, quarter_turns, *sharing)

    def with_shared_decode(self, enabled: bool, *, color: bool = False) -> "Frame":
        """Return a frame with this data, that has a `shared_decode` only if `enabled`."""
        if (enabled, color) == (self.shared_decode is not None, self.shares_color_decode):
            return self
        shared_decode = (self.shared_decode or SharedDecode()) if enabled else None
        size = self.sensor_width, self.sensor_height
        return Frame(
            self.data, *size, self.capture_time_us, self.quarter_turns, shared_decode, color
        )

    def decode(
        self, *, color: bool, reduction: int = 1, crop: tuple[float, ...] = _WHOLE_FRAME
    ) -> ImageRegion:
        """Return contiguous upright pixels, each the mean of a block of side `reduction`.

        Args:
            crop: The left, top, right and bottom of the part that is needed, as fractions. The
                whole frame is returned, but pixels outside that part may be left black.
        """
        reduction = min(reduction, self.sensor_width, self.sensor_height)
        if isinstance(self.data, bytes) and self.shared_decode and self.shares_color_decode:
            size = self.sensor_width, self.sensor_height
            decode_rgb = partial(_decode_jpeg, self.data, True, *size, fastupsample=True)
            pixels = _downsample(self.shared_decode.get_image("rgb", decode_rgb), color, reduction)
        elif isinstance(self.data, bytes):
            # libjpeg downsamples by 2, 4 or 8 while decoding, which is faster than a full decode.
            jpeg_reduction = min(reduction & -reduction, 8)
            if self.shared_decode and not color:
                jpeg_reduction, crop = 1, _WHOLE_FRAME
            options = color, jpeg_reduction, self._get_sensor_rows(crop, reduction)
            decode_image = partial(self._decode_rows, self.data, *options)
            shared = self.shared_decode
            pixels = shared.get_image(options, decode_image) if shared else decode_image()
            pixels = _downsample(pixels, color, reduction // jpeg_reduction)
        else:
            pixels = _downsample(self.data, color, reduction)
        rows, remainder_rows = divmod(self.sensor_height, reduction)
        columns, remainder_columns = divmod(self.sensor_width, reduction)
        pixels = pixels[:rows, :columns]
        if self.quarter_turns:
            pixels = np.rot90(pixels, -self.quarter_turns)
        # After rotation, the partial blocks dropped at the right and bottom may be at left or top.
        margins = (0, remainder_rows, remainder_columns, 0)
        left, top = margins[self.quarter_turns], margins[self.quarter_turns - 1]
        return ImageRegion(np.ascontiguousarray(pixels), reduction, left, top)

    def _get_sensor_rows(self, crop: tuple[float, ...], reduction: int) -> tuple[int, int] | None:
        """Return the range of sensor rows on which `crop` depends, or None for the whole frame."""
        if crop == _WHOLE_FRAME:
            return None
        left, top, right, bottom = crop
        ranges = (top, bottom), (1 - right, 1 - left), (1 - bottom, 1 - top), (left, right)
        start, end = (int(fraction * self.sensor_height) for fraction in ranges[self.quarter_turns])
        margin_px = 4 * reduction  # For rounding, and for libjpeg's interpolation of chroma.
        return max(0, start - margin_px), end + margin_px

    def _decode_rows(
        self, jpeg: bytes, color: bool, reduction: int, rows: tuple[int, int] | None
    ) -> Pixels:
        width, height = -(-self.sensor_width // reduction), -(-self.sensor_height // reduction)
        # simplejpeg selects the scale from the size, which is ambiguous for a narrow strip.
        strip = cut_jpeg_strip(jpeg, *rows) if rows and self.sensor_width >= 64 else None
        if strip is None:
            return _decode_jpeg(jpeg, color, width, height)
        top, bottom = strip.top_px // reduction, -(-strip.bottom_px // reduction)
        pixels = np.zeros((height, width, 3) if color else (height, width), np.uint8)
        pixels[top:bottom] = _decode_jpeg(strip.jpeg, color, width, bottom - top)
        return pixels


def _decode_jpeg(jpeg: bytes, color: bool, width: int, height: int, **options: object) -> Pixels:
    options |= {"colorspace": "RGB" if color else "GRAY", "min_width": width, "min_height": height}
    try:
        try:
            pixels: Pixels = simplejpeg.decode_jpeg(jpeg, **options)
        except ValueError as error:
            # Healthy webcams pad before a marker. Lenient decoding would also accept a
            # truncated frame, so use it only for that error, and only with an end marker.
            is_complete = jpeg.rfind(_END_OF_IMAGE) > jpeg.rfind(_START_OF_SCAN)
            if "extraneous bytes" not in str(error) or not is_complete:
                raise
            pixels = simplejpeg.decode_jpeg(jpeg, strict=False, **options)
    except ValueError as error:
        raise BadFrameError(f"damaged JPEG ({error})") from error
    return pixels if color else pixels[:, :, 0]


def check_image_size(width: int, height: int) -> None:
    """Raise `BadFrameError` if an image is too large to decode."""
    if width * height > MAX_PIXELS:
        limit = MAX_PIXELS // 1_000_000
        raise BadFrameError(f"{width}x{height} is above the limit of {limit} megapixels")


def _downsample(pixels: Pixels, color: bool, reduction: int) -> Pixels:
    if reduction == 1 and color == (pixels.ndim == 3):
        return pixels
    # Imported here, so that reading settings or recordings does not load numba.
    from pipeline.imaging.downsample import downsample_pixels

    return downsample_pixels(pixels, reduction, color=color)
