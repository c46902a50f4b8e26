import numpy as np
import pytest
from PIL import Image

from pipeline.models.layers import BOX_CHANNELS, HEAD_NAME
from pipeline.sources.images import read_image
from pipeline.training.data.dataset import Example
from pipeline.training.network.initialization import read_network
from pipeline.training.network.validator import Validator
from tests.support.scenes import MODEL_V1, render_faded_balls, write_example


@pytest.fixture
def examples(tmp_path):
    return [
        write_example(tmp_path / f"{seed}.jpg", tmp_path / f"{seed}.txt", seed)
        for seed in range(30)
    ]


def evaluate_shifted_model(examples, logit_shift, training=(), unlabelled_images=()):
    """Add `logit_shift` to the class logits of MODEL_V1, whose scores on objects are near 0.9."""
    model = read_network(MODEL_V1)
    model.matrices[HEAD_NAME][-1, BOX_CHANNELS:] += logit_shift
    return Validator(model.metadata, examples, training, unlabelled_images).evaluate_model(model)


def test_an_underconfident_model_gets_a_low_threshold(examples):
    result = evaluate_shifted_model(examples, -2.5)
    assert result.model.metadata.threshold < 0.4
    assert result.f1 > 0.9


def test_one_object_keeps_the_threshold_near_the_prior(examples):
    single_object = Example(examples[0].image_path, examples[0].boxes[:1])
    assert evaluate_shifted_model([single_object], -2.5).model.metadata.threshold == pytest.approx(
        0.5, abs=0.06
    )


@pytest.mark.parametrize(
    ("logit_shift", "expected"), [(2, 0.65), (-2, 0.45), (-20, 0.45)], ids=["high", "low", "none"]
)
def test_without_held_out_objects_the_training_scores_set_the_threshold(
    examples, logit_shift, expected
):
    empty = Example(examples[0].image_path, np.empty((0, 5)))
    result = evaluate_shifted_model([empty], logit_shift, examples)
    assert result.model.metadata.threshold == expected


def test_with_many_held_out_objects_the_training_scores_have_no_effect(examples):
    first, second = (evaluate_shifted_model(examples * 2, 2, each) for each in (examples, ()))
    assert first.model.metadata.threshold == second.model.metadata.threshold


def test_uncertain_frames_lower_the_threshold_only_if_all_frames_are_uncertain(examples, tmp_path):
    faded_pixels = render_faded_balls(0.15, 0.15, 0.15).decode(color=True).pixels
    Image.fromarray(faded_pixels).save(tmp_path / "faded.png")
    boxes = [[0, (40 + 60 * column) / 320, 70 / 240, 36 / 320, 36 / 240] for column in range(3)]
    faded = [Example(tmp_path / "faded.png", np.array(boxes))]
    clear_images = [read_image(each.image_path).decode(color=True).pixels for each in examples]
    empty = [Example(examples[0].image_path, np.empty((0, 5)))]

    def select_threshold(training, unlabelled_images):
        result = evaluate_shifted_model(empty, 0, training, unlabelled_images)
        return result.model.metadata.threshold

    assert select_threshold(faded, [faded_pixels]) < 0.55
    assert select_threshold(faded, clear_images) > 0.6
    assert select_threshold(examples, [faded_pixels]) > 0.6
