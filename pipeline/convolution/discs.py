"""Multi-scale disc detection: radial symmetry gives candidates, and an ellipse fit scores them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.convolution.compaction import compact_image
from pipeline.convolution.disc_classifier import (
    FEATURE_COUNT,
    classify_disc,
    extract_features,
    load_classifier_weights,
)
from pipeline.convolution.disc_table import (
    DISC_IS_DARK,
    DISC_SCORE,
    allocate_disc_table,
    paint_disc,
    suppress_overlapping_discs,
    write_disc,
)
from pipeline.convolution.ellipse_fit import (
    RADIUS,
    allocate_ellipse_fit,
    compute_elongation,
    fit_ellipse,
    refine_ellipse,
)
from pipeline.convolution.ellipse_score import score_ellipse
from pipeline.convolution.interpolation import sample_nearest
from pipeline.convolution.neighbour_discs import find_neighbour_discs
from pipeline.convolution.noise import estimate_noise
from pipeline.convolution.peaks import PEAK_SCORE, PEAK_X, PEAK_Y, find_local_maxima
from pipeline.convolution.pyramid import GrayImage, build_pyramid, scale_coordinate
from pipeline.convolution.radial_symmetry import (
    MAX_RESPONSE,
    RING_INDEX_MODULUS,
    RING_RADII_PX,
    compute_radial_symmetry,
)
from pipeline.system.jit import as_readonly_contiguous, compiled

# The columns of a table of radius limits, which has a row for each row of the image.
MIN_RADIUS, MAX_RADIUS = range(2)
_NO_RADIUS_LIMITS = as_readonly_contiguous([[0, np.inf]], np.float64)

MIN_IMAGE_SIDE_PX = 7
# Minimum normalized response of a candidate, per octave. It is higher in the first octaves, where
# only a nearly perfect disc can reach the minimum score.
_MIN_RESPONSE_BY_OCTAVE = (0.68, 0.5, 0.36, 0.33)
# Radius limits leave few candidates, so weaker ones are affordable.
_MIN_RESPONSE_WITH_LIMITS = 0.4
_MIN_UNOCCLUDED_RESPONSE = 0.7
# In the first octave, one search fits a peak this high, unless it changes the radius by more.
_ACCURATE_RESPONSE, _MAX_ACCURATE_CHANGE_PX = 0.88, 0.3
_MIN_CONTRAST_TO_NOISE = 3.5
_MIN_OUTLINE_SCORE = 0.04
_NEIGHBOUR_ROUND_COUNT = 3
# Most discs have several candidates. Once one fits a circle this well, the others are skipped.
_CERTAIN_SCORE, _CERTAIN_OUTLINE_SCORE, _CERTAIN_ELONGATION = 0.85, 0.96, 0.03
# A small disc cannot reach a high outline score. This divided by its radius is allowed for.
_OUTLINE_ALLOWANCE_PX = 1.4
# The classifier saturates, so the outline's share of the score lets the best of several fits win.
_OUTLINE_WEIGHT = 0.15
_RING_DIRECTIONS = np.array([(np.cos(a), np.sin(a)) for a in np.arange(8) * np.pi / 4]).round(3)
# An octave is searched where the radius limits overlap this range, in its own pixels.
_OCTAVE_MIN_RADIUS_PX, _OCTAVE_MAX_RADIUS_PX = 3.3, 4.7
_BAND_MARGIN_PX = 5


class DiscThresholds(NamedTuple):
    """Detection thresholds. An infinite minimum score disables that polarity."""

    min_contrast: float
    """In gray levels."""
    min_bright_score: float
    min_dark_score: float
    dark_penalty: float
    """Subtracted from a dark disc's score where it overlaps a bright one. If it is positive, partly
    occluded dark discs are also skipped, which saves time."""


def find_discs(
    image: GrayImage, thresholds: DiscThresholds, radius_limits: NDArray[np.float64] | None = None
) -> NDArray[np.float64]:
    """Detect discs with a diameter of 5 pixels or more in `image`, of shape (height, width).

    Args:
        radius_limits: (height, 2): the radii that a disc centred in each row can have. Each octave
            is then searched only in the rows that it can match.

    Returns:
        A disc table, in pixels, by descending score, from 1 to 0.
    """
    if min(image.shape) < MIN_IMAGE_SIDE_PX:
        return allocate_disc_table(0, 1.0)
    levels = build_pyramid(image, MIN_IMAGE_SIDE_PX)
    weights, neighbour_weights = load_classifier_weights()
    candidates = find_symmetric_discs(levels, thresholds, radius_limits, weights)
    seeds = discs = suppress_overlapping_discs(candidates, thresholds.dark_penalty)
    for _ in range(_NEIGHBOUR_ROUND_COUNT):
        seeds = find_neighbour_discs(
            levels,
            seeds,
            discs,
            neighbour_weights,
            thresholds.min_contrast,
            thresholds.min_bright_score,
        )
        if not len(seeds):
            break
        seeds = suppress_overlapping_discs(seeds, 0.0)
        discs = np.concatenate([discs, seeds])
        discs = discs.take((-discs[:, DISC_SCORE]).argsort(kind="stable"), axis=0)
    return discs


def find_symmetric_discs(
    levels: list[GrayImage],
    thresholds: DiscThresholds,
    radius_limits: NDArray[np.float64] | None,
    weights: NDArray[np.float32],
) -> NDArray[np.float64]:
    """Return the discs at the radial symmetry peaks of a pyramid. They may overlap."""
    limits = _NO_RADIUS_LIMITS if radius_limits is None else radius_limits
    certain_radii = np.zeros(levels[0].shape, np.uint8)
    arguments = certain_radii, limits, weights, estimate_noise(levels[0]), *thresholds
    return np.concatenate(
        [
            _find_discs_in_octave(level, levels[max(octave - 1, 0)], levels[0], octave, *arguments)
            for octave, level in enumerate(levels)
        ]
    )


def compute_disc_responses(
    image: GrayImage, thresholds: DiscThresholds
) -> list[NDArray[np.floating[Any]]]:
    """Return one normalized radial symmetry map per octave and enabled polarity."""
    is_enabled = np.isfinite([thresholds.min_bright_score, thresholds.min_dark_score])
    return [
        response[:, : level.shape[1]] / np.float32(MAX_RESPONSE)
        for level in build_pyramid(image, MIN_IMAGE_SIDE_PX)
        for response in compute_radial_symmetry(level.copy(), thresholds.min_contrast / 2)[
            is_enabled
        ]
    ]


@compiled()
def _find_discs_in_octave(
    level: GrayImage,
    finer_level: GrayImage,
    base_level: GrayImage,
    octave: int,
    certain_radii: GrayImage,
    radius_limits: NDArray[np.float64],
    weights: NDArray[np.float32],
    noise_std: float,
    min_contrast: float,
    min_bright_score: float,
    min_dark_score: float,
    dark_penalty: float,
) -> NDArray[np.float64]:
    """Find candidates in `level`, score them in `finer_level`, and refine them in `base_level`.

    `finer_level` is the previous octave, or `level` itself in octave 0. `certain_radii` has the
    shape of `base_level`, and is updated with the radius of each certain disc around its centre.
    """
    discs, disc_count = allocate_disc_table(0, min_bright_score), 0
    top, bottom = _find_row_band(radius_limits, octave, len(level))
    min_level = min_contrast if min_dark_score == np.inf else 0.0
    band, rows, columns = compact_image(level[top:bottom], min_level, _BAND_MARGIN_PX)
    if band.size == 0:
        return discs
    noise_std *= 0.5**octave
    responses = compute_radial_symmetry(band, max(min_contrast / 2, 0.5 * noise_std))
    contrast_threshold = max(min_contrast, _MIN_CONTRAST_TO_NOISE * noise_std)
    finer_scale = 2.0 ** max(octave - 1, 0)
    level_to_finer = 2.0**octave / finer_scale
    features = np.zeros(FEATURE_COUNT, np.float32)
    for is_dark, min_score in enumerate((min_bright_score, min_dark_score)):
        if min_score == np.inf:
            continue
        min_response = _MIN_RESPONSE_BY_OCTAVE[min(octave, len(_MIN_RESPONSE_BY_OCTAVE) - 1)]
        if len(radius_limits) > 1:
            min_response = min(min_response, _MIN_RESPONSE_WITH_LIMITS)
        min_response = _MIN_UNOCCLUDED_RESPONSE if is_dark and dark_penalty else min_response
        peaks = find_local_maxima(responses[is_dark], min_response * MAX_RESPONSE)
        discs, fit = _grow_table(discs, disc_count, len(peaks)), allocate_ellipse_fit(is_dark == 1)
        for peak in peaks:
            radius = level_to_finer * RING_RADII_PX[int(peak[PEAK_SCORE]) % RING_INDEX_MODULUS]
            x = scale_coordinate(_restore_coordinate(peak[PEAK_X], columns), level_to_finer)
            y = scale_coordinate(_restore_coordinate(peak[PEAK_Y], rows) + top, level_to_finer)
            base_x, base_y = scale_coordinate(x, finer_scale), scale_coordinate(y, finer_scale)
            certain_radius = sample_nearest(certain_radii, base_x, base_y)
            if (
                0.6 * certain_radius < radius * finer_scale < 1.7 * certain_radius
                or not _is_within_limits(radius_limits, y, radius, finer_scale, 1.25)
                or _compute_local_range(finer_level, x, y, radius, fit.sign) < min_contrast
            ):
                continue
            is_accurate = octave == 0 and peak[PEAK_SCORE] > _ACCURATE_RESPONSE * MAX_RESPONSE
            is_valid, x, y = fit_ellipse(
                finer_level, x, y, radius, is_accurate, min_contrast / 2, fit
            )
            is_accurate &= abs(fit.coefficients[RADIUS] - radius) < _MAX_ACCURATE_CHANGE_PX
            radius = fit.coefficients[RADIUS]
            if not (is_valid and _is_within_limits(radius_limits, y, radius, finer_scale, 1.0)):
                continue
            outline_score, contrast = score_ellipse(
                finer_level, x, y, fit, finer_scale, min_contrast / 5
            )
            if outline_score < _MIN_OUTLINE_SCORE or contrast < contrast_threshold:
                continue
            extract_features(fit, outline_score, finer_scale, features)
            score = classify_disc(features, weights)
            score *= 1 - _OUTLINE_WEIGHT * (1 - outline_score) * score
            if is_dark and dark_penalty and _is_hole(finer_level, x, y, radius, contrast):
                continue
            if is_dark:  # Shadows and gaps are dark too, so the outline must also be clear.
                score = min(score, outline_score)
            if score >= min_score:
                if not is_accurate:
                    x, y = refine_ellipse(base_level, x, y, finer_scale, min_contrast / 2, fit)
                disc = discs[disc_count]
                write_disc(disc, x, y, fit.coefficients, features, base_level.shape)
                disc[DISC_SCORE], disc[DISC_IS_DARK] = score, is_dark
                disc_count += 1
                radius = fit.coefficients[RADIUS]
                min_outline_score = _CERTAIN_OUTLINE_SCORE - _OUTLINE_ALLOWANCE_PX / radius
                is_certain = score >= _CERTAIN_SCORE and outline_score >= min_outline_score
                is_circle = compute_elongation(fit.coefficients) < _CERTAIN_ELONGATION
                if is_certain and is_circle and min_score > 0:
                    paint_disc(certain_radii, x, y, 0.5 * radius, np.uint8(min(radius + 0.5, 255)))
    return discs[:disc_count]


@compiled(inline="always")
def _restore_coordinate(coordinate: float, indices: Any) -> Any:
    """Convert a coordinate in a compacted image back, by its rows' or columns' `indices`."""
    index = min(int(coordinate + 0.5), len(indices) - 1)
    return indices[index] + (coordinate - index)


@compiled(allocates=False)
def _compute_local_range(image: Any, x: float, y: float, radius: float, sign: Any) -> float:
    """Return an upper estimate of a disc's contrast. It cheaply rejects the floor's texture."""
    inside, outside = -255.0, 255.0
    for dx, dy in ((1.0, 0.0), (-1.0, 0.0), (0.0, 1.0), (0.0, -1.0)):
        dx, dy = dx * radius, dy * radius
        inside = max(inside, sign * sample_nearest(image, x + 0.4 * dx, y + 0.4 * dy))
        outside = min(outside, sign * sample_nearest(image, x + 1.25 * dx, y + 1.25 * dy))
    return inside - outside


@compiled(allocates=False)
def _is_hole(image: Any, x: float, y: float, radius: float, contrast: float) -> bool:
    """Return whether a dark disc is the floor, seen through a bright ring."""
    max_level, dark_count = sample_nearest(image, x, y) + 0.4 * contrast, 0
    for dx, dy in _RING_DIRECTIONS:
        dark_count += sample_nearest(image, x + 2 * radius * dx, y + 2 * radius * dy) < max_level
    return dark_count >= len(_RING_DIRECTIONS) - 1


@compiled(inline="always")
def _find_row_band(radius_limits: Any, octave: int, row_count: int) -> tuple[int, int]:
    """Return the range of an octave's `row_count` rows in which its radii are within the limits."""
    if len(radius_limits) == 1:
        return 0, row_count
    top, bottom, scale = row_count, 0, 1 << octave
    for row in range(row_count):
        if (
            radius_limits[row * scale, MIN_RADIUS] <= _OCTAVE_MAX_RADIUS_PX * scale
            and radius_limits[row * scale, MAX_RADIUS] >= _OCTAVE_MIN_RADIUS_PX * scale
        ):
            top, bottom = min(top, max(row - _BAND_MARGIN_PX, 0)), row + 1 + _BAND_MARGIN_PX
    return top, min(bottom, row_count)


@compiled(inline="always")
def _is_within_limits(
    radius_limits: Any, y: float, radius: float, scale: float, tolerance: float
) -> Any:
    """`y` and `radius` are in pixels of side `scale`, and `tolerance` is a ratio."""
    row = min(max(int((y + 0.5) * scale), 0), len(radius_limits) - 1)
    return (radius * scale * tolerance >= radius_limits[row, MIN_RADIUS]) & (
        radius * scale <= radius_limits[row, MAX_RADIUS] * tolerance
    )


@compiled(inline="always")
def _grow_table(table: Any, row_count: int, extra_row_count: int) -> Any:
    """Copy the first `row_count` rows to a new table with `extra_row_count` uninitialized rows."""
    grown = np.empty((row_count + extra_row_count, table.shape[1]))
    for row, column in np.ndindex(row_count, table.shape[1]):
        grown[row, column] = table[row, column]
    return grown
