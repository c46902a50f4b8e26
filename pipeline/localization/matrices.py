"""Operations on small matrices and (4, 4) transforms, for compiled loops.

numba's own matrix product needs SciPy, and its slice assignment takes seconds to compile.
"""

import numpy as np
from numpy.typing import NDArray

from pipeline.system.jit import compiled

Matrix = NDArray[np.float64]

compiled_helper = compiled(allocates=False, no_cpython_wrapper=True)
"""For a function that only compiled code may call. Its Python wrapper would have to unbox tuples of
arrays, which takes longer to compile than the function does."""


@compiled_helper
def copy_matrix(source: Matrix, destination: Matrix) -> None:
    """Copy a two-dimensional array into another of the same shape."""
    for i in range(source.shape[0]):
        for j in range(source.shape[1]):
            destination[i, j] = source[i, j]


@compiled_helper
def multiply_column(left: Matrix, right: Matrix, column: int) -> tuple[float, float, float]:
    """Return the first three rows of one column of the product of two transforms."""
    x = y = z = 0.0
    for k in range(4):
        value = right[k, column]
        x, y, z = x + left[0, k] * value, y + left[1, k] * value, z + left[2, k] * value
    return x, y, z


@compiled_helper
def compose_transforms(a_to_b: Matrix, b_to_c: Matrix, a_to_c: Matrix) -> None:
    """Fill `a_to_c`, which must not be one of the inputs."""
    for column in range(4):
        x, y, z = multiply_column(a_to_b, b_to_c, column)
        a_to_c[0, column], a_to_c[1, column], a_to_c[2, column] = x, y, z
        a_to_c[3, column] = b_to_c[3, column]


@compiled_helper
def invert_transform_into(a_to_b: Matrix, b_to_a: Matrix) -> None:
    """Fill `b_to_a`, which must not be `a_to_b`."""
    for i in range(3):
        b_to_a[i, 3] = b_to_a[3, i] = 0.0
        for j in range(3):
            b_to_a[i, j] = a_to_b[j, i]
            b_to_a[i, 3] -= a_to_b[j, i] * a_to_b[j, 3]
    b_to_a[3, 3] = 1.0


@compiled_helper
def compute_distance(first: Matrix, second: Matrix) -> float:
    """Return the distance between the origins of two transforms."""
    total = 0.0
    for axis in range(3):
        total += (first[axis, 3] - second[axis, 3]) ** 2
    return float(np.sqrt(total))


@compiled_helper
def compute_rotation_difference(first: Matrix, second: Matrix) -> float:
    """Return 2 sin(angle / 2) of the rotation between two transforms: the angle, if it is small."""
    total = 0.0
    for i in range(3):
        for j in range(3):
            total += (first[i, j] - second[i, j]) ** 2
    return float(np.sqrt(total / 2))
