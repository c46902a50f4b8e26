"""A binary image classifier: one learned 3x3 kernel, followed by global max pooling."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipeline.convolution import validation
from pipeline.convolution.correlation import (
    compute_l1_norm,
    compute_max_correlation,
    find_correlation_maxima,
)
from pipeline.convolution.kernels import Kernel
from pipeline.convolution.maxima import POSITION_COLUMN, POSITION_ROW
from pipeline.convolution.validation import TIE_TOLERANCE
from pipeline.errors import WaldoError
from pipeline.system.jit import as_readonly_contiguous, compiled

_INITIAL_WEIGHT_STD = 0.01
# Responses of a converging run stay near the labels. Exceeding them by this factor is divergence.
_DIVERGENCE_FACTOR = 1e3


class DivergedError(WaldoError, ValueError):
    """The learning rate is too high for the scale of the images."""


def train_classifier(
    images: Iterable[ArrayLike],
    labels: ArrayLike,
    epochs: int = 100,
    lr: float = 0.01,
    *,
    seed: int | None = None,
) -> Kernel:
    """Learn a 3x3 kernel by stochastic gradient descent on (peak response - label) squared.

    Args:
        images: 2-D arrays of at least 3x3, scaled to 0..1. They are used in the given order, so
            shuffle them first: training fails on images sorted by class.
        labels: 1 or 0 for each image.
        epochs: Number of passes over `images`.
        lr: Learning rate.
        seed: Seed of the initial weights.
    """
    arrays = [
        as_readonly_contiguous(validation.validate_image(image, (3, 3)), np.float64)
        for image in images
    ]
    label_array = np.array(labels, np.float64)
    _validate_training_arguments(len(arrays), label_array, epochs, lr)
    magnitudes = np.array([validation.compute_max_magnitude(array) for array in arrays])
    shapes = np.array([array.shape for array in arrays], np.int64)
    packed = as_readonly_contiguous(np.concatenate([array.ravel() for array in arrays]), np.float64)
    kernel = np.random.default_rng(seed).normal(0, _INITIAL_WEIGHT_STD, (3, 3))
    scale = magnitudes.max()
    limit = _DIVERGENCE_FACTOR * max(1, np.abs(label_array).max(), scale * np.abs(kernel).sum())
    for _ in range(epochs):
        if not _train_epoch(packed, shapes, magnitudes, label_array, kernel, float(lr), limit):
            raise DivergedError(
                f"training diverged at learning rate lr={lr:g} on input whose scale reaches "
                f"{scale:g}; lower lr to {min(lr / 10, 0.05 / scale / scale):.1g}, "
                "or scale the images to 0..1"
            )
    return kernel


def predict(image: ArrayLike, kernel: ArrayLike, threshold: float = 0.5) -> tuple[bool, float]:
    """Return `(peak > threshold, peak)`, for the maximum of `convolve2d(image, kernel)`."""
    weights = validation.flip_kernel(validation.validate_matrix(kernel, "kernel"))
    array = validation.validate_image(image, weights.shape)
    if not math.isfinite(compute_l1_norm(weights)):
        raise ValueError("kernel contains NaN or infinity; all weights must be finite")
    if validation.is_8_bit(array):
        peak = compute_max_correlation(validation.convert_image(array), weights)
    else:
        validation.compute_max_magnitude(array)  # Raises for NaN and infinity.
        peak, _ = find_correlation_maxima(validation.convert_image(array), weights, 0.0)
    return bool(peak > threshold), peak


def _validate_training_arguments(
    image_count: int, labels: NDArray[np.float64], epochs: int, lr: float
) -> None:
    if image_count == 0:
        raise ValueError("no images to train on; images must contain at least one")
    if labels.shape != (image_count,) or not np.isfinite(labels).all():
        raise ValueError(
            f"labels must be {image_count} finite numbers, one per image; got shape {labels.shape}"
        )
    if epochs < 0 or not 0 <= lr < math.inf:
        raise ValueError(f"epochs and lr must be finite and >= 0; got epochs={epochs}, lr={lr}")


@compiled()
def _train_epoch(
    packed_images: Any,
    shapes: Any,
    magnitudes: Any,
    labels: Any,
    kernel: Any,
    lr: float,
    response_limit: float,
) -> bool:
    """Update `kernel` once per image. Return False if a response could exceed `response_limit`.

    `packed_images` is the flattened images, concatenated, and `shapes` their (height, width).
    """
    weights = np.empty((3, 3))
    start = 0
    for i in range(len(labels)):
        height, width = shapes[i, 0], shapes[i, 1]
        image = packed_images[start : start + height * width].reshape(height, width)
        start += height * width
        for tap in range(9):
            weights[tap // 3, tap % 3] = kernel[2 - tap // 3, 2 - tap % 3]
        tolerance = TIE_TOLERANCE * magnitudes[i] * compute_l1_norm(kernel)
        peak, positions = find_correlation_maxima(image, weights, tolerance)
        step = lr * 2 * (peak - labels[i]) / len(positions)
        for position in positions:
            top, left = position[POSITION_ROW], position[POSITION_COLUMN]
            for tap in range(9):
                kernel[2 - tap // 3, 2 - tap % 3] -= step * image[top + tap // 3, left + tap % 3]
        if not magnitudes[i] * compute_l1_norm(kernel) <= response_limit:
            return False
    return True
