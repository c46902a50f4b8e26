"""Objects with class names and pixel coordinates, as COCO and Pascal VOC store them."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import WaldoError
from pipeline.sources.images import read_image
from pipeline.training.data.labels import COORDINATE_MARGIN, MAX_BOXES, Boxes, make_unique_boxes


@dataclass(frozen=True, slots=True)
class PixelBox:
    """The origin is the top left corner of the image."""

    class_name: str
    left: float
    top: float
    right: float
    bottom: float
    rotation_deg: float = 0.0
    """CVAT stores a rotated box as the unrotated one, with this angle about its centre."""


def normalize_pixel_boxes(
    pixel_boxes: Sequence[PixelBox],
    classes: Sequence[str],
    image_path: Path,
    declared_size: tuple[float, float],
) -> Boxes:
    """Convert to `Boxes`, or raise a ValueError with the reason.

    Args:
        declared_size: The width and height at which the image was labelled, or zeros if unknown.
    """
    if len(pixel_boxes) > MAX_BOXES:
        raise ValueError(f"{image_path.name} has more than the limit of {MAX_BOXES} labels")
    width, height = _get_image_size(image_path, declared_size) if pixel_boxes else (1, 1)
    rows = []
    for box in pixel_boxes:
        if box.class_name not in classes:
            raise ValueError(f"{box.class_name[:80]!r} is not one of the data set's classes")
        x_values, y_values = (
            (box.left / width, box.right / width),
            (box.top / height, box.bottom / height),
        )
        is_in_range = all(
            abs(value - 0.5) <= 0.5 + COORDINATE_MARGIN for value in x_values + y_values
        )
        box_width, box_height = box.right - box.left, box.bottom - box.top
        if not (
            is_in_range and min(box_width, box_height) >= 0 and math.isfinite(box.rotation_deg)
        ):
            raise ValueError(
                f"the box from ({box.left:g}, {box.top:g}) to ({box.right:g}, {box.bottom:g}) is "
                f"inverted or outside {image_path.name}, which is {width:g}x{height:g}"
            )
        if 0 < max(box.right, box.bottom) <= 1 < min(width, height):
            raise ValueError(f"a box of {image_path.name} has normalized coordinates; write pixels")
        rotation_rad = math.radians(box.rotation_deg)
        cos, sin = abs(math.cos(rotation_rad)), abs(math.sin(rotation_rad))
        size = (
            (box_width * cos + box_height * sin) / width,
            (box_width * sin + box_height * cos) / height,
        )
        rows.append((classes.index(box.class_name), sum(x_values) / 2, sum(y_values) / 2, *size))
    return make_unique_boxes(rows)


def _get_image_size(image_path: Path, declared_size: tuple[float, float]) -> tuple[float, float]:
    if not all(0 < side < math.inf for side in declared_size):
        frame = read_image(image_path)
        return frame.width, frame.height
    with suppress(WaldoError):  # An unreadable image is reported when it is used.
        if image_path.suffix.lower() in (".jpg", ".jpeg") and len(set(declared_size)) == 2:
            frame = read_image(image_path)
            if (frame.height, frame.width) == declared_size:
                raise ValueError(
                    f"{image_path.name} is {frame.width}x{frame.height}, but was labelled as "
                    f"{frame.height}x{frame.width}, without its EXIF rotation; remove that tag"
                )
    return declared_size
