"""Preprocessing of a frame into a detector's input, and merging of its feature maps."""

import math
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import simplejpeg
from numpy.typing import NDArray

from pipeline.convolution.colors import compute_hue_similarity
from pipeline.convolution.prefilter import apply_prefilter
from pipeline.imaging.frame import Frame, ImageRegion, Pixels
from pipeline.settings.input import InputSettings, parse_color
from pipeline.system.jit import as_readonly_contiguous

Polarity = Literal["auto", "bright", "dark", "both"]

LONG_SIDE_PX = 360
"""`reduce = "auto"` then gives a long side of 255 to 509: 320 from 640 or 1280, 480 from 1920."""


def preprocess_frame(
    frame: Frame, settings: InputSettings, *, long_side_px: int = LONG_SIDE_PX, color: bool = False
) -> ImageRegion:
    """Decode, downsample, crop and prefilter `frame`.

    Args:
        long_side_px: `reduce = "auto"` downsamples by the power of two that brings the frame's
            long side nearest to this.
        color: Return RGB pixels instead of the single channel `settings.channel`.
    """
    uses_hue = not color and settings.channel != "gray"
    reduction = choose_reduction(frame, settings, long_side_px)
    decoded = frame.decode(color=color or uses_hue, reduction=reduction, crop=settings.crop)
    region = crop_region(decoded, settings.crop)
    pixels = region.pixels
    if uses_hue:
        rgb = as_readonly_contiguous(pixels, np.uint8)
        pixels = compute_hue_similarity(rgb, *parse_color(settings.channel))
    return ImageRegion(filter_pixels(pixels, settings), region.scale, region.left_px, region.top_px)


def choose_reduction(
    frame: Frame, settings: InputSettings, long_side_px: int = LONG_SIDE_PX
) -> int:
    """Return the downsampling factor that `settings.reduce` stands for."""
    if settings.reduce != "auto":
        return settings.reduce
    return 1 << max(0, round(math.log2(max(frame.width, frame.height) / long_side_px)))


def filter_pixels(pixels: Pixels, settings: InputSettings) -> Pixels:
    """Apply `settings.prefilter`, and return a contiguous read-only array."""
    if settings.prefilter != "none":
        pixels = apply_prefilter(pixels, settings.prefilter)
    return as_readonly_contiguous(pixels, np.uint8)


def is_single_channel(frame: Frame) -> bool:
    """Return whether the frame's format has no colour, without decoding it."""
    if isinstance(frame.data, bytes):
        return bool(simplejpeg.decode_jpeg_header(frame.data, strict=False)[2] == "Gray")
    return frame.data.ndim == 2


def includes_dark_targets(polarity: Polarity, settings: InputSettings) -> bool:
    """In a hue channel, dark means unlike the target colour, so "auto" excludes dark targets."""
    return settings.channel == "gray" if polarity == "auto" else polarity != "bright"


def merge_feature_maps(
    feature_maps: Iterable[NDArray[Any]], shape: tuple[int, ...]
) -> NDArray[np.float32]:
    """Resize each map to `shape` (nearest neighbour), and return their maximum, at least 0."""
    merged = np.zeros(shape, np.float32)
    for feature_map in feature_maps:
        rows, columns = (
            np.arange(new_size) * old_size // new_size
            for new_size, old_size in zip(shape, feature_map.shape, strict=True)
        )
        np.maximum(merged, feature_map[np.ix_(rows, columns)], out=merged)
    return merged


def crop_region(region: ImageRegion, crop: tuple[float, ...]) -> ImageRegion:
    """`crop` is (left, top, right, bottom), as fractions of the image's size."""
    if crop == (0, 0, 1, 1):
        return region
    height, width = region.pixels.shape[:2]
    left_fraction, top_fraction, right_fraction, bottom_fraction = crop
    left, top = int(left_fraction * width), int(top_fraction * height)
    right, bottom = math.ceil(right_fraction * width), math.ceil(bottom_fraction * height)
    pixels = np.ascontiguousarray(region.pixels[top:bottom, left:right])
    scale = region.scale
    return ImageRegion(pixels, scale, region.left_px + left * scale, region.top_px + top * scale)
