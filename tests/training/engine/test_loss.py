import numpy as np
import pytest

from pipeline.training.engine.loss import IGNORED_CLASS, compute_loss_and_gradient

BOXES = np.array([[0, 30.5, 41, 24, 30], [1, 60, 50, 70, 64], [IGNORED_CLASS, 4, 4, 6, 6]])


def evaluate_loss(head, boxes=BOXES):
    # Training passes non-contiguous views. The same layout here avoids a second compilation.
    padded = np.full((2, head.shape[0], head.shape[1] + 1, 8), 7, np.float32)
    padded[0, :, :-1] = head
    return compute_loss_and_gradient(padded[0, :, :-1], boxes, 2, padded[1, :, :-1]), padded[
        1, :, :-1
    ]


def test_the_gradient_matches_finite_differences():
    head = np.random.default_rng(0).normal(size=(10, 12, 8)).astype(np.float32)
    _, gradient = evaluate_loss(head)
    assert gradient[..., :6].any(axis=(0, 1)).all()
    for index in np.ndindex(head.shape):
        step = np.zeros_like(head)
        step[index] = 2**-12
        finite_difference = (evaluate_loss(head + step)[0] - evaluate_loss(head - step)[0]) * 2**11
        assert gradient[index] == pytest.approx(finite_difference, abs=2e-3), index


def test_the_minimum_is_a_peak_that_encodes_the_box():
    head = np.zeros((10, 12, 8), np.float32)
    for learning_rate in np.geomspace(3, 0.02, 600):
        head -= learning_rate * evaluate_loss(head, BOXES[:1])[1]
    assert np.unravel_index(head[..., 4].argmax(), (10, 12)) == (5, 4)
    assert (head[5, 4, :2] + (4, 5)) * 8 == pytest.approx((30.5, 41), abs=0.2)
    assert 48 * np.exp(head[5, 4, 2:4]) == pytest.approx((24, 30), rel=0.02)
    assert head[..., 5].max() < -1


def test_cells_near_an_ignored_box_have_no_gradient():
    _, gradient = evaluate_loss(np.ones((10, 12, 8), np.float32), BOXES[2:])
    assert not gradient[:2, :2].any()
    assert (gradient[3:, 3:, 4:6] > 0).all()
