"""A two-layer perceptron that tells a ball's outline from those of digits, tags, rings and lamps.

Its input is a few dozen statistics of the samples that `score_ellipse` took. They are relative to
the local contrast, and describe no colour or texture, so one set of weights serves every ball.
`python -m benchmarks.fit_disc_classifier` fits the weights.
"""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.convolution.ellipse_fit import (
    COS_2,
    RADIUS,
    RAY_COUNT,
    EllipseFit,
    compute_elongation,
    load_rays,
)
from pipeline.convolution.ellipse_score import (
    INNER_RING,
    INWARD,
    MIDDLE_RING,
    OUTER_RING,
    OUTWARD,
)
from pipeline.system.jit import as_readonly_contiguous, compiled
from pipeline.system.simd import Vector, abs_lanes, load_vector, rotate_lanes, sum_lanes

WEIGHTS_PATH = Path(__file__).with_name("disc_classifier.txt")
HIDDEN_UNIT_COUNT = 64

_SECTOR_COUNT = 8
_RAYS_PER_SECTOR = RAY_COUNT // _SECTOR_COUNT
# Each sector has four features: outline support, edge contrast, interior and exterior brightness.
_SUPPORT, _EDGE, _INTERIOR, _EXTERIOR, _GLOBAL = range(0, 5 * _SECTOR_COUNT, _SECTOR_COUNT)
NEIGHBOUR_FEATURES = _GLOBAL + 16
"""The first of four features that relate a disc to the ball beside which it was found."""
FEATURE_COUNT = NEIGHBOUR_FEATURES + 4
# The rows of the weights that follow the input weights. The output bias is in column 0.
HIDDEN_BIAS, OUTPUT_WEIGHTS, OUTPUT_BIAS = range(FEATURE_COUNT, FEATURE_COUNT + 3)

_CLIPPED_LEVEL = 248.0
# A square's radius has a strong fourth harmonic.
_HARMONIC_ANGLES = 4 * np.arange(RAY_COUNT) * 2 * np.pi / RAY_COUNT
_COS_4 = np.cos(_HARMONIC_ANGLES).round(6).astype(np.float32)
_SIN_4 = np.sin(_HARMONIC_ANGLES).round(6).astype(np.float32)


@cache
def load_classifier_weights() -> tuple[NDArray[np.float32], ...]:
    """Return the weights for radial symmetry peaks, and those for the neighbours of balls.

    Each has shape (FEATURE_COUNT + 3, HIDDEN_UNIT_COUNT).
    """
    halves = np.split(np.loadtxt(WEIGHTS_PATH), 2)
    return tuple(as_readonly_contiguous(weights, np.float32) for weights in halves)


@compiled(allocates=False, finite=True)
def extract_features(fit: EllipseFit, outline_score: float, scale: float, features: Any) -> None:
    """Fill `features` (FEATURE_COUNT,) for a fit that `score_ellipse` has just scored.

    `scale` is the size of one pixel of the scored image, in pixels of the pyramid's base level.
    """
    samples, radius = fit.samples, fit.coefficients[RADIUS]
    inner, middle = load_rays(samples, INNER_RING), load_rays(samples, MIDDLE_RING)
    rim, outer = load_rays(samples, INWARD), load_rays(samples, OUTER_RING)
    is_visible, per_ray = load_rays(fit.is_visible, 0), np.float32(1 / RAY_COUNT)
    residuals = (load_rays(fit.measured_radii, 0) - load_rays(fit.fitted_radii, 0)) * is_visible
    cos_4 = sum_lanes(residuals * load_rays(_COS_4, 0))
    sin_4 = sum_lanes(residuals * load_rays(_SIN_4, 0))
    interior = np.float32(0.5) * sum_lanes(inner + middle) * per_ray
    spread = sum_lanes(abs_lanes(outer - interior) + abs_lanes(middle - interior))
    contrast = spread * per_ray + np.float32(4)
    gain = fit.sign / (contrast * np.float32(_RAYS_PER_SECTOR))
    for sector in range(_SECTOR_COUNT):
        support = edge = inside = outside = np.float32(0)
        for offset in range(_RAYS_PER_SECTOR):
            ray = sector * _RAYS_PER_SECTOR + offset
            support += fit.weights[ray]
            edge += samples[INWARD, ray] - samples[OUTWARD, ray]
            inside += samples[MIDDLE_RING, ray] - interior
            outside += samples[OUTER_RING, ray] - interior
        features[_SUPPORT + sector], features[_EDGE + sector] = support, edge * gain
        features[_INTERIOR + sector], features[_EXTERIOR + sector] = inside * gain, outside * gain
    gain = per_ray / contrast
    for index, value in enumerate(
        (
            np.float32(outline_score),
            compute_elongation(fit.coefficients),
            fit.coefficients[COS_2] / radius,
            np.float32(1) / (radius * np.float32(scale)),
            sum_lanes(is_visible) * per_ray,
            sum_lanes(middle > _CLIPPED_LEVEL) * per_ray,
            contrast / (contrast + np.float32(30)),
            fit.sign * sum_lanes(inner - middle) * gain,
            fit.sign * sum_lanes(middle - rim) * gain,
            fit.sign * sum_lanes(load_rays(samples, OUTWARD) - outer) * gain,
            _compute_roughness(inner) * gain,
            _compute_roughness(middle) * gain,
            _compute_roughness(rim) * gain,
            sum_lanes(abs_lanes(middle - inner)) * gain,
            sum_lanes(abs_lanes(residuals)) * per_ray / radius,
            np.sqrt(cos_4 * cos_4 + sin_4 * sin_4) * per_ray / radius,
        )
    ):
        features[_GLOBAL + index] = value


@compiled(inline="always")
def _compute_roughness(ring: Vector) -> Any:
    return sum_lanes(abs_lanes(ring - rotate_lanes(ring)))


@compiled(allocates=False, finite=True)
def classify_disc(features: Any, weights: Any) -> float:
    """Return a score from 0 to 1."""
    hidden = load_vector(weights, HIDDEN_BIAS, HIDDEN_UNIT_COUNT)
    for index in range(FEATURE_COUNT):
        hidden = hidden + features[index] * load_vector(weights, index, HIDDEN_UNIT_COUNT)
    outputs = max(hidden, 0) * load_vector(weights, OUTPUT_WEIGHTS, HIDDEN_UNIT_COUNT)
    logit = weights[OUTPUT_BIAS, 0] + sum_lanes(outputs)
    # An algebraic sigmoid, because `exp` rounds differently between platforms.
    return float(0.5 + 0.5 * logit / np.sqrt(4.0 + logit * logit))
