"""SIMD vectors give the same bits as numpy's float32 arithmetic."""

import numba
import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from pipeline.convolution.interpolation import sample_bilinear
from pipeline.system.simd import (
    abs_lanes,
    floor_lanes,
    load_vector,
    rotate_lanes,
    select_lanes,
    store_vector,
    sum_lanes,
)

LANE_COUNT = 24


@numba.njit
def apply_operations(inputs, outputs):
    a, b = load_vector(inputs, 0, LANE_COUNT), load_vector(inputs, 1, LANE_COUNT)
    store_vector(outputs, 0, (a + b) * 3 - 0.5 / b)
    store_vector(outputs, 1, min(max(a, b), 2))
    store_vector(outputs, 2, select_lanes(a > b, abs_lanes(a), -7))
    store_vector(outputs, 3, floor_lanes(a) >= floor_lanes(b))
    store_vector(outputs, 4, rotate_lanes(a))
    return sum_lanes(a)


@numba.njit
def interpolate_points(image, points, output):
    x, y = load_vector(points, 0, LANE_COUNT), load_vector(points, 1, LANE_COUNT)
    store_vector(output, 0, sample_bilinear(image, x, y))


@pytest.mark.parametrize("seed", range(3))
def test_each_operation_matches_numpy(seed):
    a, b = inputs = np.random.default_rng(seed).normal(0, 2, (2, LANE_COUNT)).astype(np.float32)
    outputs = np.empty((5, LANE_COUNT), np.float32)
    assert apply_operations(inputs, outputs) == pytest.approx(a.sum(), abs=1e-5)
    expected = [
        (a + b) * 3 - 0.5 / b,
        np.maximum(a, b).clip(max=2),
        np.where(a > b, np.abs(a), -7),
        np.floor(a) >= np.floor(b),
        np.roll(a, 1),
    ]
    np.testing.assert_array_equal(outputs, expected)


@pytest.mark.parametrize("shape", [(2, 2), (7, 31), (300, 2)])
def test_bilinear_sampling_matches_scipy_and_clamps_to_the_image(shape):
    rng = np.random.default_rng(0)
    image, output = rng.integers(256, size=shape, dtype=np.uint8), np.empty(LANE_COUNT, np.float32)
    points = (rng.uniform(-0.3, 1.3, (2, LANE_COUNT)) * [[shape[1]], [shape[0]]]).astype(np.float32)
    points[:, :3] = [[np.inf, -np.inf, 1e30]]
    interpolate_points(image, points, output)
    expected = map_coordinates(image, points[::-1].clip(-1, 999), float, order=1, mode="nearest")
    np.testing.assert_allclose(output, expected, atol=0.01)
