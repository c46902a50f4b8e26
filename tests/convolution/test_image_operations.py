"""The detectors' image operations, compared with OpenCV and SciPy."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from pipeline.convolution.colors import threshold_hsv
from pipeline.convolution.component_boxes import (
    BOX_AREA,
    BOX_HEIGHT,
    BOX_TILT_DEG,
    BOX_WIDTH,
    find_component_boxes,
)
from pipeline.convolution.gradients import compute_gradients
from pipeline.convolution.kernels import PRESETS
from pipeline.convolution.morphology import open_mask
from pipeline.convolution.noise import estimate_noise
from pipeline.convolution.prefilter import apply_prefilter
from pipeline.convolution.pyramid import build_pyramid
from pipeline.system.jit import as_readonly_contiguous


@st.composite
def generate_images(draw, min_side=1, channels=()):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = draw(st.integers(min_side, 20)), draw(st.integers(min_side, 150)), *channels
    levels = draw(st.sampled_from([range(256), (0, 255), (255,), (0, 255, 255, 255, 255)]))
    return as_readonly_contiguous(rng.choice(levels, shape), np.uint8)


@given(generate_images() | generate_images(channels=(3,)), st.sampled_from(["blur", "sharpen"]))
def test_prefilters_match_scipy(image, name):
    kernel = PRESETS[name].reshape(3, 3, *[1] * (image.ndim - 2))
    expected = ndimage.correlate(image.astype(float), kernel, mode="nearest")
    assert_allclose(apply_prefilter(image, name), expected.clip(0, 255), atol=0.5)


@given(generate_images(min_side=3))
def test_sobel_gradients_match_opencv(image):
    expected = [cv2.Sobel(image, cv2.CV_16S, *order)[1:-1, 1:-1] for order in ((1, 0), (0, 1))]
    assert_array_equal(compute_gradients(image, 2)[:, 1:-1, 1:-1], expected)


@given(generate_images(min_side=2))
def test_pyramid_level_matches_binomial_filter(image):
    weights = np.outer([1, 3, 3, 1], [1, 3, 3, 1]) / 64
    smoothed = ndimage.correlate(image.astype(float), weights, mode="nearest")
    assert_allclose(build_pyramid(image, 1)[1], smoothed[1::2, 1::2], atol=0.5)


@given(generate_images())
def test_opening_and_component_boxes_match_opencv_and_scipy(image):
    mask = (image > 160).astype(np.uint8)
    assert_array_equal(open_mask(mask), cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((3, 3))))
    expected = [
        [(x.start + x.stop - 1) / 2, (y.start + y.stop - 1) / 2, x.stop - x.start, y.stop - y.start]
        for y, x in ndimage.find_objects(ndimage.label(mask, np.ones((3, 3)))[0])
    ]
    for box, upright in zip(find_component_boxes(mask, 0.0), expected, strict=True):
        if box[BOX_TILT_DEG] == 0:
            assert box[:BOX_AREA].tolist() == upright
        else:
            assert box[BOX_WIDTH] * box[BOX_HEIGHT] < 0.93 * upright[2] * upright[3]


@pytest.mark.parametrize(
    "hue", [(0, 22), (118, 135), (170, 10), (0, 180), (150, 180), (180, 5), (60, 60)]
)
def test_hsv_ranges_agree_with_opencv(hue):
    rgb = as_readonly_contiguous(np.random.default_rng(0).integers(0, 256, (300, 301, 3)), np.uint8)
    h, s, v = cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV))
    hues = np.arange(hue[0], hue[1] + 1 + 180 * (hue[0] > hue[1])) % 180
    expected = np.isin(h, hues) & (s >= 60) & (s <= 240) & (v >= 40) & (v <= 250)
    mask = threshold_hsv(rgb, np.array([hue, (60, 240), (40, 250)], np.float32))
    # OpenCV divides by lookup table, and rounds ties differently.
    assert np.mean(mask != expected) < 0.001


@pytest.mark.parametrize("sigma", [0, 3, 20])
def test_noise_estimate_ignores_illumination_gradient(sigma):
    image = np.linspace(80, 170, 320) + np.random.default_rng(0).normal(0, sigma, (200, 320))
    assert estimate_noise(as_readonly_contiguous(image, np.uint8)) == pytest.approx(
        sigma, rel=0.15, abs=0.5
    )
