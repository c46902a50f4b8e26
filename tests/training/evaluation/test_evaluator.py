import numpy as np
import pytest
from PIL import Image

from pipeline.errors import WaldoError
from pipeline.targets import make_targets
from pipeline.training.data.dataset import Example
from pipeline.training.evaluation.error_sheet import find_worst_errors, render_error_sheet
from pipeline.training.evaluation.evaluator import evaluate_detector

CLASSES = ("cone", "cube")


@pytest.fixture
def examples(tmp_path):
    """Cones centred on pixels (19.5, 49.5) and (99.5, 49.5), and a cube on (159.5, 49.5)."""
    Image.new("RGB", (200, 100)).save(tmp_path / "a.png")
    boxes = [[0, 0.1, 0.5, 0.1, 0.2], [0, 0.5, 0.5, 0.2, 0.4], [1, 0.8, 0.5, 0.1, 0.2]]
    return [Example(tmp_path / "a.png", np.array(boxes))]


def detect_fixed_targets(_frame):
    """Return class 1 on the first cone, class 0 on the cube, and class 0 on the background."""
    return make_targets([22.5, 159.5, 60], [53.5, 49.5, 5], 9, 9, [0.9, 0.8, 0.7], [1, 0, 0])


def get_class_counts(summary):
    return {
        name: (metrics["right"], metrics["targets"], metrics["boxes"])
        for name, metrics in summary["classes"].items()
    }


def test_classes_are_mapped_by_name(examples):
    summary = evaluate_detector(detect_fixed_targets, ("Cube", "cone"), examples, CLASSES).to_dict()
    assert get_class_counts(summary) == {"cone": (1, 1, 2), "cube": (1, 2, 1)}
    assert summary["f1"] == pytest.approx(2 / 3)
    assert summary["classes"]["cone"]["centre_error_px"] == pytest.approx(5)
    assert summary["classes"]["cone"]["centre_error_percent"] == pytest.approx(25)


def test_classless_detector_has_per_class_recall_but_only_overall_precision(examples):
    summary = evaluate_detector(detect_fixed_targets, (), examples, CLASSES).to_dict()
    assert get_class_counts(summary) == {"cone": (1, None, 2), "cube": (1, None, 1)}
    assert summary["precision"] == pytest.approx(2 / 3)


def test_selected_classes_restrict_the_evaluation(examples):
    assert get_class_counts(
        evaluate_detector(detect_fixed_targets, (), examples, CLASSES, ["Cone"]).to_dict()
    ) == {"cone": (1, 3, 2)}
    with pytest.raises(WaldoError, match="did you mean 'cone'"):
        evaluate_detector(detect_fixed_targets, (), examples, CLASSES, ["cones"])


def test_targets_of_a_class_missing_from_the_dataset_are_false_positives(examples):
    summary = evaluate_detector(
        detect_fixed_targets, ("robot", "cone"), examples, CLASSES
    ).to_dict()
    assert get_class_counts(summary) == {"cone": (1, 1, 2), "cube": (0, 0, 1), "robot": (0, 2, 0)}


def test_detector_with_no_shared_class_is_rejected(examples):
    with pytest.raises(WaldoError, match="finds note, robot, but the data set has cone, cube"):
        evaluate_detector(detect_fixed_targets, ("note", "robot"), examples, CLASSES)


def test_error_sheet_lists_false_negatives_by_size_then_false_positives_by_score(examples):
    evaluation = evaluate_detector(detect_fixed_targets, ("robot", "cone"), examples, CLASSES)
    captions = [error.caption for error in find_worst_errors(evaluation, 3)]
    assert captions == ["missed cone", "missed cube", "false robot, score 0.8"]
    colors = {
        color for _, color in render_error_sheet(evaluation).crop((0, 40, 1200, 230)).getcolors()
    }
    assert {(255, 208, 0), (255, 64, 64)} <= colors
