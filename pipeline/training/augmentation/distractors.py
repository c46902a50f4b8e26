"""Rendered distractors: objects that every FRC venue has, and that few label sets show.

Half of the images are training images with distractors drawn between the labelled objects. With
rendered backgrounds alone, the network could learn to suppress them only in a rendered context.
"""

import colorsys
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from pipeline.convolution.tags.families import load_tag_bits
from pipeline.training.augmentation.lookalikes import make_lookalike_renderers
from pipeline.training.data.image_cache import LabelledImage
from pipeline.training.data.labels import BOX_CENTRE, BOX_SIZE, convert_to_pixels, make_empty_boxes

_SPRITE_SIDE_PX = 96
_SPRITES_PER_IMAGE = 26
_MIN_SIZE_FRACTION, _MAX_SIZE_FRACTION = 0.03, 0.3  # Of the image's long side.
_CLUTTER_SHAPE_COUNT = 70
_BUMPER_COLORS = ((190, 25, 35), (25, 50, 170))

Color = tuple[int, ...]
Renderer = Callable[[Generator], Image.Image]


def render_distractor_images(
    backgrounds: Sequence[LabelledImage], classes: Sequence[str], image_count: int, seed: int
) -> Iterator[LabelledImage]:
    """Yield images of the sizes of `backgrounds`, with the labels that remain in them.

    A distractor is omitted if one of `classes` names it, such as bumpers for a class "robot".
    """
    rng = np.random.default_rng([seed, 2])
    sprites = [
        _transform_sprite(rng, render(rng), max(backgrounds[0].pixels.shape))
        for render in select_renderers(classes) + make_lookalike_renderers(backgrounds)
        for _ in range(image_count)
    ]
    for index in range(image_count):
        pixels, boxes = backgrounds[index // 2 % len(backgrounds)]
        image = Image.fromarray(pixels).convert("RGB")
        if index % 2:
            image, boxes = _render_clutter(rng, image.size), make_empty_boxes()
        boxes_px = convert_to_pixels(boxes, *image.size)
        for _ in range(_SPRITES_PER_IMAGE):
            sprite = sprites[rng.integers(len(sprites))]
            centre = rng.uniform(0, image.size)
            gaps = np.abs(boxes_px[:, BOX_CENTRE] - centre) * 2 - boxes_px[:, BOX_SIZE]
            if not (gaps < sprite.size).all(axis=1).any():
                left, top = (centre - np.divide(sprite.size, 2)).astype(int).tolist()
                image.paste(sprite, (left, top), sprite)
        yield LabelledImage(np.asarray(image if pixels.ndim == 3 else image.convert("L")), boxes)


def select_renderers(classes: Sequence[str]) -> list[Renderer]:
    names = " ".join(classes).casefold()
    renderers: list[tuple[str, Renderer]] = [
        (r"(\b|_|april)tag|fiducial|marker", _render_tag),
        (r"lamp|(\b|_)(light|led)s?(\b|_)", _render_lamp),
        (r"robot|bumper|digit|number", _render_bumper),
        (r"tape|(\b|_)lines?(\b|_)", _render_tape),
        (r"shoe|foot|person|people|human", _render_shoe),
    ]
    return [_render_fixture] + [
        renderer for pattern, renderer in renderers if not re.search(pattern, names)
    ]


def _sample_color(rng: Generator, min_value: float = 0.0, max_value: float = 1.0) -> Color:
    """Most surfaces in a venue are nearly gray."""
    saturation = rng.uniform(0.3, 1) if rng.random() < 0.3 else rng.uniform(0, 0.2)
    rgb = colorsys.hsv_to_rgb(rng.random(), saturation, rng.uniform(min_value, max_value))
    return tuple(round(255 * value) for value in rgb)


def _create_canvas(height_px: int = _SPRITE_SIDE_PX) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    sprite = Image.new("RGBA", (_SPRITE_SIDE_PX, height_px))
    return sprite, ImageDraw.Draw(sprite)


@cache
def _load_font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(32)


def _transform_sprite(rng: Generator, sprite: Image.Image, long_side_px: int) -> Image.Image:
    """Rotate, foreshorten and scale `sprite` for an image whose long side is `long_side_px`."""
    fraction = np.exp(rng.uniform(np.log(_MIN_SIZE_FRACTION), np.log(_MAX_SIZE_FRACTION)))
    sprite = sprite.rotate(rng.normal(0, 12), Image.Resampling.BILINEAR, expand=True)
    scales = fraction * long_side_px / _SPRITE_SIDE_PX * rng.uniform(0.7, 1.1, 2)
    width, height = np.ceil(sprite.size * scales).astype(int).tolist()
    return sprite.resize((width, height), Image.Resampling.BILINEAR)


def _render_clutter(rng: Generator, size: tuple[int, int]) -> Image.Image:
    """Render walls, panels and trusses: a dead leaves model of quadrilaterals and lines."""
    max_value = rng.uniform(0.3, 1)
    image = Image.new("RGB", size, _sample_color(rng, 0, max_value))
    draw = ImageDraw.Draw(image)
    for index in range(_CLUTTER_SHAPE_COUNT):
        centre = rng.uniform(0, size)
        extent = max(size) * 0.5 / (1 + index / 4) * rng.uniform(0.2, 1.3, 2)
        corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) + rng.normal(0, 0.15, (4, 2))
        if rng.random() < 0.65:
            points = (centre + corners * extent).ravel().tolist()
            draw.polygon(points, _sample_color(rng, 0, max_value if index < 20 else 1))
        else:
            points = (centre + rng.normal(0, max(size) / 10, (4, 2))).ravel().tolist()
            draw.line(points, _sample_color(rng), int(rng.integers(1, 6)))
    shading = Image.fromarray(rng.integers(0, 256, (6, 6), np.uint8))
    shading = shading.resize(size, Image.Resampling.BILINEAR).convert("RGB")
    return Image.blend(image, shading, rng.uniform(0, 0.25))


def _render_tag(rng: Generator) -> Image.Image:
    bits = load_tag_bits("36h11")
    cells = np.pad(np.pad(bits[rng.integers(len(bits))], 1), 1, constant_values=1)
    levels = np.array([rng.integers(0, 90), rng.integers(130, 256)], np.uint8)
    tag = Image.fromarray(levels[cells]).convert("RGBA")
    return tag.resize((_SPRITE_SIDE_PX * 2 // 3,) * 2, Image.Resampling.NEAREST)


def _render_lamp(rng: Generator) -> Image.Image:
    """A saturated core with a halo, which a game piece never has."""
    y, x = np.indices((_SPRITE_SIDE_PX,) * 2, np.float32) * (2 / _SPRITE_SIDE_PX) - 1
    exponent = int(rng.choice([2, 2, 6]))
    radius = np.abs(x) ** exponent + np.abs(y * rng.uniform(1, 1.7)) ** exponent
    radius **= 1 / exponent
    radius *= 1 + rng.uniform(0, 0.12) * np.sin(int(rng.integers(2, 9)) * np.arctan2(y, x))
    distance = np.maximum(radius - rng.uniform(0.12, 0.4), 0)
    edge = np.exp(-distance / rng.uniform(0.04, 0.12))
    halo = rng.uniform(0.3, 0.9) * np.exp(-distance / rng.uniform(0.1, 0.4))
    alpha = (edge + (1 - edge) * halo) * np.clip(3 - 3 * np.hypot(x, y), 0, 1)
    tint = np.array(_sample_color(rng, 1, 1))
    rgb = tint + (255 - tint) * edge[..., None]
    sprite = Image.fromarray(np.dstack([rgb, 255 * alpha]).astype(np.uint8))
    return sprite.resize((2 * sprite.width, 2 * sprite.height), Image.Resampling.NEAREST)


def _render_bumper(rng: Generator) -> Image.Image:
    """A team number on a bumper, or digits on a sign."""
    is_bumper = rng.random() < 0.6
    sprite, draw = _create_canvas(40)
    fill = _BUMPER_COLORS[rng.integers(2)] if is_bumper else _sample_color(rng, 0, 0.3)
    draw.rounded_rectangle((0, 0, *sprite.size), 6, fill)
    number = "".join(rng.choice(list("0001234566788899"), rng.integers(2, 6)))
    color = (int(rng.integers(190, 256)),) * 3 if is_bumper else _sample_color(rng, 0.8)
    stroke_px = int(rng.integers(3))
    draw.text((48, 20), number, color, _load_font(), "mm", stroke_width=stroke_px)
    return sprite.resize((2 * sprite.width, 2 * sprite.height), Image.Resampling.NEAREST)


def _render_tape(rng: Generator) -> Image.Image:
    """A strip, a corner or a scrap of tape."""
    sprite, draw = _create_canvas()
    points = rng.uniform(8, _SPRITE_SIDE_PX - 8, 2 * rng.integers(2, 4)).tolist()
    draw.line(points, _sample_color(rng, 0.6), int(rng.integers(4, 18)))
    return sprite


def _render_shoe(rng: Generator) -> Image.Image:
    """A shoe under a trouser leg, from the side or from the front."""
    sprite, draw = _create_canvas()
    toe_x, color = rng.uniform(50, 94), _sample_color(rng, 0.5)
    draw.rounded_rectangle((10, 76, toe_x, 92), 7, _sample_color(rng, 0.3))
    draw.pieslice((10, 56, toe_x, 112), 180, 360, color)
    draw.rounded_rectangle((10, 50, 42, 84), 8, color)
    lace_color = _sample_color(rng, 0, 0.7)
    for x in np.linspace(34, 0.75 * toe_x, 4).tolist():
        draw.line((x + 4, 42 + x / 3, x - 4, 54 + x / 3), lace_color, 2)
    draw.polygon((6, 0, 46, 0, 42, rng.uniform(50, 62), 9, 56), _sample_color(rng, 0, 0.5))
    return sprite.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if rng.random() < 0.5 else sprite


def _render_fixture(rng: Generator) -> Image.Image:
    """A flat sign, label or dial with print on it, or a bright fragment of metal."""
    sprite, draw = _create_canvas()
    color, bounds = _sample_color(rng, 0.55), (16, 16, 80, int(rng.integers(56, 96)))
    if rng.random() < 0.4:
        draw.polygon(rng.uniform(12, 84, 2 * rng.integers(4, 8)).tolist(), color)
        return sprite
    radius_px = int(rng.choice([0, 0, 8, 20]))
    draw.rounded_rectangle(bounds, radius_px, color, _sample_color(rng), int(rng.integers(6)))
    for _ in range(rng.integers(6)):
        draw.line(rng.uniform(24, 66, 4).tolist(), _sample_color(rng, 0, 0.5), 3)
    return sprite
