"""A colour's name covers what real cameras make of that colour, and no other."""

import numpy as np
import pytest

from pipeline.detectors import get_detector_class, parse_pipeline
from pipeline.detectors.preprocess import preprocess_frame
from pipeline.imaging.frame import Frame
from pipeline.settings.input import InputSettings
from pipeline.sources.images import read_image
from pipeline.targets import Field
from tests.conftest import CASES_DIRECTORY


def compute_similarity(channel, rgb):
    frame = Frame.from_pixels(np.full((4, 4, 3), rgb, np.uint8))
    return preprocess_frame(frame, InputSettings(channel=channel)).pixels[0, 0]


def test_tape_under_a_green_ring_light_is_found():
    settings = parse_pipeline({"name": "tape", "detector": "bar", "input": {"channel": "green"}})
    frame = read_image(CASES_DIRECTORY / "green-tape/tape.png")
    targets = get_detector_class("bar")(settings, None).detect(frame)
    assert sorted(targets[:, Field.X]) == pytest.approx([100, 220], abs=2)


@pytest.mark.parametrize(
    ("channel", "matching", "other"),
    [
        ("green", [(18, 255, 212), (140, 255, 30)], [(255, 230, 20), (20, 110, 255)]),
        ("blue", [(20, 190, 255), (20, 20, 255)], [(20, 255, 170), (200, 20, 255)]),
        ("red", [(255, 20, 80), (255, 70, 20)], [(255, 210, 20), (200, 20, 255)]),
        ("yellow", [(255, 160, 20), (225, 255, 20)], [(255, 40, 20), (60, 255, 20)]),
        ("orange", [(255, 50, 20), (255, 160, 20)], [(225, 255, 20), (255, 20, 140)]),
        ("purple", [(40, 20, 255), (180, 20, 255)], [(20, 170, 255), (255, 20, 140)]),
    ],
)
def test_name_matches_the_usual_hue_shifts_only(channel, matching, other):
    assert min(compute_similarity(channel, rgb) for rgb in matching) > 110
    assert max(compute_similarity(channel, rgb) for rgb in [*other, (250, 250, 250)]) < 30
