"""Compile every loop that a detector can call, so that none is compiled while a camera runs."""

import numpy as np

from pipeline.convolution.classifier import train_classifier
from pipeline.convolution.reference import correlation2d
from pipeline.detectors import get_detector_class, parse_pipeline
from pipeline.imaging.frame import Frame
from pipeline.models.kernel import KernelModel, encode_kernel
from pipeline.settings.base import SettingsDict

# Together, these settings cover every branch that calls a compiled loop.
_WARM_UP_SETTINGS: tuple[SettingsDict, ...] = (
    {"detector": "blob", "input": {"channel": "red", "prefilter": "blur", "reduce": 2}},
    {"detector": "apriltag"},
    {"detector": "bar", "input": {"channel": "green"}},
    {"detector": "edge"},
    {"detector": "color"},
    {"detector": "kernel"},
    {"detector": "kernel", "model": "blank.json"},
)


def warm_up_detectors() -> None:
    """Fill the JIT cache, or load from it. The first run takes minutes on a Raspberry Pi."""
    frame = Frame.from_pixels(np.zeros((48, 64, 3), np.uint8))
    zero_model = KernelModel(
        kernel=((0, 0, 0),) * 3,
        threshold=1,
        input_offset=0,
        input_scale=1,
        tap_spacing=1,
        sizes=(0, 1),
    )
    for values in _WARM_UP_SETTINGS:
        settings = parse_pipeline({"name": "warm-up", **values})
        detector = get_detector_class(settings.detector)(settings, encode_kernel(zero_model))
        detector.warm_up()
        detector.detect(frame)
        detector.feature_map(frame)
    # The web page calls the reference functions while the cameras run.
    image = np.zeros((3, 3), np.uint8)
    correlation2d(image, train_classifier([image], [0], epochs=1))
