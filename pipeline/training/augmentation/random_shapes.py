"""Random shaded shapes in a game piece's colour, which each mosaic gets as negative examples.

Few label sets show other compact objects of that colour, so a network would take a can, a bumper
or a bright square for the piece. No shape is ever repeated, so only the piece's own form tells the
two apart. A shape that happens to have that form is too rare to outweigh the labels.

A `crop` is (side, side, channels) float32, with values from 0 to 255.
"""

import math

import numpy as np

from pipeline.models.layers import Float32Array
from pipeline.system.jit import compiled
from pipeline.training.augmentation.random_values import (
    sample_bernoulli,
    sample_integer,
    sample_label,
    sample_log_uniform,
    sample_uniform,
)
from pipeline.training.augmentation.transforms import jitter_color
from pipeline.training.data.image_cache import ImageCache
from pipeline.training.data.labels import Boxes
from pipeline.training.engine.loss import IGNORED_CLASS

_MAX_SHAPES, _MAX_PARTS, _MAX_PLACEMENT_ATTEMPTS = 3, 4, 4
_MIN_SIZE_PX, _MAX_SIZE_PX = 12.0, 100.0
_COLOR_SAMPLE_COUNT = 5
_SIDE_COUNTS = (3, 4, 4, 4, 5, 6)


@compiled()
def paint_random_shapes(cache: ImageCache, boxes: Boxes, crop: Float32Array) -> None:
    """Paint shapes between `boxes`, the crop's labels in pixels."""
    for _ in range(sample_integer(0, _MAX_SHAPES)):
        size_px = sample_log_uniform(_MIN_SIZE_PX, _MAX_SIZE_PX)
        for _ in range(_MAX_PLACEMENT_ATTEMPTS):
            x, y = sample_uniform(0, len(crop)), sample_uniform(0, len(crop))
            if not _overlaps_label(boxes, x, y, size_px):
                _paint_shape(crop, x, y, size_px, _sample_piece_color(cache))
                break


@compiled()
def _overlaps_label(boxes: Boxes, x: float, y: float, size_px: float) -> bool:
    for class_id, box_x, box_y, width, height in boxes:
        gap_px = max(abs(box_x - x) - width / 2, abs(box_y - y) - height / 2)
        if class_id != IGNORED_CLASS and gap_px < size_px / 2:
            return True
    return False


@compiled()
def _sample_piece_color(cache: ImageCache) -> Float32Array:
    """Return (channels,): the brightest and most saturated of some pixels in a labelled box.

    Half of the colours get a neighbouring hue, so that the network also learns the hue's limits.
    """
    image_index, x, y, box_width, box_height = sample_label(cache)
    level_offset, width, height = cache.levels[image_index, 1]
    color, max_rank = np.zeros(cache.channel_count, np.float32), -1.0
    for _ in range(_COLOR_SAMPLE_COUNT):
        column = min(max(int((x + box_width * sample_uniform(-0.35, 0.35)) * width), 0), width - 1)
        row = min(max(int((y + box_height * sample_uniform(-0.35, 0.35)) * height), 0), height - 1)
        offset = level_offset + (row * width + column) * cache.channel_count
        pixel = cache.pixels[offset : offset + cache.channel_count].astype(np.float32)
        rank = float(4 * (pixel.max() - pixel.min()) + pixel.max())
        if rank > max_rank:
            color, max_rank = pixel, rank
    if len(color) == 3 and sample_bernoulli(0.5):
        hue, gain, original = (
            sample_uniform(-0.35, 0.35),
            sample_log_uniform(0.6, 1.1),
            color.copy(),
        )
        for channel in range(3):
            shift = hue * (original[channel - 1] - original[channel - 2])
            color[channel] = gain * (original[channel] + shift)
    jitter_color(color)
    return color


@compiled()
def _paint_shape(
    crop: Float32Array, x: float, y: float, size_px: float, color: Float32Array
) -> None:
    """Paint overlapping parts. Some of those in front are gray, and occlude the others."""
    blur_px, part_count = sample_log_uniform(0.8, 3), sample_integer(1, _MAX_PARTS)
    spread_px, part_color = size_px / 4 * (part_count > 1), np.empty_like(color)
    for part_index in range(part_count):
        is_gray = part_index > 0 and sample_bernoulli(0.3)
        gray_level, gain = sample_log_uniform(10, 240), sample_log_uniform(0.75, 1.15)
        for channel in range(len(color)):
            part_color[channel] = gray_level if is_gray else gain * color[channel]
        radius_px = size_px / 2 * (sample_uniform(0.45, 0.9) if part_count > 1 else 1.0)
        part_x = x + sample_uniform(-spread_px, spread_px)
        part_y = y + sample_uniform(-spread_px, spread_px)
        _paint_part(crop, part_x, part_y, radius_px, part_color, blur_px)


@compiled()
def _sample_sides(major_px: float, minor_px: float, angle: float) -> Float32Array:
    """Return a convex polygon around the origin, with about the given radii and rotation.

    Returns:
        (side_count, 4): each side's unit normal x and y, its distance from the origin in pixels,
        and the relative brightness of the facet behind it.
    """
    side_count = _SIDE_COUNTS[sample_integer(0, len(_SIDE_COUNTS) - 1)]
    irregularity = sample_uniform(0, 0.4)
    facet_contrast = sample_uniform(0, 0.25) * sample_bernoulli(0.5)
    sides = np.empty((side_count, 4), np.float32)
    for index, side in enumerate(sides):
        direction = math.tau * (index + 0.6 * sample_uniform(-1, 1) * irregularity) / side_count
        normal_x, normal_y = math.cos(direction) / major_px, math.sin(direction) / minor_px
        direction = angle + math.atan2(normal_y, normal_x)
        apothem = (math.cos(math.pi / side_count) + 0.1) / math.hypot(normal_x, normal_y)
        side[0], side[1] = math.cos(direction), math.sin(direction)
        side[2] = apothem * (1 + sample_uniform(-1, 1) * irregularity)
        side[3] = 1 + sample_uniform(-1, 1) * facet_contrast
    return sides


@compiled(finite=True)
def _paint_part(
    crop: Float32Array, x: float, y: float, radius_px: float, color: Float32Array, blur_px: float
) -> None:
    """Paint the intersection of a polygon and an ellipse, or its outline, by signed distance."""
    minor_px = max(radius_px / sample_log_uniform(1, 8 if sample_bernoulli(0.35) else 2), 1.0)
    angle = sample_uniform(0, math.tau)
    if sample_bernoulli(0.3):  # Most real objects are upright.
        angle = math.pi / 2 * sample_integer(0, 3) + sample_uniform(-0.15, 0.15)
    sides = _sample_sides(radius_px, minor_px, angle)
    if sample_bernoulli(0.12):
        sides = sides[:0]
    has_round_corners = len(sides) == 0 or sample_bernoulli(0.5)
    ellipse_scale = sample_uniform(0.9, 1.1) if has_round_corners else 1.2
    is_outline = sample_bernoulli(0.25)
    stroke_width = max(minor_px * sample_uniform(0.16, 0.6), 1.4) if is_outline else 1e3
    slope_x = np.float32(sample_uniform(-0.25, 0.25) / radius_px)
    slope_y = np.float32(sample_uniform(-0.25, 0.25) / radius_px)
    rim_darkness = np.float32(sample_uniform(0, 0.5))
    rim_px = np.float32(max(min(minor_px, stroke_width) * sample_uniform(0.2, 0.8), 0.5))
    stroke_px = np.float32(stroke_width)
    cos, sin = np.float32(math.cos(angle)), np.float32(math.sin(angle))
    squeeze, ellipse_px = np.float32(minor_px / radius_px), np.float32(minor_px * ellipse_scale)
    extent_x = math.hypot(radius_px * cos, minor_px * sin) * ellipse_scale + blur_px
    extent_y = math.hypot(radius_px * sin, minor_px * cos) * ellipse_scale + blur_px
    one, sharpness = np.float32(1), np.float32(1 / blur_px)
    for row in range(max(int(y - extent_y), 0), min(int(y + extent_y) + 2, len(crop))):
        for column in range(max(int(x - extent_x), 0), min(int(x + extent_x) + 2, len(crop))):
            dx, dy = np.float32(column - x), np.float32(row - y)
            along, across = (cos * dx + sin * dy) * squeeze, cos * dy - sin * dx
            distance_px, shade = np.sqrt(along * along + across * across) - ellipse_px, one
            for index in range(len(sides)):
                side_distance_px = sides[index, 0] * dx + sides[index, 1] * dy - sides[index, 2]
                if side_distance_px > distance_px:
                    distance_px, shade = side_distance_px, sides[index, 3]
            distance_px = max(distance_px, -distance_px - stroke_px)
            opacity = min(np.float32(0.5) - distance_px * sharpness, one)
            if opacity <= 0:
                continue
            rim = min(max(one + distance_px / rim_px, np.float32(0)), one)
            shade *= (one + slope_x * dx + slope_y * dy) * (one - rim_darkness * rim * rim)
            for channel in range(len(color)):
                value = min(color[channel] * shade, np.float32(255))
                crop[row, column, channel] += opacity * (value - crop[row, column, channel])
