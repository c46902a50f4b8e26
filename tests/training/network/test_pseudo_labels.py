import numpy as np
import pytest

from pipeline.models.inference import NetworkSession
from pipeline.training.engine.loss import IGNORED_CLASS
from pipeline.training.network.initialization import read_network
from pipeline.training.network.pseudo_labels import (
    assign_pseudo_labels,
    detect_in_two_views,
    find_similar_neighbours,
)
from tests.support.scenes import MODEL_V1, render_labelled_scene


def make_detections(*scores, x=0.5):
    """One frame for each score, with one object, or with none for a score of 0."""
    return [np.array([[0, x, 0.5, 0.1, 0.1, score]])[: int(score > 0)] for score in scores]


def list_class_ids(detections, is_similar):
    labels = assign_pseudo_labels(detections, np.full(len(detections) - 1, is_similar), 0.8)
    return [boxes[:, 0].tolist() for boxes in labels]


def test_the_two_views_merge_into_one_box_for_each_object():
    session, (frame, boxes) = NetworkSession(read_network(MODEL_V1)), render_labelled_scene(20_000)
    pixels = frame.decode(color=True).pixels
    merged = detect_in_two_views(lambda view: session.detect_targets(view, 0.4), pixels)
    np.testing.assert_allclose(
        merged[merged[:, 1].argsort(), :5], boxes[boxes[:, 1].argsort()], atol=0.02
    )
    assert merged[:, 5].min() > 0.6


def test_an_object_in_only_one_view_has_half_its_score():
    session = NetworkSession(read_network(MODEL_V1))
    pixels = render_labelled_scene(20_000)[0].decode(color=True).pixels
    merged = detect_in_two_views(
        lambda view: session.detect_targets(view, 0.4 if view is pixels else 0.9999), pixels
    )
    assert merged[:, 5] == pytest.approx(session.detect_targets(pixels, 0.4)[:, 4] / 2)


def test_an_uncertain_object_is_ignored_and_a_certain_one_is_a_label():
    assert list_class_ids(make_detections(0.9, 0.6, 0.3), False) == [[0], [IGNORED_CLASS], []]


def test_neighbouring_frames_confirm_an_uncertain_object():
    assert list_class_ids(make_detections(0.9, 0.6, 0.9), True) == [[0], [0], [0]]


def test_an_object_in_one_of_several_similar_frames_is_ignored_in_all():
    assert list_class_ids(make_detections(0, 0.7, 0), True) == [[IGNORED_CLASS]] * 3


def test_only_frames_of_the_same_scene_are_neighbours():
    first, other = (render_labelled_scene(seed)[0].decode(color=False).pixels for seed in (1, 2))
    images = [first, np.roll(first, 2, axis=1) // 2, other, np.zeros((5, 5), np.uint8)]
    assert find_similar_neighbours(images).tolist() == [True, False, False]
