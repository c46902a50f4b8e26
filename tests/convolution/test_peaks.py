import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage

from pipeline.convolution.peaks import find_local_maxima, suppress_overlaps

EIGHT_CONNECTIVITY = np.ones((3, 3), bool)


@given(arrays(float, array_shapes(min_dims=2, max_dims=2, max_side=20), elements=st.integers(0, 4)))
def test_each_plateau_with_no_higher_neighbour_gives_one_peak(response):
    expected = []
    for level in (2, 3, 4):
        labels, label_count = ndimage.label(response == level, EIGHT_CONNECTIVITY)
        for plateau in (labels == index + 1 for index in range(label_count)):
            if response[ndimage.binary_dilation(plateau, EIGHT_CONNECTIVITY)].max() == level:
                expected.append((level, *np.argwhere(plateau).mean(axis=0)))
    xs, ys, scores = find_local_maxima(response.astype(np.float32), 1.0).T
    assert sorted(scores) == sorted(level for level, _, _ in expected)
    for level, y, x in expected:
        assert ((scores == level) & (abs(xs - x) <= 0.5) & (abs(ys - y) <= 0.5)).any()


def test_parabola_peak_has_subpixel_position():
    rows, columns = np.ogrid[:9, :12]
    response = np.float32(50 - (columns - 7.3) ** 2 - (rows - 2.6) ** 2)
    ((x, y, _),) = find_local_maxima(response, 0.0)
    assert (x, y) == pytest.approx((7.3, 2.6), 1e-4)


def test_nan_is_not_a_peak():
    peaks = find_local_maxima(np.float32([[1, 0, np.nan, 3, 0, 2]]), 0.0)
    assert peaks.tolist() == [[0, 0, 1], [3, 0, 3], [5, 0, 2]]


def test_suppressed_ellipse_does_not_suppress_others():
    chain = [0, 4, 8], [0, 0, 0], [10, 10, 10], [2, 2, 2]
    assert suppress_overlaps(*chain, [3, 2, 1]).tolist() == [0, 2]
    assert suppress_overlaps(*chain, [1, 3, 2]).tolist() == [1]


def test_enclosing_ellipse_with_lower_score_is_suppressed_only_if_symmetric():
    pair = [0, 5], [0, 0], [4, 20], [4, 20], [2, 1]
    assert suppress_overlaps(*pair).tolist() == [0, 1]
    assert suppress_overlaps(*pair, symmetric=True).tolist() == [0]
