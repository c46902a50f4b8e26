"""Drawing targets and text on a frame, for display."""

import math
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from pipeline.imaging.frame import Frame
from pipeline.targets import BOX_COLUMNS, Field, Targets

BEST_TARGET_COLOR = (60, 255, 110)
OTHER_TARGET_COLOR = (70, 200, 255)
CONCURRENT_TARGET_COLOR = (255, 110, 240)
_MAX_LABEL_COUNT = 16


def render_frame(frame: Frame, long_side_px: int | None = None) -> Image.Image:
    """Return the upright frame in RGB, downscaled to fit `long_side_px` with a reduced decode."""
    reduction = max(1.0, max(frame.width, frame.height) / (long_side_px or math.inf))
    region = frame.decode(color=True, reduction=2 ** int(math.log2(reduction)))
    size = max(1, round(frame.width / reduction)), max(1, round(frame.height / reduction))
    image = Image.fromarray(region.pixels)
    return image if image.size == size else image.resize(size, Image.Resampling.BILINEAR)


def draw_targets(
    image: Image.Image,
    targets: Targets,
    classes: tuple[str, ...],
    frame_width: int,
    is_concurrent: bool = False,
) -> None:
    """Outline targets on an image of the frame, and highlight the first as the best.

    A concurrent pipeline's targets all have one colour, which differs from the selected one's.
    """
    draw = ImageDraw.Draw(image)
    scale = image.width / frame_width
    line_width = max(1, round(image.width / 400))
    for rank, target in reversed(list(enumerate(targets.tolist()))):
        color = OTHER_TARGET_COLOR if rank else BEST_TARGET_COLOR
        color = CONCURRENT_TARGET_COLOR if is_concurrent else color
        corners = [((x + 0.5) * scale, (y + 0.5) * scale) for x, y in compute_outline(target)]
        draw.line(
            [*corners, *corners[:2]], color, line_width if rank else line_width + 1, joint="curve"
        )
        is_tag = not math.isnan(target[Field.TAG_ID])
        if rank < _MAX_LABEL_COUNT and (is_tag or len(classes) > 1):
            label = f"{target[Field.TAG_ID]:.0f}" if is_tag else classes[int(target[Field.CLASS])]
            left, top = min(x for x, _ in corners), min(y for _, y in corners)
            draw_text(image, (left, top - 2), label, color, anchor="ld")


def compute_outline(target: list[float]) -> list[tuple[float, float]]:
    """Return a tag's corners, or those of the target's box, in the frame's pixels."""
    if not math.isnan(target[Field.CORNERS]):
        return [(target[i], target[i + 1]) for i in range(Field.CORNERS, Field.CORNERS + 8, 2)]
    x, y, width, height = target[BOX_COLUMNS]
    tilt = 0.0 if math.isnan(target[Field.TILT_DEG]) else math.radians(target[Field.TILT_DEG])
    cos, sin = math.cos(tilt) / 2, math.sin(tilt) / 2
    offsets = ((-width, -height), (width, -height), (width, height), (-width, height))
    return [(x + dx * cos - dy * sin, y + dx * sin + dy * cos) for dx, dy in offsets]


def draw_text(
    image: Image.Image,
    position: tuple[float, float],
    text: str,
    color: tuple[int, int, int] = (255, 255, 255),
    anchor: str = "la",
) -> None:
    """Draw one line of text with a black outline. `anchor` is a Pillow text anchor."""
    # Rasterizing a line takes over a millisecond with the GIL held, so glyphs are cached.
    size_px = max(13, image.width // 50)
    glyphs = [_render_glyph(character, size_px, anchor[1]) for character in " ".join(text.split())]
    offsets_px = [0.0, *accumulate(glyph.advance_px for glyph in glyphs)]
    left = position[0] - offsets_px[-1] * "lmr".index(anchor[0]) / 2
    corners = [
        (round(left + offset_px) + glyph.left_px, round(position[1]) + glyph.top_px)
        for glyph, offset_px in zip(glyphs, offsets_px, strict=False)
    ]
    draw = ImageDraw.Draw(image)
    for glyph, corner in zip(glyphs, corners, strict=True):
        draw.bitmap(corner, glyph.outline_mask, (0, 0, 0))
    for glyph, corner in zip(glyphs, corners, strict=True):
        draw.bitmap(corner, glyph.fill_mask, color)


class _Glyph(NamedTuple):
    outline_mask: Image.Image
    fill_mask: Image.Image
    left_px: int
    top_px: int
    advance_px: float


@lru_cache(maxsize=1024)
def _render_glyph(character: str, size_px: int, vertical_anchor: str) -> _Glyph:
    font, anchor = ImageFont.load_default(size_px), f"l{vertical_anchor}"
    left, top, right, bottom = map(int, font.getbbox(character, stroke_width=1, anchor=anchor))
    outline_mask, fill_mask = (Image.new("L", (right - left, bottom - top)) for _ in range(2))
    for mask, stroke_width in ((outline_mask, 1), (fill_mask, 0)):
        draw = ImageDraw.Draw(mask)
        draw.text((-left, -top), character, 255, font, anchor, stroke_width=stroke_width)
    return _Glyph(outline_mask, fill_mask, left, top, font.getlength(character))
