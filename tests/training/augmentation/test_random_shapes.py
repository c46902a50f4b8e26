import numpy as np
import pytest

from pipeline.training.augmentation.random_shapes import paint_random_shapes
from pipeline.training.data.image_cache import ImageFormat, LabelledImage, build_image_cache
from tests.support.compiled_random import seed_compiled_generator

BOXES_PX = np.array([[0, 96, 96, 60, 40.0]])


def paint_crops(piece_color):
    """Return 60 crops that were black, with shapes for a piece on a dark gray floor."""
    pixels = np.full((120, 160, len(piece_color)), 40, np.uint8)
    pixels[40:80, 60:100] = piece_color
    image = LabelledImage(pixels.squeeze(), np.array([[0, 0.5, 0.5, 0.3, 0.4]]))
    cache = build_image_cache([image], ImageFormat(len(piece_color), 360, 1e6))
    crops = np.zeros((60, 192, 192, len(piece_color)), np.float32)
    seed_compiled_generator(0)
    for crop in crops:
        paint_random_shapes(cache, BOXES_PX, crop)
    return crops


@pytest.mark.parametrize("piece_color", [(200,), (20, 40, 220)])
def test_shapes_are_painted_around_the_labels(piece_color):
    is_painted = paint_crops(piece_color).any(axis=3)
    assert 30 < is_painted.any(axis=(1, 2)).sum() < 60
    assert not is_painted[:, 88:104, 78:114].any()
    assert is_painted[:, 76:116, 66:126].mean() < is_painted.mean() / 20


@pytest.mark.parametrize("channel", [0, 2])
def test_shape_pixels_are_dominated_by_the_piece_color(channel):
    pixels = paint_crops(20 + 200 * np.eye(3, dtype=int)[channel]).reshape(-1, 3)
    pixels = pixels[pixels.any(axis=1)]
    assert (pixels[:, channel] > 1.5 * pixels[:, 1]).mean() > 0.7
