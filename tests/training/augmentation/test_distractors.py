import numpy as np
import pytest

from pipeline.training.augmentation.distractors import render_distractor_images, select_renderers
from pipeline.training.data.image_cache import LabelledImage

BOXES = np.array([[0, 0.5, 0.5, 0.25, 0.25]])


@pytest.mark.parametrize("shape", [(240, 320), (240, 320, 3)])
def test_distractors_are_drawn_around_the_labelled_objects(shape):
    background = LabelledImage(np.full(shape, 60, np.uint8), BOXES)
    images = list(render_distractor_images([background], ["ball"], 8, seed=0))
    assert [len(image.boxes) for image in images] == [1, 0] * 4
    for pixels, _ in images[::2]:
        assert pixels.shape == shape
        assert (pixels[91:149, 121:199] == 60).all()
        assert (pixels != 60).mean() > 0.02


@pytest.mark.parametrize("shape", [(2, 2), (2, 400, 3)])
def test_a_degenerate_background_keeps_its_shape(shape):
    background = LabelledImage(np.zeros(shape, np.uint8), BOXES)
    images = render_distractor_images([background], ["ball"], 2, seed=0)
    assert [image.pixels.shape for image in images] == [shape] * 2


@pytest.mark.parametrize(
    ("classes", "omitted"),
    [
        (["Red Robot", "fuel"], {"_render_bumper"}),
        (["AprilTag", "person"], {"_render_tag", "_render_shoe"}),
        (["stage", "sled"], set()),
    ],
)
def test_a_distractor_that_is_one_of_the_classes_is_omitted(classes, omitted):
    missing = set(select_renderers(["ball"])) - set(select_renderers(classes))
    assert {renderer.__name__ for renderer in missing} == omitted
