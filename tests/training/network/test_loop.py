from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

from pipeline.errors import WaldoError
from pipeline.models.network import ModelMetadata
from pipeline.training.data.dataset import read_dataset
from pipeline.training.network.initialization import initialize_weights, read_network
from pipeline.training.network.loop import make_step_budget, make_time_budget, run_training_loop
from pipeline.training.network.validator import Validator
from tests.support.scenes import CLASSES, MODEL_V1, write_dataset

METADATA = ModelMetadata(classes=CLASSES, input="color")


class FakeTrainStep:
    """Starts with a trained model, and sets every weight to `value` at `overwrite_step`."""

    training_set = SimpleNamespace(update_labels=lambda *_: None)

    def __init__(self, overwrite_step=None, value=0.0):
        self.weights = initialize_weights(METADATA, 0, read_network(MODEL_V1))
        self.learning_rate_scales, self._overwrite_step, self._value = [], overwrite_step, value

    def train_batch(self, learning_rate_scale):
        self.learning_rate_scales.append(learning_rate_scale)
        if len(self.learning_rate_scales) == self._overwrite_step:
            self.weights.flat[:] = self._value
        return 1.0 + self.weights.flat[0]


@pytest.fixture
def validator(tmp_path):
    return Validator(METADATA, read_dataset(write_dataset(tmp_path, 3, 0)).train, ())


def test_an_earlier_model_is_kept_when_the_score_drops(validator):
    result = run_training_loop(
        FakeTrainStep(overwrite_step=150),
        METADATA,
        validator,
        make_step_budget(200),
        lambda _: True,
    )
    assert (result.step_count, len(result.validations), result.validations[-1].f1) == (200, 20, 0)
    assert 140 <= result.best_step < 200
    assert result.best.f1 > 0.9


def test_the_last_of_equal_models_is_kept_and_the_learning_rate_warms_up_and_decays(validator):
    train_step = FakeTrainStep()
    assert (
        run_training_loop(
            train_step, METADATA, validator, make_step_budget(200), lambda _: True
        ).best_step
        == 200
    )
    assert max(train_step.learning_rate_scales[0], train_step.learning_rate_scales[-1]) < 0.05
    assert max(train_step.learning_rate_scales) == 1


def test_a_long_run_has_a_lower_peak_learning_rate(validator):
    train_step, budget = FakeTrainStep(), make_step_budget(10_000)
    run_training_loop(train_step, METADATA, validator, budget, lambda state: state.step_count < 99)
    assert max(train_step.learning_rate_scales) == 0.6


def test_a_time_budget_ends_the_run(validator):
    budget = make_time_budget(7, clock=count().__next__)
    assert (
        run_training_loop(FakeTrainStep(), METADATA, validator, budget, lambda _: True).step_count
        == 7
    )


def test_a_stop_before_the_first_validation_still_gives_a_model(validator):
    result = run_training_loop(
        FakeTrainStep(),
        METADATA,
        validator,
        make_step_budget(10_000),
        lambda state: state.step_count < 3,
    )
    assert (result.step_count, result.best_step) == (3, 3)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e9])
def test_divergence_raises_an_error_with_the_fix(validator, value):
    with pytest.raises(WaldoError, match=r"diverged at step 5.*another --seed"):
        run_training_loop(
            FakeTrainStep(5, value), METADATA, validator, make_step_budget(1000), lambda _: True
        )
