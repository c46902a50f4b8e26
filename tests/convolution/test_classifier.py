import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import convolve2d

from pipeline import make_blobs_and_bars, predict, train_classifier


def compute_first_gradient(image, label):
    """Return the initial kernel, and the gradient that the first training step applied."""
    initial_kernel = train_classifier([image], [label], epochs=0, seed=3)
    return initial_kernel, (
        initial_kernel - train_classifier([image], [label], epochs=1, lr=0.01, seed=3)
    ) / 0.01


def test_gradient_matches_finite_differences():
    image = np.random.default_rng(0).random((7, 9))
    initial_kernel, gradient = compute_first_gradient(image, 1)

    def compute_loss(kernel):
        return (convolve2d(image, kernel, "valid").max() - 1) ** 2

    perturbations = 1e-7 * np.eye(9).reshape(9, 3, 3)
    expected = [
        (compute_loss(initial_kernel + delta) - compute_loss(initial_kernel - delta)) / 2e-7
        for delta in perturbations
    ]
    assert_allclose(gradient.ravel(), expected, 1e-6)


def test_tied_maxima_average_their_gradients():
    initial_kernel = train_classifier([np.ones((3, 3))], [1], epochs=0, seed=3)
    image = np.random.default_rng(1).random((3, 4))
    left, right = convolve2d(image, initial_kernel, "valid")[0][[0, 1]]
    image[0, 3] += (left - right) / initial_kernel[2, 0]
    patches = (image[:, :3] + image[:, 1:]) / 2
    assert_allclose(compute_first_gradient(image, 1)[1], 2 * (left - 1) * np.flip(patches))


@pytest.mark.parametrize("seed", range(3))
def test_classifier_separates_blobs_from_bars(seed):
    images, labels = make_blobs_and_bars(seed=seed)
    assert images.shape == (200, 20, 20)
    assert (images.min(), images.max(), labels.sum()) == (0, 1, 100)
    kernel = train_classifier(images[:160], labels[:160], epochs=50, lr=1e-4, seed=seed)
    assert np.mean([predict(image, kernel)[0] for image in images[160:]] == labels[160:]) > 0.85


def test_seeded_training_is_deterministic_with_mixed_image_sizes():
    images = [np.eye(4), np.ones((5, 9), bool), [[0, 1, 0]] * 3]
    first, repeated, other = (
        train_classifier(images, [1, 0, 0], 3, seed=seed) for seed in (1, 1, 2)
    )
    assert_array_equal(first, repeated)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("epochs", [1, 100])
def test_divergence_error_names_learning_rate_and_input_scale(epochs):
    images, labels = make_blobs_and_bars(seed=0)
    with pytest.raises(ValueError, match=r"lr=0\.01.*scale.*255"):
        train_classifier((255 * images).astype(np.uint8), labels, epochs)


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [([], [], "no images"), ([np.eye(3)], [1, 0], "labels"), ([np.eye(3) * np.nan], [1], "NaN")],
)
def test_invalid_training_sets_are_rejected(images, labels, message):
    with pytest.raises(ValueError, match=message):
        train_classifier(images, labels)
