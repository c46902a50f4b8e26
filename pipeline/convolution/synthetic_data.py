"""Synthetic training images for the classifier."""

import numpy as np
from numpy.typing import NDArray

from pipeline.convolution.kernels import make_disc_kernel

_BLOB = make_disc_kernel(5)
_BAR = np.ones((7, 1))


def make_blobs_and_bars(
    count: int = 200, size: int = 20, noise: float = 0.05, *, seed: int | None = None
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Return shuffled images of shape (count, size, size), from 0 to 1, and their labels.

    Half contain a disc of radius 2 (label 1), and half a vertical bar of 7 by 1 (label 0), at a
    random position. `noise` is the standard deviation of additive Gaussian noise.
    """
    if size < len(_BAR):
        raise ValueError(f"size must be at least {len(_BAR)}, the length of a bar; got {size}")
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(count, dtype=np.int64) % 2)
    images = rng.normal(0, noise, (count, size, size))
    for image, label in zip(images, labels, strict=True):
        pattern = _BLOB if label else _BAR
        top, left = (rng.integers(size - side + 1) for side in pattern.shape)
        image[top : top + pattern.shape[0], left : left + pattern.shape[1]] += pattern
    return images.clip(0, 1), labels
