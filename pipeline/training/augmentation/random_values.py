"""Random sampling in compiled loops, where `np.random.seed` seeds only the calling thread."""

import math

import numpy as np
from numpy.typing import NDArray

from pipeline.system.jit import compiled
from pipeline.training.data.image_cache import ImageCache


@compiled()
def sample_uniform(low: float, high: float) -> float:
    return low + (high - low) * np.random.random()


@compiled()
def sample_integer(low: int, high: int) -> int:
    """Both limits are included."""
    return low + int(sample_uniform(0, high - low + 1))


@compiled()
def sample_log_uniform(low: float, high: float) -> float:
    return math.exp(sample_uniform(math.log(low), math.log(high)))


@compiled()
def sample_index(cumulative_probabilities: NDArray[np.float64]) -> int:
    return int(np.searchsorted(cumulative_probabilities, sample_uniform(0, 1), side="right"))


@compiled()
def sample_bernoulli(probability: float) -> bool:
    return np.random.random() < probability


@compiled()
def sample_label(cache: ImageCache) -> tuple[int, float, float, float, float]:
    """Return (image_index, x, y, width, height), with the box in fractions of the image."""
    box_index = sample_index(cache.cumulative_probabilities)
    _, x, y, width, height = cache.boxes[box_index]
    return cache.box_image_indices[box_index], x, y, width, height
