import numpy as np
import pytest
from PIL import Image, ImageDraw

from pipeline.imaging.frame import Frame
from pipeline.training.augmentation.mosaic import composite_patches, render_mosaic
from pipeline.training.data.image_cache import (
    ImageFormat,
    LabelledImage,
    build_image_cache,
    relabel_cache,
)
from pipeline.training.data.labels import BOX_CENTRE, BOX_SIZE, BOX_XYWH, BoxField
from pipeline.training.engine.loss import IGNORED_CLASS
from tests.support.compiled_random import seed_compiled_generator

NOISE = np.zeros(4096, np.float32)
NO_HARD_NEGATIVES = np.empty((0, 5))
BLUE_HARD_NEGATIVE = np.array([[0, 0.85, 0.15, 0.03, 0.04]])


def make_image_cache(size=(400, 300), box=(0, 0.3, 0.6, 0.2, 0.2)):
    """A labelled red ellipse and a small blue mark, on gray."""
    image = Image.new("RGB", (400, 300), (70, 70, 70))
    ImageDraw.Draw(image).ellipse((80, 150, 159, 209), (200, 0, 0))
    ImageDraw.Draw(image).rectangle((334, 39, 345, 50), (0, 0, 200))
    image_format = ImageFormat(3, 360, 1e6)
    pixels = image_format.convert_frame(Frame.from_pixels(np.asarray(image.resize(size))))
    return build_image_cache([LabelledImage(pixels, np.array([box], float))], image_format)


def render_crop(cache, seed, hard_negatives=NO_HARD_NEGATIVES):
    output = np.full((192, 192 * 3), np.nan, np.float32)
    boxes = render_mosaic(
        cache, hard_negatives, NOISE, seed, np.empty((192, 192, 3), np.float32), output
    )
    return output.reshape(192, 192, 3), boxes


def test_transformed_boxes_match_the_warped_objects():
    cache, errors, unlabelled_count = make_image_cache(), [], 0
    rows, columns = np.indices((192, 192))
    crop = np.empty((192, 192, 3), np.float32)
    seed_compiled_generator(0)
    for _ in range(600):
        boxes = composite_patches(cache, NO_HARD_NEGATIVES, crop)
        red_excess = crop[..., 0] - crop[..., 1:].max(axis=2)
        red_mask = red_excess > max(red_excess.max() / 2, 45)
        box_mask = np.zeros_like(red_mask)
        for _, x, y, width, height in boxes:
            box_mask |= (abs(columns - x) < width * 0.7 + 4) & (abs(rows - y) < height * 0.7 + 4)
        unlabelled_count += (red_mask & ~box_mask).sum() > 150
        if len(boxes) == 1 and boxes[0, BoxField.CLASS] != IGNORED_CLASS and red_mask.any():
            x, y = columns[red_mask], rows[red_mask]
            measured_box = (
                (x.min() + x.max()) / 2,
                (y.min() + y.max()) / 2,
                np.ptp(x) + 1,
                np.ptp(y) + 1,
            )
            errors.append(boxes[0, BOX_XYWH] - measured_box)
    assert len(errors) > 15
    assert unlabelled_count < 6
    assert np.median(errors, axis=0)[:2] == pytest.approx(0, abs=0.4)
    assert np.median(np.abs(errors), axis=0) == pytest.approx(0, abs=2.5)


def test_the_seed_determines_the_mosaic():
    cache = make_image_cache()
    first, other, repeated = (render_crop(cache, seed)[0] for seed in (1, 2, 1))
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other)


def test_a_hard_negative_is_sampled_more_often():
    cache = make_image_cache()

    def count_blue_pixels(hard_negatives):
        crops = (render_crop(cache, seed, hard_negatives)[0] for seed in range(150))
        return sum((crop[..., 2] - crop[..., 0] > 1).sum() for crop in crops)

    assert count_blue_pixels(BLUE_HARD_NEGATIVE.repeat(100, axis=0)) > 2 * count_blue_pixels(
        NO_HARD_NEGATIVES
    )


def test_some_crops_have_a_pile_of_overlapping_objects():
    cache, pile_count = make_image_cache(), 0
    for seed in range(200):
        boxes = render_crop(cache, seed)[1]
        centres, sizes = boxes[:, BOX_CENTRE], boxes[:, BOX_SIZE].max(axis=1, keepdims=True)
        neighbour_counts = (np.linalg.norm(centres[:, None] - centres, axis=2) < sizes).sum(axis=1)
        pile_count += len(boxes) >= 6 and (neighbour_counts > 1).sum() >= 4
    assert 8 <= pile_count <= 60


def test_an_image_with_zero_weight_is_never_sampled():
    boxes = [np.array([[0, 0.5, 0.5, 0.2, 0.2]]), np.array([[1, 0.5, 0.5, 1, 1.0]])]
    images = [LabelledImage(np.zeros((90, 120, 3), np.uint8), rows) for rows in boxes]
    cache = relabel_cache(build_image_cache(images, ImageFormat(3, 360, 1e6)), boxes, np.eye(2)[0])
    class_ids = np.concatenate([render_crop(cache, seed)[1] for seed in range(40)])[:, 0]
    assert set(class_ids) == {0, IGNORED_CLASS}


@pytest.mark.parametrize("size", [(1, 1), (3000, 2), (5, 900)])
@pytest.mark.parametrize("box", [(0, 0, 1, 1e-9, 1e-9), (0, 1.5, -0.5, 1.5, 1.5)])
def test_degenerate_images_and_labels_give_valid_crops(size, box):
    cache = make_image_cache(size, box)
    for seed in range(30):
        crop, boxes = render_crop(cache, seed)
        assert np.abs(crop).max() <= 2
        assert np.isfinite(boxes).all()
        assert (boxes[:, BOX_SIZE] > 0).all()
