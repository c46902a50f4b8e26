"""The passes of coarse-to-fine inference and their fused scores, with a scripted network."""

import math

import numpy as np
import pytest

from pipeline.imaging.frame import ImageRegion
from pipeline.models.network import ModelMetadata
from pipeline.models.refinement import detect_coarse_to_fine
from pipeline.targets import BOX_COLUMNS, Field

CENTRE_PX = (640, 384)


class ScriptedSession:
    """Reports the white square of its input, with the score that `scores` gives for its side."""

    metadata = ModelMetadata(classes=("piece",), input="gray", refine_below_px=22)

    def __init__(self, scores):
        self.scores, self.shapes = scores, []

    def compute_head(self, pixels):
        self.shapes.append(pixels.shape)
        head = np.full((5, *(-(-side // 8) for side in pixels.shape)), -9, np.float32)
        rows, columns = np.nonzero(pixels)
        size_px, x, y = np.ptp(rows) + 1, columns.mean() / 8, rows.mean() / 8
        score, log_size = self.scores[size_px], math.log(size_px / 48)
        cell = x - round(x), y - round(y), log_size, log_size, math.log(score / (1 - score))
        head[:, round(y), round(x)] = cell
        return head


def render_square(size_px, scale):
    pixels = np.zeros((800 // scale, 1280 // scale), np.uint8)
    left, top = ((centre - size_px // 2) // scale for centre in CENTRE_PX)
    pixels[top : top + size_px // scale, left : left + size_px // scale] = 255
    return ImageRegion(pixels, scale)


def detect_square(session, size_px, threshold=0.5):
    coarse, fine = (render_square(size_px, scale) for scale in (4, 2))
    return detect_coarse_to_fine(session, coarse, lambda: fine, threshold)


def test_a_target_of_medium_size_has_one_pass_and_its_score():
    session = ScriptedSession({40: 0.55})
    (target,) = detect_square(session, 160)
    assert session.shapes == [(200, 320)]
    assert target[Field.SCORE] == pytest.approx(0.55)


def test_a_certain_large_target_has_one_pass_and_a_higher_score():
    session = ScriptedSession({80: 0.8})
    (target,) = detect_square(session, 320)
    assert session.shapes == [(200, 320)]
    assert 0.81 < target[Field.SCORE] < 0.85


def test_an_uncertain_large_target_is_confirmed_at_half_size():
    session = ScriptedSession({80: 0.4, 40: 0.8})
    (target,) = detect_square(session, 320)
    assert session.shapes == [(200, 320), (100, 160)]
    assert target[BOX_COLUMNS] == pytest.approx((*CENTRE_PX, 320, 320), abs=1)
    assert target[Field.SCORE] == pytest.approx(0.6, abs=0.05)


def test_a_target_that_only_one_pass_finds_is_rejected():
    assert len(detect_square(ScriptedSession({80: 0.58, 40: 0.1}), 320)) == 0
    assert len(detect_square(ScriptedSession({20: 0.31, 40: 0.62}), 80)) == 0


def test_a_target_that_is_tiny_in_the_first_pass_has_the_score_of_the_second():
    session = ScriptedSession({8: 0.31, 16: 0.8})
    (target,) = detect_square(session, 32)
    assert max(session.shapes[1]) < 160
    assert target[BOX_COLUMNS] == pytest.approx((*CENTRE_PX, 32, 32), abs=1)
    assert target[Field.SCORE] == pytest.approx(0.8, abs=0.1)


@pytest.mark.parametrize("threshold", [0.1, 0.3, 0.5])
def test_the_threshold_does_not_change_a_score(threshold):
    (target,) = detect_square(ScriptedSession({20: 0.5, 40: 0.9}), 80, threshold)
    (expected,) = detect_square(ScriptedSession({20: 0.5, 40: 0.9}), 80, 0.6)
    assert target[Field.SCORE] == expected[Field.SCORE]
