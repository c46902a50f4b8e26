"""Properties of every detector except `network`."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba.core.dispatcher import Dispatcher

from pipeline.detectors.warm_up import warm_up_detectors
from pipeline.imaging.frame import Frame
from pipeline.models.kernel import KernelModel, encode_kernel
from pipeline.targets import CENTER_COLUMNS, SIZE_COLUMNS, Field
from tests.support.shapes import Canvas, make_detector

# Its weights have a positive sum, so it also responds to a uniform bright region.
SPOT_MODEL = KernelModel(
    kernel=((-0.03, -0.05, -0.03), (-0.05, 0.45, -0.05), (-0.03, -0.05, -0.03)),
    threshold=0.4,
    input_offset=0,
    input_scale=64,
    tap_spacing=0.55,
    sizes=(0, 2),
)
DETECTOR_CASES = {
    "blob": ("blob", {"polarity": "both"}),
    "bar": ("bar", {"polarity": "both"}),
    "edge": ("edge", {"direction": "both"}),
    "blur": ("kernel", {}),
    "sharpen": ("kernel", {"preset": "sharpen"}),
    "sobel_x": ("kernel", {"preset": "sobel_x"}),
    "custom_weights": (
        "kernel",
        {"weights": [[1, -2, 0, 4], [0, 0, -7, 1]], "operation": "convolve"},
    ),
    "learned": ("kernel", {"model": "spot.json"}),
    "color": ("color", {}),
    "apriltag": ("apriltag", {}),
}


def make_case_detector(case, **input_settings):
    name, settings = DETECTOR_CASES[case]
    return make_detector(name, encode_kernel(SPOT_MODEL), input=input_settings, **settings)


def render_cluttered_frame():
    canvas = Canvas(640, 480, (40, 40, 40))
    canvas.draw_disc(200, 200, 70, (255, 140, 20)).draw_disc(330, 300, 40, (250, 250, 250))
    return canvas.draw_bar(500, 240, 20, 200, 10, (230, 230, 230)).to_frame(noise=2)


@pytest.fixture(scope="module")
def empty_frames():
    frames = {}
    for size in ((160, 120), (500, 375), (1280, 800)):
        for level in (0, 255):
            frames[size, level] = Canvas(*size, level).to_frame()
        for noise, level in ((3, 8), (10, 128), (40, 128), (25, 0)):
            frames[size, level, noise] = Canvas(*size, level).to_frame(noise)
        frames[size, "color noise"] = Canvas(*size, (90, 90, 90)).to_frame(15, quality=60)
        frames[size, "illumination gradient"] = Canvas(*size, 255).to_frame(light_falloff=1)
        frames[size, "noisy illumination gradient"] = Canvas(*size, 220).to_frame(
            6, light_falloff=0.8
        )
        ramp = np.linspace(0, 255, size[1]).astype(np.uint8)[:, None].repeat(size[0], axis=1)
        frames[size, "ramp"] = Frame.from_pixels(ramp)
        frames[size, "horizontal ramp"] = Frame.from_pixels(ramp).with_rotation(1)
        uniform_noise = np.random.default_rng(0).integers(0, 256, size[::-1], np.uint8)
        frames[size, "uniform noise"] = Frame.from_pixels(uniform_noise)
    return frames


@pytest.mark.parametrize("case", DETECTOR_CASES)
def test_blank_gradient_and_noise_frames_give_no_target(case, empty_frames):
    inputs = [
        {},
        {"reduce": 1},
        {"prefilter": "blur"},
        {"channel": "red"},
        {"prefilter": "sharpen"},
    ]
    # JPEG artefacts are real peaks when sharpened twice. The AprilTag library is slow on noise.
    inputs = {"sharpen": inputs[:-1], "apriltag": inputs[:1]}.get(case, inputs)
    false_positive_counts = {
        (name, str(settings)): count
        for settings in inputs
        for name, frame in empty_frames.items()
        if (count := len(make_case_detector(case, **settings).detect(frame)))
    }
    assert not false_positive_counts, "\n".join(map(str, false_positive_counts.items()))


@pytest.mark.parametrize("case", DETECTOR_CASES)
@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 2**32))
def test_any_small_frame_gives_valid_targets_and_feature_map(case, height, width, seed):
    blocks = np.random.default_rng(seed).choice([0, 128, 255], (8, 8, 3), p=[0.7, 0.1, 0.2])
    frame = Frame.from_pixels(blocks.repeat(5, 0).repeat(5, 1)[:height, :width].astype(np.uint8))
    targets = make_case_detector(case).detect(frame)
    assert np.isfinite(targets[:, : Field.TRACK_ID]).all()
    assert (targets[:, SIZE_COLUMNS] > 0).all()
    assert (np.diff([*targets[:, Field.SCORE], 0]) <= 0).all()
    feature_map = make_case_detector(case).feature_map(frame)
    assert (feature_map.shape, feature_map.dtype) == ((height, width), np.float32)


@pytest.mark.parametrize(
    "case", sorted(set(DETECTOR_CASES) - {"apriltag", "custom_weights", "sharpen"})
)
def test_cropping_preserves_frame_coordinates(case):
    frame = render_cluttered_frame()
    uncropped = make_case_detector(case).detect(frame)
    cropped = make_case_detector(case, crop=[0.1, 0.1, 1, 0.9]).detect(frame)
    assert np.hypot(*(uncropped[:, CENTER_COLUMNS] - cropped[0, CENTER_COLUMNS]).T).min() < 2
    assert make_case_detector(case).feature_map(frame).max() > 0


@pytest.mark.parametrize("case", DETECTOR_CASES)
def test_detector_is_thread_safe(case):
    detector, frame = make_case_detector(case), render_cluttered_frame()
    with ThreadPoolExecutor(3) as pool:
        for targets in pool.map(detector.detect, [frame] * 9):
            np.testing.assert_array_equal(targets, detector.detect(frame))


def test_no_setting_triggers_compilation_after_warm_up():
    def collect_signatures():
        modules = [module for name, module in sys.modules.items() if name.startswith("pipeline.")]
        loops = [
            value
            for module in modules
            for value in vars(module).values()
            if isinstance(value, Dispatcher)
        ]
        return {(loop.__name__, signature) for loop in loops for signature in loop.signatures}

    warm_up_detectors()
    before = collect_signatures()
    frames = (
        render_cluttered_frame(),
        render_cluttered_frame().with_rotation(1),
        Canvas(64, 48).draw_disc(30, 20, 9).to_frame(quality=None),
    )
    inputs = (
        {},
        {"reduce": 1, "prefilter": "sharpen"},
        {"reduce": 3, "channel": "#2040ff"},
        {"reduce": 64},
        {"crop": [0, 0, 0.001, 1]},
    )
    for case in DETECTOR_CASES:
        for settings in inputs:
            for frame in frames:
                make_case_detector(case, **settings).detect(frame)
                make_case_detector(case, **settings).feature_map(frame)
    assert collect_signatures() == before
