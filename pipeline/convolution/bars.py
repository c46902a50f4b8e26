"""Multi-scale detection of bright bars: ridges give candidates, and a rectangle fit scores them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.convolution.connected_components import (
    RUN_END,
    RUN_LABEL,
    RUN_ROW,
    RUN_START,
    label_runs,
)
from pipeline.convolution.moments import (
    MOMENT_AREA,
    MOMENT_COUNT,
    MOMENT_XX,
    accumulate_moments,
    fit_line_segment,
)
from pipeline.convolution.noise import estimate_noise
from pipeline.convolution.peaks import MAX_PEAKS
from pipeline.convolution.pyramid import GrayImage, build_pyramid, scale_coordinate
from pipeline.convolution.rectangle_fit import (
    RayBuffers,
    Rectangle,
    allocate_ray_buffers,
    fit_ends,
    fit_sides,
)
from pipeline.convolution.ridges import ORIENTATION_STEPS, compute_ridge_response
from pipeline.system.jit import compiled

# The columns of a bar table.
BAR_X, BAR_Y, BAR_WIDTH, BAR_LENGTH, BAR_TILT, BAR_SCORE = range(6)
BAR_COLUMN_COUNT = 6

_MIN_IMAGE_SIDE_PX = 5
_MIN_CONTRAST_TO_NOISE = 4.0
_MIN_RIDGE_AREA_PX = 4
_MIN_ASPECT_RATIO = 1.5
# An occluder cuts an end at a slant, so the sides are also judged on this fraction of the length.
_MIDDLE_LENGTH_FRACTION = 0.75
_MIN_SEARCH_RADIUS_PX = 2.0
# Blur inflates the measured width of a thin bar. This lookup table corrects the bias.
_MEASURED_HALF_WIDTHS_PX = (0.67, 0.75, 0.87, 1.045, 1.5)
_TRUE_HALF_WIDTHS_PX = (0.25, 0.5, 0.75, 1.0, 1.5)


def find_bars(image: GrayImage, min_contrast: float, min_score: float) -> NDArray[np.float64]:
    """Detect bright bars at all scales and orientations.

    Args:
        image: (height, width).
        min_contrast: Minimum difference from both sides, in gray levels.
        min_score: From 0 to 1.

    Returns:
        (bar_count, BAR_COLUMN_COUNT), in pixels. The tilt is in radians, clockwise from vertical.
    """
    if min(image.shape) < _MIN_IMAGE_SIDE_PX:
        return np.empty((0, BAR_COLUMN_COUNT))
    levels = build_pyramid(image, _MIN_IMAGE_SIDE_PX)
    thresholds = estimate_noise(levels[0]), float(min_contrast), float(min_score)
    bars = np.concatenate(
        [
            _find_bars_in_octave(level, levels[max(octave - 1, 0)], levels[0], octave, *thresholds)
            for octave, level in enumerate(levels)
        ]
    )
    # Weighting by length ranks a complete bar above a fragment with a slightly higher score.
    priority = bars[:, BAR_SCORE] * np.sqrt(bars[:, BAR_LENGTH])
    bars = bars[np.argsort(-priority, kind="stable")[:MAX_PEAKS]]
    return bars[_suppress_duplicates(bars)]


def compute_bar_responses(image: GrayImage) -> list[NDArray[np.uint8]]:
    """Return one ridge response map per octave: the maximum over all orientations."""
    orientations = range(len(ORIENTATION_STEPS))
    return [
        np.maximum.reduce([compute_ridge_response(level, index) for index in orientations])
        for level in build_pyramid(image, _MIN_IMAGE_SIDE_PX)
    ]


@compiled()
def _find_bars_in_octave(
    level: GrayImage,
    finer_level: GrayImage,
    base_level: GrayImage,
    octave: int,
    noise_std: float,
    min_contrast: float,
    min_score: float,
) -> NDArray[np.float64]:
    """Find candidates in `level`, score them in `finer_level`, and refine them in `base_level`.

    `finer_level` is the previous octave, or `level` itself in octave 0.
    """
    contrast_threshold = max(min_contrast, _MIN_CONTRAST_TO_NOISE * noise_std * 0.5**octave)
    finer_scale = 2.0 ** max(octave - 1, 0)
    detections, rays = [], allocate_ray_buffers()
    for orientation in range(len(ORIENTATION_STEPS)):
        for moments in _compute_ridge_moments(level, orientation, contrast_threshold / 2):
            candidate = _scale_rectangle(
                _estimate_rectangle(moments, orientation), 2.0**octave / finer_scale
            )
            bar, score = _score_bar(finer_level, candidate, contrast_threshold, rays)
            if score >= min_score:
                bar, straightness = _refine_bar(
                    base_level, _scale_rectangle(bar, finer_scale), rays
                )
                if (
                    straightness >= min_score
                    and bar.half_length >= _MIN_ASPECT_RATIO * bar.half_width
                ):
                    detections.append((bar, score))
    bars = np.empty((len(detections), BAR_COLUMN_COUNT))
    for index, (detection, detection_score) in enumerate(detections):
        row = bars[index]
        row[BAR_X], row[BAR_Y] = detection.x, detection.y
        row[BAR_WIDTH], row[BAR_LENGTH] = 2 * detection.half_width, 2 * detection.half_length
        row[BAR_TILT], row[BAR_SCORE] = detection.tilt_rad, detection_score
    return bars


@compiled()
def _compute_ridge_moments(
    level: GrayImage, orientation: int, min_response: float
) -> NDArray[np.float64]:
    """Return (ridge_count, MOMENT_COUNT), for the ridges of at least `_MIN_RIDGE_AREA_PX`."""
    mask = compute_ridge_response(level, orientation)
    flat_mask, threshold = mask.reshape(-1), np.uint8(min(min_response, 255))
    for i in range(flat_mask.size):
        flat_mask[i] = flat_mask[i] > threshold
    runs, label_count = label_runs(mask)
    moments = np.zeros((label_count, MOMENT_COUNT))
    for run in runs:
        length = float(run[RUN_END] - run[RUN_START])
        centre_x = (run[RUN_START] + run[RUN_END] - 1) / 2
        accumulate_moments(moments[run[RUN_LABEL]], centre_x, float(run[RUN_ROW]), length)
        # The run's second moment about its own centre.
        moments[run[RUN_LABEL], MOMENT_XX] += length * (length * length - 1) / 12
    ridge_count = 0
    for label in range(label_count):
        if moments[label, MOMENT_AREA] >= _MIN_RIDGE_AREA_PX:
            for i in range(MOMENT_COUNT):
                moments[ridge_count, i] = moments[label, i]
            ridge_count += 1
    return moments[:ridge_count]


@compiled(inline="always")
def _estimate_rectangle(moments: Any, orientation: int) -> Rectangle:
    x, y, length, tilt_rad = fit_line_segment(moments)
    if length < 4.5:  # The principal axis of so short a ridge is unreliable.
        tilt_rad = orientation * np.pi / 4
    return Rectangle(x, y, 1.25, length / 2 + 1, tilt_rad)


@compiled(inline="always")
def _scale_rectangle(bar: Rectangle, factor: float) -> Rectangle:
    x, y = scale_coordinate(bar.x, factor), scale_coordinate(bar.y, factor)
    return Rectangle(x, y, bar.half_width * factor, bar.half_length * factor, bar.tilt_rad)


@compiled(allocates=False)
def _score_bar(
    image: GrayImage, bar: Rectangle, min_contrast: float, rays: RayBuffers
) -> tuple[Rectangle, float]:
    """Fit the candidate `bar`. Return the fitted rectangle and its score (0 if rejected)."""
    bar, contrast, _ = fit_sides(image, bar, 1.4 * bar.half_width, rays)
    if contrast < 0.8 * min_contrast:
        return bar, 0.0
    search_radius = 1.5 * bar.half_width + 1
    bar, end_count = fit_ends(image, bar, search_radius, 0.4 * contrast, rays)
    if end_count < 2:  # The ridge is shorter than the bar, as happens near the image border.
        bar, _ = fit_ends(image, bar, 3 * search_radius, 0.4 * contrast, rays)
        bar, _ = fit_ends(image, bar, search_radius, 0.4 * contrast, rays)
    if bar.half_length < 0.85 * _MIN_ASPECT_RATIO * bar.half_width:
        return bar, 0.0
    bar, contrast, straightness = fit_sides(image, bar, max(0.7 * bar.half_width, 1.5), rays)
    if contrast < min_contrast:
        return bar, 0.0
    # Short and low-contrast bars are often false positives, so they are penalized more.
    score = straightness ** (1 + 6 / bar.half_length) * contrast / (contrast + min_contrast / 3)
    return bar, score


@compiled(allocates=False)
def _refine_bar(image: GrayImage, bar: Rectangle, rays: RayBuffers) -> tuple[Rectangle, float]:
    """Refit `bar` with a decreasing search radius. Return it and its straightness.

    Straightness is measured again because a dashed line appears solid in a coarse octave.
    """
    search_radius = max(0.7 * bar.half_width, _MIN_SEARCH_RADIUS_PX)
    middle_length = _MIDDLE_LENGTH_FRACTION * bar.half_length
    middle = Rectangle(bar.x, bar.y, bar.half_width, middle_length, bar.tilt_rad)
    bar, contrast, straightness = fit_sides(image, bar, search_radius, rays)
    if straightness < 0.7:
        straightness = max(straightness, 0.8 * fit_sides(image, middle, search_radius, rays)[2])
    bar, _ = fit_ends(image, bar, search_radius, 0.4 * contrast, rays)
    while True:
        search_radius = max(search_radius / 3, _MIN_SEARCH_RADIUS_PX)
        bar, local_contrast, _ = fit_sides(image, bar, search_radius, rays)
        bar, _ = fit_ends(image, bar, search_radius, 0.4 * local_contrast, rays)
        # A smaller search radius does not improve the fit of a blurred edge.
        if not (search_radius > _MIN_SEARCH_RADIUS_PX and local_contrast > 0.8 * contrast):
            break
    half_width = _correct_half_width(bar.half_width)
    tilt_rad = (bar.tilt_rad + np.pi / 2) % np.pi - np.pi / 2
    return Rectangle(bar.x, bar.y, half_width, bar.half_length, tilt_rad), straightness


@compiled(inline="always")
def _correct_half_width(half_width: float) -> float:
    """Remove the blur bias, by linear interpolation in the lookup table."""
    measured, true = _MEASURED_HALF_WIDTHS_PX, _TRUE_HALF_WIDTHS_PX
    for i in range(len(measured) - 1):
        if half_width < measured[i + 1]:
            fraction = max(half_width - measured[i], 0) / (measured[i + 1] - measured[i])
            return true[i] + fraction * (true[i + 1] - true[i])
    return half_width


@compiled()
def _suppress_duplicates(bars: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Return a mask that is False for duplicates of an earlier row. Crossing bars are retained."""
    is_retained = np.ones(len(bars), np.bool_)
    for i in range(len(bars)):
        if not is_retained[i]:
            continue
        x, y, tilt_rad = bars[i, BAR_X], bars[i, BAR_Y], bars[i, BAR_TILT]
        width, length = bars[i, BAR_WIDTH], bars[i, BAR_LENGTH]
        cos, sin = np.cos(tilt_rad), np.sin(tilt_rad)
        for j in range(i + 1, len(bars)):
            dx, dy = bars[j, BAR_X] - x, bars[j, BAR_Y] - y
            if (
                abs(dx * cos + dy * sin) < max(width, bars[j, BAR_WIDTH]) / 2 + 0.5
                and abs(dy * cos - dx * sin) < length / 2
            ):
                is_retained[j] &= (
                    abs(np.sin(bars[j, BAR_TILT] - tilt_rad)) > 0.5
                    and bars[j, BAR_LENGTH] > 1.5 * width
                )
    return is_retained
