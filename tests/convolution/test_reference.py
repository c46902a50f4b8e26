import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

from pipeline import (
    convolve2d,
    correlation2d,
    detect_bar,
    detect_bar_gradient,
    detect_blob,
    predict,
)

SOBEL = [[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]
ODD_SIZES = st.integers(0, 10).map(lambda radius: 2 * radius + 1)


def correlate_naively(image, kernel):
    image, kernel = np.asarray(image, float), np.asarray(kernel, float)
    return np.einsum("yxij,ij->yx", sliding_window_view(image, kernel.shape), kernel)


def find_maxima_naively(image, weights):
    response = correlate_naively(image, np.flip(weights))
    return np.argwhere(response == response.max())


@st.composite
def generate_images(draw, min_side, dtypes=("u1", "?", "i1", "u2", "i8", "f4", "f8", ">f8")):
    """Generate integer values, so ties are exact, in any memory layout and across SIMD widths."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = min_side + draw(st.integers(0, 12)), min_side + draw(st.integers(0, 140))
    levels = draw(
        st.sampled_from(
            [range(256), (0, 255), (255,), (0,), (255,) * 30 + (254,), (0,) * 99 + (9,)]
        )
    )
    image = rng.choice(levels, shape).astype(draw(st.sampled_from(dtypes)))
    image = draw(st.sampled_from([image, image[::-1, ::-1], np.asfortranarray(image)]))
    image.setflags(write=draw(st.booleans()))
    return image


@given(st.data(), st.integers(1, 8), st.integers(1, 8))
def test_correlation_convolution_and_predict_match_naive_sums(data, rows, columns):
    image = data.draw(generate_images(max(rows, columns)))
    kernel = np.random.default_rng(rows * 9 + columns).normal(size=(rows, columns))
    original = image.copy()
    convolved = correlate_naively(image, np.flip(kernel))
    assert_allclose(correlation2d(image, kernel), correlate_naively(image, kernel), 1e-13, 1e-10)
    assert_allclose(convolve2d(image, kernel), convolved, 1e-13, 1e-10)
    assert predict(image, kernel, 7) == (convolved.max() > 7, pytest.approx(convolved.max(), 1e-12))
    assert_array_equal(image, original)


@pytest.mark.parametrize("dtypes", [("u1",), ("?", "i1", "u2", "i8", "f4", "f8")])
@given(st.data(), ODD_SIZES)
def test_blob_and_bar_give_every_maximum(dtypes, data, k):
    image = data.draw(generate_images(k, dtypes))
    dy, dx = np.mgrid[:k, :k] - k // 2
    for detect, mask in ((detect_blob, dx**2 + dy**2 <= (k // 2) ** 2), (detect_bar, dx == 0)):
        kernel, positions = detect(image, k)
        assert_array_equal(kernel, mask / mask.sum())
        assert_array_equal(positions, find_maxima_naively(image, mask))


@pytest.mark.parametrize("dtypes", [("u1",), ("?", "i1", "i8", "f8")])
@given(st.data(), st.sampled_from([2, 1, 0, -3, 0.5, 126, -126, 127, 1000]))
def test_gradient_gives_every_maximum(dtypes, data, scale):
    image = data.draw(generate_images(3, dtypes))
    kernel, positions = detect_bar_gradient(image, scale)
    assert_array_equal(kernel, [[-1, 0, 1], [-scale, 0, scale], [-1, 0, 1]])
    assert_array_equal(positions, find_maxima_naively(image, kernel))


@pytest.mark.parametrize("k", [17, 19, 31, 63, 65, 259])
def test_large_discs_on_a_saturated_image_do_not_overflow(k):
    image = np.full((k + 1, k + 3), 255, np.uint8)
    image[:, : k // 2] = 0
    kernel, positions = detect_blob(image, k)
    assert_array_equal(positions, find_maxima_naively(image, kernel > 0))


def test_results_match_known_values():
    step = [[20, 100, 200]] * 3
    assert correlation2d(np.full((3, 3), 100), SOBEL) == 0
    assert (correlation2d(step, SOBEL), convolve2d(step, SOBEL)) == (720, -720)
    rows, columns = np.ogrid[:100, :100]
    assert detect_blob(np.hypot(rows - 50, columns - 50) <= 5, 11)[1].tolist() == [[45, 45]]
    assert set(detect_bar_gradient((columns == 5) + 0 * rows)[1][:, 1]) == {5}


def test_floats_tie_despite_rounding_but_integers_only_exactly():
    image = np.zeros((3, 9))
    image[:, 1], image[:, 7] = (0.1, 0.2, 0.3), (0.3, 0.2, 0.1)
    assert detect_bar(image, 3)[1].tolist() == [[0, 0], [0, 6]]
    for magnitude in (10**14, 2**62):
        assert detect_blob([[magnitude, magnitude + 1, magnitude]], 1)[1].tolist() == [[0, 1]]


def test_predict_distinguishes_peaks_below_float32_precision():
    image = np.zeros((9, 9), np.uint8)
    image[1, 4], image[6, 4:6] = 255, (255, 1)
    assert predict(image, [[1e-9, 1]])[1] == pytest.approx(255 + 1e-9, abs=1e-12)


def test_nan_and_infinity_propagate_only_under_the_kernel():
    image = np.ones((4, 6))
    image[0, 0], image[3, 5] = np.nan, np.inf
    assert_array_equal(
        correlation2d(image, np.ones((2, 2))), correlate_naively(image, np.ones((2, 2)))
    )


def test_returned_kernel_is_a_copy():
    detect_blob(np.ones((5, 5)))[0][:] = 0
    assert detect_blob(np.ones((5, 5)))[0].sum() == pytest.approx(1)


@pytest.mark.parametrize(
    "function",
    [detect_blob, detect_bar, detect_bar_gradient, lambda image: predict(image, SOBEL)],
)
@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.ones(9), "2-D"),
        (np.ones((9, 9, 3)), "2-D"),
        (np.ones((0, 9)), "empty"),
        (np.ones((2, 9)), "smaller"),
        (np.ones((9, 9), complex), "real"),
        (np.where(np.eye(9), np.nan, 1), "NaN"),
    ],
)
def test_invalid_images_are_rejected_with_the_cause(function, image, message):
    with pytest.raises(ValueError, match=message):
        function(image)


@pytest.mark.parametrize("k", [0, -3, 4, 2.5])
def test_k_must_be_odd_and_positive(k):
    for detect in (detect_blob, detect_bar):
        with pytest.raises(ValueError, match="odd"):
            detect(np.ones((9, 9)), k)
