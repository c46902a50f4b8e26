import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.targets import Field, make_targets
from pipeline.training.evaluation.metrics import (
    MatchCounts,
    compute_f1_by_threshold,
    count_matches,
    match_targets,
)

WIDE_BOX = [0, 100, 100, 80, 20]


def build_targets(*rows):
    """Build a target table from (x, y, score, class_id) rows."""
    x, y, score, class_id = np.reshape(rows, (-1, 4)).T
    return make_targets(x, y, 10, 10, score, class_id)


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [(139, 100, True), (100, 109, True), (100, 111, False), (135, 108, False)],
)
def test_target_centre_must_be_inside_the_inscribed_ellipse(x, y, expected):
    matching = match_targets(build_targets((x, y, 1, 0)), np.array([WIDE_BOX]))
    assert matching.is_true_positive.tolist() == [expected]


def test_highest_scoring_target_matches_the_nearest_box():
    boxes = np.array([WIDE_BOX, [0, 130, 100, 80, 20]])
    matching = match_targets(build_targets((160, 100, 0.5, 0), (120, 100, 0.9, 0)), boxes)
    assert matching.box_indices.tolist() == [1, -1]
    assert matching.missed_boxes.tolist() == [WIDE_BOX]
    assert matching.centre_errors_px.tolist() == [10]


def test_classes_must_be_equal_unless_any_class_is_set():
    cube = build_targets((100, 100, 1, 1))
    boxes = np.array([WIDE_BOX])
    assert count_matches([match_targets(cube, boxes)]) == MatchCounts(0, 1, 1)
    assert count_matches([match_targets(cube, boxes, any_class=True)]) == MatchCounts(1, 1, 1)


def test_precision_recall_and_f1_follow_from_the_counts():
    counts = MatchCounts(true_positive_count=3, target_count=4, box_count=6)
    assert (counts.precision, counts.recall, counts.f1) == (0.75, 0.5, 0.6)
    assert count_matches([]).f1 == 0


COORDINATES = st.floats(0, 50)


@given(
    st.lists(st.tuples(COORDINATES, COORDINATES, st.floats(0, 1), st.integers(0, 1)), max_size=8),
    st.lists(
        st.tuples(st.integers(0, 1), COORDINATES, COORDINATES, st.just(40), st.just(30)), max_size=5
    ),
    st.floats(0, 1),
)
def test_f1_curve_equals_rematching_at_each_threshold(rows, boxes, threshold):
    targets, boxes = build_targets(*rows), np.reshape(boxes, (-1, 5))
    expected_counts = count_matches(
        [match_targets(targets[targets[:, Field.SCORE] > threshold], boxes)]
    )
    f1_curve = compute_f1_by_threshold([match_targets(targets, boxes)], [threshold])
    assert f1_curve == pytest.approx([expected_counts.f1])
