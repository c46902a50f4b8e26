"""Validation of the reference functions' arguments, and their conversion for the compiled loops."""

import math
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pipeline.system.jit import as_readonly_contiguous

TIE_TOLERANCE = 1e-12
"""Responses are tied if they differ by at most this fraction of max|image| * sum|kernel|."""


def validate_matrix(values: ArrayLike, parameter_name: str) -> NDArray[Any]:
    """Return `values` as a non-empty 2-D array of real numbers, without a copy if possible."""
    array = np.asarray(values)
    if array.ndim != 2:
        hint = "; for a colour image, select or average its channels" if array.ndim == 3 else ""
        raise ValueError(f"{parameter_name} must be 2-D; got shape {array.shape}{hint}")
    if array.size == 0:
        raise ValueError(f"{parameter_name} must not be empty; got shape {array.shape}")
    if array.dtype.kind in "uifb":
        return array
    if array.dtype.kind == "O" and all(hasattr(value, "__float__") for value in array.flat):
        return array.astype(np.float64)
    raise ValueError(f"{parameter_name} must contain real numbers; got dtype {array.dtype}")


def validate_image(values: ArrayLike, kernel_shape: tuple[int, ...]) -> NDArray[Any]:
    """Return `values` as a real 2-D array that is at least as large as `kernel_shape`."""
    image = validate_matrix(values, "image")
    if image.shape[0] < kernel_shape[0] or image.shape[1] < kernel_shape[1]:
        raise ValueError(
            f"image shape {image.shape} is smaller than kernel shape {kernel_shape}; "
            "use a larger image or a smaller kernel"
        )
    return image


def validate_kernel_size(k: int) -> int:
    if not (isinstance(k, int | Integral) and k > 0 and k % 2):
        raise ValueError(f"k must be a positive odd integer; got {k!r}")
    return int(k)


def is_8_bit(image: NDArray[Any]) -> bool:
    """Return whether the dtype is uint8 or bool, which the uint8 loops accept."""
    return image.dtype.char in "B?"


def convert_image(image: NDArray[Any]) -> NDArray[Any]:
    """Convert to uint8, float32 or float64: the dtypes that the correlation loops accept."""
    if is_8_bit(image):
        return as_readonly_contiguous(image, np.uint8)
    return as_readonly_contiguous(image, np.float32 if image.dtype.char in "ef" else np.float64)


def flip_kernel(kernel: NDArray[Any]) -> NDArray[np.float64]:
    """Rotate by 180 degrees, which converts between correlation and convolution."""
    return as_readonly_contiguous(kernel[::-1, ::-1], np.float64)


def compute_max_magnitude(image: NDArray[Any]) -> float:
    """Return the maximum absolute value. Raise ValueError if it is not finite."""
    magnitude = max(float(image.max()), -float(image.min()))
    if not math.isfinite(magnitude):
        raise ValueError(
            "image contains NaN or infinity, so its maximum response is undefined; "
            "all values must be finite"
        )
    return magnitude
