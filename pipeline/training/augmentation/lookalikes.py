"""Thin and fragmented distractors in a game piece's colour. `random_shapes` has the compact ones.

In a few labelled frames, the piece is often the only object of its colour. The network would then
detect the colour alone, and with it every pipe, wire and shirt of that colour.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

from pipeline.training.data.image_cache import LabelledImage
from pipeline.training.data.labels import BOX_XYWH

Palette = NDArray[np.float64]
"""(color_count, 3) RGB."""

_SIDE_PX = 128
_SAMPLE_SIZE = (8, 8)
_MAX_COLORS_PER_IMAGE = 4


def make_lookalike_renderers(
    images: Sequence[LabelledImage],
) -> list[Callable[[Generator], Image.Image]]:
    """Return functions that render RGBA sprites in the colours of the objects in `images`."""
    palette = _extract_palette(images)
    renderers = _render_pipe, _render_wires, _render_splatter
    return [partial(render, palette) for render in renderers] if len(palette) else []


def _extract_palette(images: Sequence[LabelledImage]) -> Palette:
    """Return each object's mean colour, over the brightest and most saturated third of its box."""
    colors = []
    for pixels, boxes in images:
        image = Image.fromarray(pixels).convert("RGB")
        for x, y, width, height in boxes[:_MAX_COLORS_PER_IMAGE, BOX_XYWH].tolist():
            bounds = np.clip([x - width / 2, y - height / 2, x + width / 2, y + height / 2], 0, 1)
            box = tuple((bounds * (image.size * 2)).tolist())
            samples = np.reshape(np.asarray(image.resize(_SAMPLE_SIZE, box=box), float), (-1, 3))
            ranking = np.argsort(4 * np.ptp(samples, axis=1) + samples.max(axis=1), kind="stable")
            colors.append(samples[ranking[-len(samples) // 3 :]].mean(axis=0))
    return np.reshape(colors, (-1, 3))


def _sample_noise(rng: Generator, cell_count: int) -> NDArray[np.float32]:
    """Return (_SIDE_PX, _SIDE_PX) smooth noise from about 0 to 1."""
    cells = Image.fromarray(rng.random((cell_count, cell_count), np.float32))
    return np.asarray(cells.resize((_SIDE_PX, _SIDE_PX), Image.Resampling.BICUBIC))


def _shade_mask(palette: Palette, rng: Generator, mask: Image.Image) -> Image.Image:
    """Fill `mask` with a colour of `palette`, lit unevenly and darker towards its outline."""
    depth = np.asarray(mask.filter(ImageFilter.BoxBlur(rng.uniform(1, 5))), np.float32) / 255
    shading = (0.6 + 0.5 * _sample_noise(rng, 5)) * depth ** rng.uniform(0, 0.8)
    color = palette[rng.integers(len(palette))] * rng.uniform(0.85, 1.15, 3)
    rgb = np.clip(shading[..., None] * color.astype(np.float32), 0, 255).astype(np.uint8)
    return Image.fromarray(np.dstack([rgb, np.asarray(mask)]))


def _render_pipe(palette: Palette, rng: Generator) -> Image.Image:
    """A long, straight or bent pipe or beam."""
    mask = Image.new("L", (_SIDE_PX, _SIDE_PX))
    points = np.column_stack([(0, _SIDE_PX / 2, _SIDE_PX), rng.uniform(0.4, 0.6, 3) * _SIDE_PX])
    ImageDraw.Draw(mask).line(points.ravel().tolist(), 255, int(rng.integers(4, 16)), "curve")
    sprite = _shade_mask(palette, rng, mask).rotate(rng.uniform(0, 180))
    return sprite.resize((3 * _SIDE_PX,) * 2, Image.Resampling.NEAREST)


def _render_wires(palette: Palette, rng: Generator) -> Image.Image:
    mask = Image.new("L", (_SIDE_PX, _SIDE_PX))
    for _ in range(rng.integers(1, 5)):
        points = rng.uniform(0, _SIDE_PX, 2) + np.cumsum(rng.normal(0, 20, (5, 2)), axis=0)
        ImageDraw.Draw(mask).line(points.ravel().tolist(), 255, int(rng.integers(3, 13)), "curve")
    return _shade_mask(palette, rng, mask)


def _render_splatter(palette: Palette, rng: Generator) -> Image.Image:
    """Irregular fragments, as of an object that is seen through a mechanism."""
    radii = np.hypot(*(np.indices((_SIDE_PX, _SIDE_PX), np.float32) * (2 / _SIDE_PX) - 1))
    noise = _sample_noise(rng, int(rng.integers(6, 12))) + 0.5 * _sample_noise(rng, 24)
    is_filled = noise - 0.6 * radii**2 > rng.uniform(0.65, 0.85)
    return _shade_mask(palette, rng, Image.fromarray(is_filled.astype(np.uint8) * 255))
