import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from pipeline.models.layers import HEAD_NAME, INPUT_NAME, build_layers
from pipeline.training.engine.passes import ExecutionPlan
from pipeline.training.engine.weights import NetworkWeights


def make_random_weights(layers, rng):
    weights = NetworkWeights(layers)
    weights.initialize_randomly(rng)
    for matrix in weights.matrices.values():
        matrix += rng.normal(0, 0.03, matrix.shape)
    return weights


def compute_reference_activations(layers, matrices, image):
    """A direct float64 implementation of the forward pass."""
    activations, x = {}, image
    for layer in layers:
        if layer.skip:
            fine = activations[layer.skip]
            x = fine + x.repeat(2, 0).repeat(2, 1)[: fine.shape[0], : fine.shape[1]]
        padded = np.pad(x, [(layer.padding,) * 2, (layer.padding,) * 2, (0, 0)])
        windows = sliding_window_view(padded, (2 * layer.padding + 1,) * 2, (0, 1))
        taps = windows[:: layer.stride, :: layer.stride, :, :: layer.dilation, :: layer.dilation]
        patches = taps.transpose(0, 1, 3, 4, 2).reshape(*taps.shape[:2], -1)
        x = patches @ matrices[layer.name][:-1] + matrices[layer.name][-1]
        x = activations[layer.name] = x if layer.name == HEAD_NAME else np.maximum(x, 0)
    return activations


def run_passes(weights, image, head_gradient=None):
    plan = ExecutionPlan(weights, *image.shape[:2])
    transposed, gradient = NetworkWeights(weights.layers), NetworkWeights(weights.layers)
    for layer in weights.layers:
        weights.transpose_layer(layer, transposed)
    workspace = plan.allocate_workspace()
    # The first iteration leaves stale values in the workspace, as a thread's previous crop does.
    for input_image in image[::-1] + 1, image:
        plan.activations[INPUT_NAME].get_view(workspace)[:] = input_image
        plan.forward.run(workspace, weights.flat, gradient.flat)
        plan.gradients[HEAD_NAME].get_view(workspace)[:] = (
            0 if head_gradient is None else head_gradient
        )
        plan.backward.run(workspace, transposed.flat, gradient.flat)
    return {name: tensor.get_view(workspace) for name, tensor in plan.activations.items()}, gradient


@pytest.mark.parametrize(
    ("channel_count", "class_count", "size"), [(3, 2, (64, 96)), (1, 7, (37, 75)), (3, 21, (1, 1))]
)
def test_every_activation_matches_the_reference_implementation(channel_count, class_count, size):
    rng = np.random.default_rng(0)
    weights = make_random_weights(build_layers(channel_count, class_count), rng)
    image = rng.normal(size=(*size, channel_count))
    activations, _ = run_passes(weights, image)
    for name, expected in compute_reference_activations(
        weights.layers, weights.matrices, image
    ).items():
        np.testing.assert_allclose(activations[name], expected, atol=2e-4, err_msg=name)


@pytest.mark.parametrize(
    ("channel_count", "class_count", "size"), [(3, 2, (96, 96)), (1, 7, (67, 85))]
)
def test_every_layers_gradient_matches_finite_differences(channel_count, class_count, size):
    rng = np.random.default_rng(1)
    weights = make_random_weights(build_layers(channel_count, class_count), rng)
    image = rng.normal(size=(*size, channel_count))
    float64_matrices = {name: matrix.astype(float) for name, matrix in weights.matrices.items()}
    head_gradient = rng.normal(
        size=compute_reference_activations(weights.layers, float64_matrices, image)[HEAD_NAME].shape
    )
    _, gradient = run_passes(weights, image, head_gradient)
    for name, matrix in float64_matrices.items():
        for rows in slice(0, -1), slice(-1, None):  # The kernels, then the bias.
            direction = np.zeros_like(matrix)
            direction[rows] = rng.normal(size=matrix[rows].shape)
            above, below = (
                compute_reference_activations(
                    weights.layers, float64_matrices | {name: matrix + step * direction}, image
                )
                for step in (1e-8, -1e-8)
            )
            finite_difference = ((above[HEAD_NAME] - below[HEAD_NAME]) * head_gradient).sum() / 2e-8
            tolerance = 1e-4 * float(np.linalg.norm(gradient.matrices[name][rows]))
            assert tolerance > 0, name
            computed = (gradient.matrices[name] * direction).sum()
            assert computed == pytest.approx(finite_difference, abs=tolerance), name
