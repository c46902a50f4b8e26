"""YOLO label files: one line per object, with its class ID and bounding box or polygon."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import WaldoError
from pipeline.system.files import read_text, write_atomically

Boxes = NDArray[np.float64]
"""(box_count, 5), with one column per `BoxField`. Normalized to 0..1 unless stated otherwise."""


class BoxField(IntEnum):
    """The columns of `Boxes`, in the order of a label file. X and Y are the box's centre."""

    CLASS = 0
    X = 1
    Y = 2
    WIDTH = 3
    HEIGHT = 4


BOX_CENTRE = slice(BoxField.X, BoxField.Y + 1)
BOX_SIZE = slice(BoxField.WIDTH, BoxField.HEIGHT + 1)
BOX_XYWH = slice(BoxField.X, BoxField.HEIGHT + 1)

MAX_BOXES = 10_000
MAX_LABEL_FILE_BYTES = 16_000_000
COORDINATE_MARGIN = 0.5  # Labelling tools let a box extend past the edge of the image.


def make_empty_boxes() -> Boxes:
    return np.empty((0, len(BoxField)))


def make_unique_boxes(rows: Iterable[Sequence[float]]) -> Boxes:
    """Drop zero-area boxes, and repeated ones, which would count one object twice."""
    unique_rows = {
        tuple(round(value, 6) for value in row): row for row in rows if min(row[BOX_SIZE]) > 0
    }
    return np.array(list(unique_rows.values()), np.float64).reshape(-1, len(BoxField))


def read_labels(path: Path, class_count: int) -> Boxes:
    """Read one image's boxes. A polygon becomes its bounding box."""
    return parse_labels(read_text(path, MAX_LABEL_FILE_BYTES), class_count, str(path))


def parse_labels(text: str, class_count: int, source_name: str) -> Boxes:
    rows = []
    for line_number, line in enumerate(text.splitlines(), 1):
        try:
            if values := parse_label_line(line, class_count):
                rows.append(compute_bounding_box(values))
        except ValueError as error:
            raise WaldoError(f"{source_name}, line {line_number}: {error}") from error
        if len(rows) > MAX_BOXES:
            raise WaldoError(f"{source_name} has more than the limit of {MAX_BOXES} labels")
    return make_unique_boxes(rows)


def format_label_line(values: Sequence[float]) -> str:
    """Format a class ID, followed by a box or the vertices of a polygon."""
    return " ".join([f"{values[0]:g}", *(f"{value:.6f}" for value in values[1:])])


def format_labels(boxes: Boxes, class_count: int) -> str:
    """Return the text of a label file, or raise if `read_labels` would reject `boxes`."""
    if len(boxes) > MAX_BOXES or (len(boxes) and np.shape(boxes)[1:] != (len(BoxField),)):
        raise WaldoError(
            f"boxes should have up to {MAX_BOXES} rows of {len(BoxField)} numbers "
            f"(got shape {np.shape(boxes)})"
        )
    text = "".join(f"{format_label_line(box)}\n" for box in boxes.tolist())
    parse_labels(text, class_count, "the boxes")
    return text


def write_labels(path: Path, boxes: Boxes, class_count: int) -> None:
    write_atomically(path, format_labels(boxes, class_count).encode())


def convert_to_pixels(boxes: Boxes, width: int, height: int) -> Boxes:
    """Convert normalized boxes to pixels, with the top left pixel's centre at (0, 0)."""
    boxes_px = np.array(boxes, np.float64)
    boxes_px[:, BOX_XYWH] *= (width, height, width, height)
    boxes_px[:, BOX_CENTRE] -= 0.5
    return boxes_px


def normalize_boxes(boxes_px: Boxes, width: int, height: int) -> Boxes:
    """Invert `convert_to_pixels`, clip each box to the frame, and drop the boxes outside it."""
    centres, half_sizes = boxes_px[:, BOX_CENTRE] + 0.5, boxes_px[:, BOX_SIZE] / 2
    corners_px = np.array([centres - half_sizes, centres + half_sizes])
    top_left, bottom_right = np.clip(corners_px / (width, height), 0, 1)
    boxes = np.column_stack(
        [boxes_px[:, BoxField.CLASS], (top_left + bottom_right) / 2, bottom_right - top_left]
    )
    return np.asarray(boxes[(bottom_right > top_left).all(axis=1)], np.float64)


def parse_label_line(line: str, class_count: int) -> tuple[float, ...]:
    """Return the class ID and the coordinates of a box or polygon, or nothing for a comment.

    Raises:
        ValueError: With the reason that the line is invalid.
    """
    if not (fields := line.partition("#")[0].split()):
        return ()
    class_id, *coordinates = map(_parse_number, fields)
    if _has_prediction_columns(coordinates):
        coordinates = coordinates[:4]
    if not (class_id.is_integer() and 0 <= class_id < class_count):
        raise ValueError(
            f"class {class_id:g} is not one of the data set's classes, 0 to {class_count - 1}; "
            "correct it, or add its name to data.yaml"
        )
    if len(coordinates) < 4 or len(coordinates) % 2:
        raise ValueError(
            f"found {len(coordinates)} numbers after the class; "
            "write 4 (x y width height), or the x y pairs of a polygon with no confidence"
        )
    for coordinate in coordinates:
        if not -COORDINATE_MARGIN <= coordinate <= 1 + COORDINATE_MARGIN:
            raise ValueError(
                f"coordinate {coordinate:g} is outside the image; "
                "write normalized coordinates from 0 to 1, not pixels"
            )
    if len(coordinates) == 4 and min(coordinates[2:]) < 0:
        width, height = coordinates[2:]
        raise ValueError(f"width and height cannot be negative (got {width:g} and {height:g})")
    return class_id, *coordinates


def compute_bounding_box(values: Sequence[float]) -> tuple[float, ...]:
    """Convert the result of `parse_label_line` to a row of `Boxes`."""
    class_id, *coordinates = values
    if len(coordinates) == 4:
        return tuple(values)
    left, right = min(coordinates[::2]), max(coordinates[::2])
    top, bottom = min(coordinates[1::2]), max(coordinates[1::2])
    return class_id, (left + right) / 2, (top + bottom) / 2, right - left, bottom - top


def _has_prediction_columns(numbers: list[float]) -> bool:
    """Whether a box is followed by a confidence, a track ID or both, as Ultralytics writes it."""
    if len(numbers) == 5:
        return 0 <= numbers[4] <= 1 or (numbers[4] > 0 and numbers[4].is_integer())
    if len(numbers) != 6:
        return False
    x, y, width, height, confidence, track_id = numbers
    # With a track ID of 1, the line could also be a triangle that touches the bottom edge.
    is_inside_image = max(abs(x - 0.5) + width / 2, abs(y - 0.5) + height / 2) <= 0.501
    is_track_id = track_id.is_integer() and track_id >= (1 if is_inside_image else 2)
    return 0 < confidence <= 1 and is_track_id


def _parse_number(field: str) -> float:
    try:
        return float(field)
    except ValueError:
        raise ValueError(
            f"{field[:40]!r} is not a number; write a line like `0 0.5 0.5 0.2 0.3`"
        ) from None
