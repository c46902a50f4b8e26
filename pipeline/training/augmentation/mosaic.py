"""Mosaic and copy-paste augmentation: each crop is composed of randomly warped image patches.

A mosaic is composited from front to back. Some start with a pile of overlapping objects. Small
cutouts come next. They are centred on objects or on background, so that a patch's edge does not
predict an object. Whole images fill the remainder. Random shapes are painted between the labels.
"""

import math

import numpy as np
from numpy.typing import NDArray

from pipeline.models.layers import Float32Array
from pipeline.system.jit import compiled
from pipeline.training.augmentation.hard_negatives import HardNegatives
from pipeline.training.augmentation.random_shapes import paint_random_shapes
from pipeline.training.augmentation.random_values import (
    sample_bernoulli,
    sample_index,
    sample_integer,
    sample_label,
    sample_log_uniform,
    sample_uniform,
)
from pipeline.training.augmentation.transforms import UNFILLED, Patch, degrade_crop, warp_patch
from pipeline.training.data.image_cache import ImageCache
from pipeline.training.data.labels import Boxes, BoxField
from pipeline.training.engine.loss import IGNORED_CLASS

_MAX_CUTOUTS, _MAX_WHOLE_IMAGES = 3, 4
_MAX_BOXES = 512
_NOMINAL_SCALE = 0.85  # Slightly reduced images put more objects in a crop.
_BOX_COLUMN_COUNT = len(BoxField)
_MIN_OBJECT_SIZE_PX, _MAX_OBJECT_SIZE_PX = 12.0, 160.0
_MIN_VISIBLE_FRACTION, _MIN_VISIBLE_SIZE_PX = 0.3, 7.0
# Outside a pile, a fragment behind another patch resembles clutter, so more of it must be visible.
_MIN_UNOCCLUDED_FRACTION, _MIN_SINGLE_OBJECT_SIZE_PX = 0.6, 10.0
_VISIBILITY_GRID_SIZE = 8
_HARD_NEGATIVE_PROBABILITY = 0.25
_PILE_PROBABILITY, _MAX_PILE_OBJECTS, _MAX_PILE_OBJECT_SIZE_PX = 0.2, 12, 44.0
_MAX_LABEL_ATTEMPTS = 4
_MIN_PILE_SPACING = 0.6  # Between two centres, in object sizes.


@compiled()
def render_mosaic(
    cache: ImageCache,
    hard_negatives: HardNegatives,
    noise: Float32Array,
    seed: int,
    scratch: Float32Array,
    output: Float32Array,
) -> Boxes:
    """Render one training crop, and return its boxes in pixels.

    Args:
        noise: Standard normal samples; see `degrade_crop`.
        scratch: (side, side, channels), overwritten.
        output: (side, at least side * channels). Each row receives a row of the network's input.
    """
    np.random.seed(seed)
    boxes = composite_patches(cache, hard_negatives, scratch)
    paint_random_shapes(cache, boxes, scratch)
    degrade_crop(scratch, noise, output)
    return boxes


@compiled()
def composite_patches(
    cache: ImageCache, hard_negatives: HardNegatives, crop: Float32Array
) -> Boxes:
    """Fill `crop` (side, side, channels) with values from 0 to 255, and return its boxes."""
    side_px = crop.shape[0]
    patch_map = np.full((side_px, side_px), UNFILLED, np.uint8)
    crop.fill(sample_uniform(0, 255))
    boxes, box_count = np.empty((_MAX_BOXES, _BOX_COLUMN_COUNT)), 0
    unfilled_count = side_px * side_px
    cutout_count = sample_integer(0, _MAX_CUTOUTS) if sample_bernoulli(0.9) else 0
    pile = _sample_pile(side_px)
    for patch_index in range(len(pile) + cutout_count + _MAX_WHOLE_IMAGES):
        is_in_pile = patch_index < len(pile)
        if is_in_pile:
            patch = _sample_pile_patch(cache, pile[patch_index])
        else:
            depth = patch_index - len(pile) - cutout_count
            patch = _sample_patch(cache, hard_negatives, side_px, depth < 0, depth > 1)
        unfilled_count -= warp_patch(cache, patch, patch_index, patch_map, crop)
        start, end = cache.box_offsets[patch.image_index], cache.box_offsets[patch.image_index + 1]
        for box in cache.boxes[start:end]:
            if box_count < _MAX_BOXES:
                box_count += _transform_box(
                    box, patch, patch_index, patch_map, is_in_pile, boxes[box_count]
                )
        if unfilled_count == 0:
            break
    return boxes[:box_count]


@compiled()
def _sample_pile(side_px: int) -> NDArray[np.float64]:
    """Return (object_count, 3) x, y and size in pixels, from front to back. Usually it is empty."""
    pile, count = np.empty((_MAX_PILE_OBJECTS, 3)), 0
    if not sample_bernoulli(_PILE_PROBABILITY):
        return pile[:0]
    size_px = sample_log_uniform(_MIN_OBJECT_SIZE_PX, _MAX_PILE_OBJECT_SIZE_PX)
    centre_x, y = sample_uniform(0.2, 0.8) * side_px, sample_uniform(0.4, 1) * side_px
    half_width_px = sample_uniform(1, 2.5) * size_px
    for _ in range(sample_integer(4, _MAX_PILE_OBJECTS)):
        x = centre_x + sample_uniform(-half_width_px, half_width_px)
        y -= sample_uniform(0, 0.35) * size_px
        is_free = True
        for index in range(count):
            distance_px = math.hypot(x - pile[index, 0], y - pile[index, 1])
            is_free &= distance_px > _MIN_PILE_SPACING * size_px
        if is_free:
            pile[count, 0], pile[count, 1], pile[count, 2] = x, y, size_px
            count += 1
            size_px *= 0.98  # Perspective.
    return pile[:count]


@compiled()
def _sample_pile_patch(cache: ImageCache, placement: NDArray[np.float64]) -> Patch:
    """Cut out the ellipse of a labelled object, and map it to a row of `_sample_pile`."""
    crop_x, crop_y, size_px = placement
    for _ in range(_MAX_LABEL_ATTEMPTS):  # Avoid an object that the image's edge truncates.
        image_index, x, y, box_width, box_height = sample_label(cache)
        if max(abs(x - 0.5) + box_width / 2, abs(y - 0.5) + box_height / 2) < 0.49:
            break
    _, width, height = cache.levels[image_index, 0]
    scale = size_px / max(math.sqrt(box_width * width * box_height * height), 2.0)
    stretch = sample_log_uniform(0.85, 1.18)
    xx = scale * stretch * width * (-1 if sample_bernoulli(0.5) else 1)
    yy = scale / stretch * height
    margin = sample_uniform(0.47, 0.55)
    radius_x, radius_y = margin * box_width, margin * box_height
    window = (x - radius_x, y - radius_y, x + radius_x, y + radius_y)
    transform = (xx, 0.0, crop_x - xx * x, 0.0, yy, crop_y - yy * y)
    return Patch(image_index, transform, window, True, scale)


@compiled()
def _sample_anchor(
    cache: ImageCache, hard_negatives: HardNegatives, is_background: bool
) -> tuple[bool, int, float, float, float, float]:
    """Sample the region to centre a patch on: a hard negative, a label or a random box.

    Returns:
        (is_object, image_index, x, y, width, height), with the box in fractions of the image.
        `is_object` is False for a random box.
    """
    negative_probability = _HARD_NEGATIVE_PROBABILITY * min(len(hard_negatives) / 50, 1)
    if not is_background and sample_bernoulli(negative_probability):
        negative_index = sample_integer(0, len(hard_negatives) - 1)
        image_index, x, y, width, height = hard_negatives[negative_index]
        return True, int(image_index), x, y, width, height
    if not is_background and sample_bernoulli(0.75):
        label_image_index, x, y, width, height = sample_label(cache)
        return True, label_image_index, x, y, width, height
    x, y = sample_uniform(0.1, 0.9), sample_uniform(0.1, 0.9)
    width = sample_log_uniform(0.05, 0.4)
    random_index = sample_index(cache.cumulative_image_probabilities)
    return False, random_index, x, y, width, width * sample_log_uniform(0.6, 1.6)


@compiled()
def _sample_patch(
    cache: ImageCache,
    hard_negatives: HardNegatives,
    side_px: int,
    is_cutout: bool,
    is_background: bool,
) -> Patch:
    """Sample an anchor, and an affine transform that maps it into the crop."""
    is_object, image_index, x, y, box_width, box_height = _sample_anchor(
        cache, hard_negatives, is_background
    )
    _, width, height = cache.levels[image_index, 0]
    nominal_scale = _NOMINAL_SCALE * cache.input_side_px / max(width, height)
    jitter = sample_log_uniform(0.9, 2.0) if is_background else sample_log_uniform(0.55, 1.5)
    scale = nominal_scale * jitter
    if is_cutout or (is_object and sample_bernoulli(0.5)):
        max_size_px = _MAX_OBJECT_SIZE_PX * (0.5 if is_cutout else 1.0)
        size_px = sample_log_uniform(_MIN_OBJECT_SIZE_PX, max_size_px)
        scale = min(size_px / max(box_width * width, box_height * height), 2.5 * nominal_scale)
    left, top, right, bottom = 0.0, 0.0, 1.0, 1.0
    if is_cutout:
        margin = sample_log_uniform(0.55, 1.5)
        left = x - box_width * margin * sample_log_uniform(1, 1.5)
        right = x + box_width * margin * sample_log_uniform(1, 1.5)
        top = y - box_height * margin * sample_log_uniform(1, 1.5)
        bottom = y + box_height * margin * sample_log_uniform(1, 1.5)
    if sample_bernoulli(0.4):
        angle = sample_uniform(-math.pi, math.pi)
    else:
        angle = sample_uniform(-0.25, 0.25) * sample_bernoulli(0.7)
    stretch = sample_log_uniform(0.75, 1.33)
    scale_x = scale * stretch * width * (-1 if sample_bernoulli(0.5) else 1)
    scale_y = scale / stretch * height
    cos, sin = math.cos(angle), math.sin(angle)
    xx, xy, yx, yy = cos * scale_x, -sin * scale_y, sin * scale_x, cos * scale_y
    crop_x, crop_y = sample_uniform(0, side_px), sample_uniform(0, side_px)
    if not is_cutout:
        # Shift the image's centre towards the crop's, so that the image covers more of the crop.
        centring = 1.0 if is_background else sample_uniform(0, 0.7)
        crop_x += centring * (side_px / 2 + xx * (x - 0.5) + xy * (y - 0.5) - crop_x)
        crop_y += centring * (side_px / 2 + yx * (x - 0.5) + yy * (y - 0.5) - crop_y)
    transform = (xx, xy, crop_x - xx * x - xy * y, yx, yy, crop_y - yx * x - yy * y)
    is_elliptical = is_cutout and not is_object and sample_bernoulli(0.5)
    return Patch(image_index, transform, (left, top, right, bottom), is_elliptical, scale)


@compiled()
def _transform_box(
    box: NDArray[np.float64],
    patch: Patch,
    patch_index: int,
    patch_map: NDArray[np.uint8],
    is_in_pile: bool,
    output: NDArray[np.float64],
) -> int:
    """Write the visible part of the normalized `box` to `output`, in pixels of the crop.

    Returns:
        The number of boxes written: 0 if no part is visible, otherwise 1.
    """
    xx, xy, x0, yx, yy, y0 = patch.transform
    class_id, box_x, box_y, box_width, box_height = box
    x, y = xx * box_x + xy * box_y + x0, yx * box_x + yy * box_y + y0
    # Bound the rotated inscribed ellipse. The rotated rectangle's bounds would be too loose.
    width = math.hypot(xx * box_width, xy * box_height)
    height = math.hypot(yx * box_width, yy * box_height)
    grid_size = _VISIBILITY_GRID_SIZE
    inside_count, visible_count, left, top, right, bottom = 0, 0, grid_size, grid_size, 0, 0
    for row, column in np.ndindex(grid_size, grid_size):
        sample_x = round(x + width * ((column + 0.5) / grid_size - 0.5))
        sample_y = round(y + height * ((row + 0.5) / grid_size - 0.5))
        is_inside = min(sample_x, sample_y) >= 0 and max(sample_x, sample_y) < len(patch_map)
        inside_count += is_inside
        if is_inside and patch_map[sample_y, sample_x] == patch_index:
            visible_count += 1
            left, right = min(left, column), max(right, column + 1)
            top, bottom = min(top, row), max(bottom, row + 1)
    if visible_count == 0:
        return 0
    visible_width = width * (right - left) / grid_size
    visible_height = height * (bottom - top) / grid_size
    min_size_px = _MIN_VISIBLE_SIZE_PX if is_in_pile else _MIN_SINGLE_OBJECT_SIZE_PX
    is_recognizable = (
        visible_count >= _MIN_VISIBLE_FRACTION * grid_size**2
        and (is_in_pile or visible_count >= _MIN_UNOCCLUDED_FRACTION * inside_count)
        and max(visible_width, visible_height) >= min_size_px
    )
    output[BoxField.CLASS.value] = class_id if is_recognizable else IGNORED_CLASS
    output[BoxField.X.value] = x + width * ((left + right) / 2 / grid_size - 0.5)
    output[BoxField.Y.value] = y + height * ((top + bottom) / 2 / grid_size - 0.5)
    output[BoxField.WIDTH.value] = visible_width
    output[BoxField.HEIGHT.value] = visible_height
    return 1
