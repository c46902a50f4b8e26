"""Separation of a pile, by searching beside each detected ball for others of the same size.

A partly hidden ball has no peak of radial symmetry, but its neighbour gives its size and rough
position, which is enough to start an ellipse fit.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.convolution.disc_classifier import (
    FEATURE_COUNT,
    NEIGHBOUR_FEATURES,
    classify_disc,
    extract_features,
)
from pipeline.convolution.disc_table import (
    DISC_HEIGHT,
    DISC_IS_DARK,
    DISC_SCORE,
    DISC_WIDTH,
    DISC_X,
    DISC_Y,
    MIN_PILE_SEPARATION,
    allocate_disc_table,
    paint_disc,
    write_disc,
)
from pipeline.convolution.ellipse_fit import RADIUS, allocate_ellipse_fit, fit_ellipse
from pipeline.convolution.ellipse_score import score_ellipse
from pipeline.convolution.interpolation import sample_nearest
from pipeline.convolution.pyramid import GrayImage, scale_coordinate
from pipeline.system.jit import compiled

# Trial centres, in radii from a ball: behind it, which is above it in the image, and all around.
_OFFSETS = np.array(
    [
        (distance * np.cos(angle), -distance * np.sin(angle))
        for distance, angles_deg in ((1.15, range(10, 180, 40)), (1.85, range(0, 360, 30)))
        for angle in np.radians(angles_deg)
    ]
).round(3)
_MIN_RADIUS_PX = 4.0
# A ball is searched in the coarsest level in which it has at least this radius.
_LEVEL_RADIUS_PX = 7.0
_MIN_SIZE_RATIO, _MAX_SIZE_RATIO = 0.7, 1.25
_MAX_DISC_COUNT = 1024


def find_neighbour_discs(
    levels: list[GrayImage],
    seeds: NDArray[np.float64],
    known_discs: NDArray[np.float64],
    weights: NDArray[np.float32],
    min_contrast: float,
    min_score: float,
) -> NDArray[np.float64]:
    """Return bright discs beside `seeds` that are not `known_discs`. They may overlap."""
    octave_mask = _find_octaves(seeds, len(levels))
    tables = [
        _search_level(level, octave, seeds, known_discs, weights, min_contrast, min_score)
        for octave, level in enumerate(levels)
        if octave_mask >> octave & 1
    ]
    return np.concatenate(tables) if tables else allocate_disc_table(0, min_score)


@compiled(allocates=False)
def _find_octaves(seeds: NDArray[np.float64], level_count: int) -> int:
    """Return a bit mask of the octaves that have a seed."""
    mask = 0
    for seed in seeds:
        if 0 <= _get_octave(seed) < level_count:
            mask |= 1 << _get_octave(seed)
    return mask


@compiled()
def _search_level(
    level: GrayImage,
    octave: int,
    seeds: NDArray[np.float64],
    known_discs: NDArray[np.float64],
    weights: NDArray[np.float32],
    min_contrast: float,
    min_score: float,
) -> NDArray[np.float64]:
    scale, (height, width) = float(1 << octave), level.shape
    is_known = np.zeros(level.shape, np.uint8)
    for disc in known_discs:
        x, y, radius = _get_circle(disc, scale)
        paint_disc(is_known, x, y, (MIN_PILE_SEPARATION + 0.1) * radius, np.uint8(1))
    capacity = min(len(seeds) * len(_OFFSETS), _MAX_DISC_COUNT)
    discs, disc_count = allocate_disc_table(capacity, min_score), 0
    features = np.empty(FEATURE_COUNT, np.float32)
    fit = allocate_ellipse_fit(octave < 0)  # A literal False would compile a second signature.
    for seed in seeds:
        if _get_octave(seed) != octave:
            continue
        seed_x, seed_y, radius = _get_circle(seed, scale)
        seed_level = _sample_lit_side(level, seed_x, seed_y, radius)
        floor_level = seed_level
        for dx, dy in ((-1.3, 0.0), (1.3, 0.0), (-0.9, 1.0), (0.9, 1.0), (0.0, -1.3)):
            outside_level = sample_nearest(level, seed_x + dx * radius, seed_y + dy * radius)
            floor_level = min(floor_level, outside_level)
        for offset in _OFFSETS:
            x, y = seed_x + offset[0] * radius, seed_y + offset[1] * radius
            lit_level = _sample_lit_side(level, x, y, radius)
            if (
                lit_level < 0.55 * seed_level + 0.45 * floor_level
                or not (0 <= x < width and 0 <= y < height)
                or sample_nearest(is_known, x, y)
                or disc_count == capacity
            ):
                continue
            is_valid, x, y = fit_ellipse(level, x, y, radius, octave < 0, min_contrast / 2, fit)
            size_ratio = fit.coefficients[RADIUS] / radius
            is_valid &= _MIN_SIZE_RATIO < size_ratio < _MAX_SIZE_RATIO
            if not is_valid or sample_nearest(is_known, x, y):
                continue
            outline_score, contrast = score_ellipse(level, x, y, fit, scale, min_contrast / 5)
            if contrast < min_contrast / 2:
                continue
            extract_features(fit, outline_score, scale, features)
            lit_level = _sample_lit_side(level, x, y, radius)
            features[NEIGHBOUR_FEATURES] = abs(x - seed_x) / radius
            features[NEIGHBOUR_FEATURES + 1] = (y - seed_y) / radius
            features[NEIGHBOUR_FEATURES + 2] = size_ratio
            features[NEIGHBOUR_FEATURES + 3] = (lit_level - seed_level) / (
                lit_level + seed_level + 1
            )
            # A doubtful seed must not grow into a pile of confident detections.
            score = classify_disc(features, weights) * min(1.0, seed[DISC_SCORE] + 0.3)
            if score >= min_score:
                for term in range(len(fit.coefficients)):
                    fit.coefficients[term] *= scale
                x, y = scale_coordinate(x, scale), scale_coordinate(y, scale)
                disc = discs[disc_count]
                write_disc(
                    disc, x, y, fit.coefficients, features, (height << octave, width << octave)
                )
                disc[DISC_SCORE], disc[DISC_IS_DARK] = score, 0
                disc_count += 1
    return discs[:disc_count]


@compiled(allocates=False)
def _get_octave(disc: Any) -> int:
    """Return the octave in which to search beside `disc`, or -1 for none."""
    radius, octave = (disc[DISC_WIDTH] + disc[DISC_HEIGHT]) / 4, 0
    if disc[DISC_IS_DARK] or radius < _MIN_RADIUS_PX:
        return -1
    while radius >= 2 * _LEVEL_RADIUS_PX:
        radius, octave = radius / 2, octave + 1
    return octave


@compiled(inline="always")
def _get_circle(disc: Any, scale: float) -> tuple[float, float, float]:
    x, y = scale_coordinate(disc[DISC_X], 1 / scale), scale_coordinate(disc[DISC_Y], 1 / scale)
    return x, y, (disc[DISC_WIDTH] + disc[DISC_HEIGHT]) / (4 * scale)


@compiled(inline="always")
def _sample_lit_side(level: GrayImage, x: float, y: float, radius: float) -> float:
    """Return the brightness of a ball's upper half, which is lit and seldom hidden."""
    left = sample_nearest(level, x - 0.25 * radius, y - 0.3 * radius)
    return (left + sample_nearest(level, x + 0.25 * radius, y - 0.3 * radius)) / 2
