"""The per-pixel operations of a mosaic: affine warping, colour jitter and camera artifacts.

A `crop` is (side, side, channels) float32, with values from 0 to 255.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.models.layers import PIXEL_MEAN, PIXEL_STD, Float32Array
from pipeline.system.jit import compiled
from pipeline.training.augmentation.random_values import (
    sample_bernoulli,
    sample_log_uniform,
    sample_uniform,
)
from pipeline.training.data.image_cache import PYRAMID_LEVEL_COUNT, ImageCache

UNFILLED = 255
"""The value in a patch map for a pixel that no patch covers yet."""

_FRACTION_BITS = 16


class Patch(NamedTuple):
    """A region of a cached image, and its placement in the crop."""

    image_index: int
    transform: tuple[float, float, float, float, float, float]
    """The row-major 2x3 affine matrix from fractions of the image to pixels of the crop."""
    window: tuple[float, float, float, float]
    """The source region: left, top, right and bottom, in fractions of the image."""
    is_elliptical: bool
    """Whether the source region is the ellipse inscribed in `window`."""
    scale: float
    """Crop pixels per pixel of the image's largest pyramid level."""


@compiled()
def warp_patch(
    cache: ImageCache,
    patch: Patch,
    patch_index: int,
    patch_map: NDArray[np.uint8],
    crop: Float32Array,
) -> int:
    """Warp `patch` into the unfilled pixels of `crop`, with random colour jitter.

    Args:
        patch_map: (side, side). Each pixel that is filled changes from UNFILLED to `patch_index`.

    Returns:
        The number of pixels filled.
    """
    # A random mipmap bias varies the sharpness: a coarse level blurs, and a fine one aliases.
    mipmap_bias = sample_uniform(1, 2) if sample_bernoulli(0.15) else sample_uniform(0, 0.8)
    level = min(max(int(-math.log2(patch.scale) + mipmap_bias), 0), PYRAMID_LEVEL_COUNT - 1)
    level_offset, width, height = cache.levels[patch.image_index, level]
    xx, xy, x0, yx, yy, y0 = patch.transform
    determinant = xx * yy - xy * yx
    du, dv = yy / determinant, -yx / determinant
    left, top, right, bottom = patch.window
    # At full strength for every patch, orange would span red to yellow, and hue would mean little.
    strength = sample_uniform(0, 1)
    tones, matrix = _sample_tone_curve(strength), _sample_color_matrix(strength)
    channel_count, side_px, filled_count = cache.channel_count, len(patch_map), 0
    pixels, row_stride = cache.pixels[level_offset:], width * channel_count
    unit = 1 << _FRACTION_BITS
    for row in range(side_px):
        # (u, v) is the source of the row's first pixel, in fractions of the image.
        u = (xy * (y0 - row) - yy * x0) / determinant
        v = (yx * x0 + xx * (row - y0)) / determinant
        start, end = _clip_scanline(u, du, max(left, 0.0), min(right, 1.0), 0, side_px)
        start, end = _clip_scanline(v, dv, max(top, 0.0), min(bottom, 1.0), start, end)
        if patch.is_elliptical and start < end:
            start, end = _clip_scanline_to_ellipse(u, v, du, dv, patch.window, start, end)
        x, step_x = int((u * width - 0.5) * unit), int(du * width * unit)
        y, step_y = int((v * height - 0.5) * unit), int(dv * height * unit)
        map_row, line = patch_map[row], crop[row].reshape(-1)
        for column in range(start, end):
            if map_row[np.uint64(column)] != UNFILLED:
                continue
            map_row[np.uint64(column)] = patch_index
            filled_count += 1
            source_x = min(max(x + column * step_x, 0), (width - 1) * unit - 1)
            source_y = min(max(y + column * step_y, 0), (height - 1) * unit - 1)
            offset = (source_y >> _FRACTION_BITS) * row_stride
            offset += (source_x >> _FRACTION_BITS) * channel_count
            weight_x, weight_y = (source_x >> 8) & 255, (source_y >> 8) & 255
            color = _interpolate_bilinear(
                pixels, offset, channel_count, row_stride, weight_x, weight_y
            )
            red = tones[(color >> 8) & 255]
            if channel_count == 1:
                line[np.uint64(column)] = red
                continue
            green, blue = tones[(color >> 40) & 255], tones[(color >> 24) & 255]
            line[np.uint64(3 * column)] = matrix[0] * red + matrix[1] * green + matrix[2] * blue
            line[np.uint64(3 * column + 1)] = matrix[3] * red + matrix[4] * green + matrix[5] * blue
            line[np.uint64(3 * column + 2)] = matrix[6] * red + matrix[7] * green + matrix[8] * blue
    return filled_count


@compiled()
def _clip_scanline(
    value: float, step: float, low: float, high: float, start: int, end: int
) -> tuple[int, int]:
    """Narrow [start, end) to the columns where `value + column * step` is within [low, high]."""
    if abs(step) < 1e-12:
        return start, end if low <= value <= high else start
    low_column, high_column = (low - value) / step, (high - value) / step
    return (
        max(start, math.ceil(min(low_column, high_column))),
        min(end, math.ceil(max(low_column, high_column))),
    )


@compiled()
def _clip_scanline_to_ellipse(
    u: float,
    v: float,
    du: float,
    dv: float,
    window: tuple[float, float, float, float],
    start: int,
    end: int,
) -> tuple[int, int]:
    """Narrow [start, end) to the columns whose source is in the ellipse inscribed in `window`."""
    left, top, right, bottom = window
    x, step_x = (2 * u - left - right) / (right - left), 2 * du / (right - left)
    y, step_y = (2 * v - top - bottom) / (bottom - top), 2 * dv / (bottom - top)
    squared_step = step_x**2 + step_y**2
    middle = -(x * step_x + y * step_y) / squared_step
    discriminant = middle**2 - (x**2 + y**2 - 1) / squared_step
    if not discriminant > 0:
        return start, start
    half_length = math.sqrt(discriminant)
    return max(start, math.ceil(middle - half_length)), min(end, math.ceil(middle + half_length))


@compiled()
def _interpolate_bilinear(
    pixels: NDArray[np.uint8],
    offset: int,
    pixel_stride: int,
    row_stride: int,
    weight_x: int,
    weight_y: int,
) -> int:
    """Interpolate three channels in one integer (SWAR), with weights in 256ths.

    Returns:
        Red, blue and green in the 16-bit lanes of `_load_packed_pixel`, as 8.8 fixed point.
    """
    weight_xy = (weight_x * weight_y + 128) >> 8
    return (
        _load_packed_pixel(pixels, offset) * (256 - weight_x - weight_y + weight_xy)
        + _load_packed_pixel(pixels, offset + pixel_stride) * (weight_x - weight_xy)
        + _load_packed_pixel(pixels, offset + row_stride) * (weight_y - weight_xy)
        + _load_packed_pixel(pixels, offset + row_stride + pixel_stride) * weight_xy
        + 0x80_0080_0080  # Rounds each lane to nearest.
    )


@compiled()
def _load_packed_pixel(pixels: NDArray[np.uint8], offset: int) -> int:
    """Return red, blue and green at bits 0, 16 and 32. The four byte loads compile to one."""
    word = 0
    for byte in range(4):
        word |= pixels[np.uint64(offset + byte)] << 8 * byte  # Unsigned: no wraparound check.
    return word & 0xFF00FF | (word & 0xFF00) << 24


@compiled()
def jitter_color(color: Float32Array) -> None:
    """Change one (channels,) colour in place, with a patch's random jitter at full strength."""
    tones, matrix = _sample_tone_curve(1.0), _sample_color_matrix(1.0)
    for channel in range(len(color)):
        color[channel] = tones[min(max(int(color[channel]), 0), 255)]
    if len(color) == 3:
        red, green, blue = color
        for row in range(3):
            weights = matrix[3 * row :]
            color[row] = weights[0] * red + weights[1] * green + weights[2] * blue


@compiled()
def _sample_tone_curve(strength: float) -> Float32Array:
    """Return a (256,) lookup table with random gain, gamma and black level.

    `strength`, from 0 to 1, interpolates between the identity and that table.
    """
    gain, gamma = sample_log_uniform(0.55, 1.6), sample_log_uniform(0.7, 1.4)
    black_level = sample_uniform(-0.05, 0.12)
    tones = np.empty(256, np.float32)
    for value in range(256):
        tone = black_level + (1 - black_level) * gain * (value / 255) ** gamma
        tones[value] = strength * 255 * min(max(tone, 0.0), 1.0) + (1 - strength) * value
    return tones


@compiled()
def _sample_color_matrix(strength: float) -> Float32Array:
    """Return a flat 3x3 RGB matrix with random saturation, white balance and a small hue shift.

    `strength`, from 0 to 1, interpolates between the identity and that matrix.
    """
    saturation, hue = sample_log_uniform(0.6, 1.35), sample_uniform(-0.08, 0.08)
    matrix = np.empty(9, np.float32)
    for row in range(3):
        channel_gain = sample_log_uniform(0.88, 1.14)
        for column in range(3):
            chroma = (saturation, hue, -hue)[(column - row) % 3]
            weight = channel_gain * ((1 - saturation) / 3 + chroma)
            matrix[3 * row + column] = strength * weight + (1 - strength) * (row == column)
    return matrix


@compiled()
def degrade_crop(crop: Float32Array, noise: Float32Array, output: Float32Array) -> None:
    """Apply motion blur or sharpening, uneven illumination and sensor noise, then normalize.

    Args:
        noise: Standard normal samples, many more than one row of `crop` has values.
        output: (side, at least side * channels). Each row of `crop` fills the start of a row.
    """
    side_px, _, channel_count = crop.shape
    blur_x, blur_y, side_weight = 0, 0, np.float32(1 / 3)
    if sample_bernoulli(0.25):
        blur_x, blur_y = int(sample_uniform(-2.9, 2.9)), int(sample_uniform(0, 2.5))
    elif sample_bernoulli(0.2):
        blur_x, blur_y = int(sample_uniform(-1.9, 1.9)), int(sample_uniform(0.5, 2))
        side_weight = np.float32(sample_uniform(-0.5, -0.1))
    centre_weight = np.float32(1 - 2 * side_weight)
    noise_std = np.float32(sample_log_uniform(0.5, 10))
    gain_slope_x = np.float32(sample_uniform(-0.4, 0.4) / side_px / channel_count)
    gain_slope_y = sample_uniform(-0.4, 0.4) / side_px
    flat, row_length = crop.reshape(-1), side_px * channel_count
    blur_offset = blur_y * row_length + blur_x * channel_count
    mean, scale = np.float32(PIXEL_MEAN), np.float32(1 / PIXEL_STD)
    for row in range(side_px):
        start = row * row_length
        is_in_bounds = abs(blur_offset) <= start <= len(flat) - row_length - abs(blur_offset)
        shift = blur_offset if is_in_bounds else 0
        centre, before, after = flat[start:], flat[start - shift :], flat[start + shift :]
        row_noise, line = noise[int(sample_uniform(0, len(noise) - row_length)) :], output[row]
        gain = np.float32(1 + gain_slope_y * (row - side_px / 2) - gain_slope_x * row_length / 2)
        for index in range(row_length):
            value = centre_weight * centre[index] + side_weight * (before[index] + after[index])
            value = value * (gain + gain_slope_x * np.float32(index)) + noise_std * row_noise[index]
            line[index] = (min(max(value, np.float32(0)), np.float32(255)) - mean) * scale
