"""Correlation, convolution and the three fixed detectors, for students and notebooks.

Each accepts any real 2-D array and does not modify it. Each raises ValueError for an array that is
not 2-D, is empty or is smaller than the kernel.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from pipeline.convolution import kernels, validation
from pipeline.convolution.correlation import correlate, find_correlation_maxima
from pipeline.convolution.gradients import MAX_CENTRE_WEIGHT, find_gradient_maxima
from pipeline.convolution.kernels import Kernel
from pipeline.convolution.running_sums import encode_column_runs, find_mask_sum_maxima
from pipeline.system.jit import as_readonly_contiguous

Positions = NDArray[np.int64]
"""Shape (N, 2): the (row, column) of each maximum of the feature map, in row-major order."""

_EXACT_INTEGER_LIMIT = 2.0**53  # float64 represents every integer below this exactly.


def correlation2d(image: ArrayLike, kernel: ArrayLike) -> NDArray[np.float64]:
    """Return the 2-D cross-correlation in "valid" mode: float64, (H - Kh + 1, W - Kw + 1)."""
    weights = as_readonly_contiguous(validation.validate_matrix(kernel, "kernel"), np.float64)
    array = validation.validate_image(image, weights.shape)
    return correlate(validation.convert_image(array), weights, 1)


def convolve2d(image: ArrayLike, kernel: ArrayLike) -> NDArray[np.float64]:
    """Return `correlation2d` with the kernel rotated by 180 degrees."""
    weights = validation.flip_kernel(validation.validate_matrix(kernel, "kernel"))
    return correlation2d(image, weights)


def detect_blob(image: ArrayLike, k: int = 5) -> tuple[Kernel, Positions]:
    """Return a k by k disc kernel that sums to 1, and the positions of its maximum response.

    Positions are in feature map coordinates. Add k // 2 for image coordinates.
    """
    return _detect_mask(image, kernels.make_disc_kernel, validation.validate_kernel_size(k))


def detect_bar(image: ArrayLike, k: int = 7) -> tuple[Kernel, Positions]:
    """Return a k by k vertical bar that sums to 1, and the positions of its maximum response.

    Positions are in feature map coordinates. Add k // 2 for image coordinates.
    """
    return _detect_mask(image, kernels.make_vertical_bar_kernel, validation.validate_kernel_size(k))


def detect_bar_gradient(image: ArrayLike, scale: float = 2) -> tuple[Kernel, Positions]:
    """Return the gradient kernel, and the positions of its maximum response.

    The kernel is Prewitt for `scale` 1, and Sobel for 2. It is convolved, so it finds edges that go
    from bright to dark, left to right.
    """
    array = validation.validate_image(image, (3, 3))
    scale = float(scale)
    if not math.isfinite(scale):
        raise ValueError(f"scale must be a finite number; got {scale}")
    kernel = kernels.make_gradient_kernel(scale)
    if validation.is_8_bit(array) and scale.is_integer() and abs(scale) <= MAX_CENTRE_WEIGHT:
        return kernel, find_gradient_maxima(as_readonly_contiguous(array, np.uint8), int(scale))
    return kernel, _find_convolution_maxima(array, kernel)


def _detect_mask(
    image: ArrayLike, make_mask: Callable[[int], Kernel], size: int
) -> tuple[Kernel, Positions]:
    array = validation.validate_image(image, (size, size))
    mask, kernel, (run_bounds, run_columns) = _build_mask_kernel(make_mask, size)
    if validation.is_8_bit(array):
        pixels = as_readonly_contiguous(array, np.uint8)
        return kernel.copy(), find_mask_sum_maxima(pixels, run_bounds, run_columns, size)
    # Ties in an integer image are exact only with the unnormalized mask.
    weights = kernel if array.dtype.kind == "f" else mask
    return kernel.copy(), _find_convolution_maxima(array, weights)


@lru_cache(maxsize=16)
def _build_mask_kernel(make_mask: Callable[[int], Kernel], size: int) -> tuple[Kernel, Kernel, Any]:
    """Return the binary mask, the normalized kernel, and the mask's column runs."""
    mask = make_mask(size)
    return mask, mask / mask.sum(), encode_column_runs(mask)


def _find_convolution_maxima(image: NDArray[Any], kernel: Kernel) -> Positions:
    weights = validation.flip_kernel(kernel)
    magnitude = validation.compute_max_magnitude(image)
    response_bound = magnitude * float(np.abs(weights).sum())
    if not math.isfinite(response_bound):
        raise ValueError(
            f"the response overflows float64 for image values up to {magnitude:g}; "
            "scale the image down"
        )
    is_integral = image.dtype.kind != "f" and bool((weights == np.rint(weights)).all())
    is_exact = is_integral and response_bound < _EXACT_INTEGER_LIMIT
    tolerance = 0.0 if is_exact else validation.TIE_TOLERANCE * response_bound
    _, positions = find_correlation_maxima(validation.convert_image(image), weights, tolerance)
    if is_integral and not is_exact:  # Resolve float64 ties with arbitrary-precision integers.
        patches = sliding_window_view(image, weights.shape)[tuple(positions.T)].astype(object)
        sums = (patches * np.frompyfunc(int, 1, 1)(weights)).sum(axis=(1, 2))
        positions = positions[sums == sums.max()]
    return positions
