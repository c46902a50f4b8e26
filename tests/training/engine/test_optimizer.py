import numpy as np
import pytest

from pipeline.models.layers import HEAD_NAME, Layer
from pipeline.training.engine.optimizer import Optimizer, orthogonalize_matrix


@pytest.mark.parametrize("shape", [(9, 8), (72, 16), (432, 48), (576, 64)])
@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_orthogonalization_keeps_singular_vectors_and_equalizes_singular_values(shape, scale):
    rng = np.random.default_rng(0)
    left, _, right = np.linalg.svd(rng.normal(size=shape), full_matrices=False)
    matrix = (left * np.geomspace(scale, scale / 30, shape[1]) @ right).astype(np.float32)
    orthogonalize_matrix(matrix.reshape(-1), shape[1])
    singular_values = left.T @ matrix @ right.T
    assert np.diag(singular_values) == pytest.approx(0.95, abs=0.3)
    assert singular_values - np.diag(np.diag(singular_values)) == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("name", ["inner", HEAD_NAME])
def test_the_optimizer_converges_on_a_quadratic(name):
    layer = Layer(name, 8, 16)
    optimum = np.random.default_rng(0).normal(0, 0.1, layer.shape).astype(np.float32)
    matrix = np.zeros_like(optimum)
    optimizer = Optimizer(layer, matrix)
    for learning_rate_scale in np.linspace(1, 0, 400):
        optimizer.apply_gradients((matrix - optimum).reshape(1, -1), 0, float(learning_rate_scale))
    assert matrix == pytest.approx(optimum, abs=0.01)


def test_zero_gradients_keep_the_weights_finite():
    layer = Layer("inner", 8, 16)
    matrix = np.ones(layer.shape, np.float32)
    Optimizer(layer, matrix).apply_gradients(np.zeros((2, matrix.size), np.float32), 0, 1.0)
    assert matrix == pytest.approx(1, abs=0.01)
