"""A contact sheet of a detector's worst false negatives and false positives."""

from dataclasses import dataclass
from itertools import zip_longest
from operator import attrgetter

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pipeline.sources.images import read_image
from pipeline.targets import BOX_COLUMNS, Field
from pipeline.training.data.labels import BOX_XYWH
from pipeline.training.evaluation.evaluator import Evaluation, ImageResult

_TILE_PX, _CAPTION_PX, _COLUMN_COUNT, _MAX_TILE_COUNT = 200, 34, 6, 24
_CROP_SCALE = 2.5  # The side of a tile's crop, relative to the box at its centre.
_BACKGROUND_COLOR, _FILE_NAME_COLOR = "#181818", "#b0b0b0"
_LABEL_COLOR, _TARGET_COLOR = "#30d060", "#40b0ff"
_FALSE_NEGATIVE_COLOR, _FALSE_POSITIVE_COLOR = "#ffd000", "#ff4040"
_LEGEND = {
    "missed label": _FALSE_NEGATIVE_COLOR,
    "false positive": _FALSE_POSITIVE_COLOR,
    "label": _LABEL_COLOR,
    "target": _TARGET_COLOR,
}


@dataclass(frozen=True, slots=True)
class DetectionError:
    """A false negative or a false positive."""

    image_result: ImageResult
    box_px: tuple[float, ...]
    """Centre x, centre y, width and height."""
    severity: float
    """The area of a false negative, or the score of a false positive."""
    caption: str
    color: str


def find_worst_errors(
    evaluation: Evaluation, max_count: int = _MAX_TILE_COUNT
) -> list[DetectionError]:
    """Return the largest false negatives, then the highest-scoring false positives.

    Each type gets half of `max_count`, or more if there are too few of the other.
    """
    false_negatives, false_positives = [], []
    for result in evaluation.image_results:
        for class_id, x, y, width, height in result.matching.missed_boxes:
            box_px, caption = (x, y, width, height), f"missed {evaluation.classes[int(class_id)]}"
            false_negatives.append(
                DetectionError(result, box_px, width * height, caption, _FALSE_NEGATIVE_COLOR)
            )
        for target in result.matching.false_positives[:max_count]:
            class_id, score = int(target[Field.CLASS]), target[Field.SCORE]
            name = "positive" if evaluation.any_class else evaluation.classes[class_id]
            box_px, caption = tuple(target[BOX_COLUMNS]), f"false {name}, score {score:.3g}"
            false_positives.append(
                DetectionError(result, box_px, score, caption, _FALSE_POSITIVE_COLOR)
            )
    for errors in (false_negatives, false_positives):
        errors.sort(key=attrgetter("severity"), reverse=True)
    pairs = zip_longest(false_negatives, false_positives)
    interleaved = [error for pair in pairs for error in pair if error]
    return sorted(interleaved[:max_count], key=lambda error: error.color != _FALSE_NEGATIVE_COLOR)


def render_error_sheet(evaluation: Evaluation) -> Image.Image:
    """Render a legend, and a grid with a crop around each error."""
    errors = find_worst_errors(evaluation)
    row_count = -(-len(errors) // _COLUMN_COUNT)
    stride_x, stride_y = _TILE_PX + 4, _TILE_PX + _CAPTION_PX
    size = _COLUMN_COUNT * stride_x, _CAPTION_PX + row_count * stride_y
    sheet = Image.new("RGB", size, _BACKGROUND_COLOR)
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    legend = _LEGEND if errors else {"No errors": _LABEL_COLOR}
    for index, (text, color) in enumerate(legend.items()):
        draw.text((4 + 110 * index, 9), text, color, font)
    for index, error in enumerate(errors):
        row, column = divmod(index, _COLUMN_COUNT)
        sheet.paste(
            _render_tile(error, font), (2 + column * stride_x, _CAPTION_PX + row * stride_y)
        )
    return sheet


def _render_tile(
    error: DetectionError, font: ImageFont.FreeTypeFont | ImageFont.ImageFont
) -> Image.Image:
    tile = Image.new("RGB", (_TILE_PX, _TILE_PX + _CAPTION_PX), _BACKGROUND_COLOR)
    tile.paste(_render_crop(error))
    draw = ImageDraw.Draw(tile)
    draw.text((0, _TILE_PX), error.caption, error.color, font)
    file_name = error.image_result.image_path.name.partition(".rf.")[0]
    short_name = file_name if len(file_name) < 28 else "..." + file_name[-25:]
    draw.text((0, _TILE_PX + 15), short_name, _FILE_NAME_COLOR, font)
    return tile


def _render_crop(error: DetectionError) -> Image.Image:
    """Crop a square around `error`, and outline the labels and targets in it."""
    frame = read_image(error.image_result.image_path)
    x, y, width, height = error.box_px
    long_side_px = max(frame.width, frame.height)
    crop_px = float(np.clip(_CROP_SCALE * max(width, height), long_side_px / 6, 1.1 * long_side_px))
    left, top = x + 0.5 - crop_px / 2, y + 0.5 - crop_px / 2
    region = frame.decode(color=True, reduction=max(1, round(crop_px / _TILE_PX)))
    extent = [edge / region.scale for edge in (left, top, left + crop_px, top + crop_px)]
    image = Image.fromarray(region.pixels).transform(
        (_TILE_PX, _TILE_PX), Image.Transform.EXTENT, extent, Image.Resampling.BILINEAR
    )
    matching, scale = error.image_result.matching, _TILE_PX / crop_px
    outlines = [(box, _LABEL_COLOR, 1) for box in matching.boxes[:, BOX_XYWH].tolist()]
    outlines += [(box, _TARGET_COLOR, 1) for box in matching.targets[:, BOX_COLUMNS].tolist()]
    draw = ImageDraw.Draw(image)
    for (x, y, width, height), color, thickness in [*outlines, (error.box_px, error.color, 2)]:
        x, y = (x + 0.5 - left) * scale, (y + 0.5 - top) * scale
        half_width, half_height = max(width * scale / 2, 2), max(height * scale / 2, 2)
        bounds = x - half_width, y - half_height, x + half_width, y + half_height
        draw.rectangle(bounds, outline=color, width=thickness)
    return image
