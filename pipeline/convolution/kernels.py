"""The fixed kernels."""

import numpy as np
from numpy.typing import NDArray

Kernel = NDArray[np.float64]

_PREWITT = np.array([[-1.0, 0, 1]] * 3)


def make_disc_kernel(size: int) -> Kernel:
    """Return a (size, size) mask that is 1 within size // 2 of the centre."""
    radius = size // 2
    dy, dx = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    return np.asarray(dx * dx + dy * dy <= radius**2, np.float64)


def make_vertical_bar_kernel(size: int) -> Kernel:
    """Return a (size, size) mask that is 1 in the centre column."""
    kernel = np.zeros((size, size))
    kernel[:, size // 2] = 1
    return kernel


def make_gradient_kernel(centre_weight: float) -> Kernel:
    """Return the 3x3 x-gradient kernel: Prewitt for `centre_weight` 1, and Sobel for 2.

    Its correlation is positive where brightness increases to the right.
    """
    kernel = _PREWITT.copy()  # Faster than building an array from nested lists.
    kernel[1, 0], kernel[1, 2] = -centre_weight, centre_weight
    return kernel


PRESETS: dict[str, Kernel] = {
    "sharpen": np.array([[0.0, -1, 0], [-1, 5, -1], [0, -1, 0]]),
    "blur": np.outer([1.0, 2, 1], [1.0, 2, 1]) / 16,
    "sobel_x": make_gradient_kernel(2),
    "sobel_y": make_gradient_kernel(2).T,
}
