"""Apply edited boxes to the text of a label file, changing only the lines that were edited."""

import numpy as np

from pipeline.training.data.labels import (
    BOX_CENTRE,
    BOX_SIZE,
    BOX_XYWH,
    Boxes,
    BoxField,
    compute_bounding_box,
    format_label_line,
    format_labels,
    parse_label_line,
    parse_labels,
)

_TOLERANCE = 2e-6  # Label files have six decimals.


def apply_box_edits(text: str, boxes: Boxes, class_count: int) -> str:
    """Return `text` modified so that it parses to `boxes`.

    Comments and the lines of unchanged boxes are preserved. If as many boxes are new as are gone,
    they were edited, and correspond in order: a polygon then follows its bounding box.
    """
    new_boxes = parse_labels(format_labels(boxes, class_count), class_count, "the boxes")
    old_boxes = parse_labels(text, class_count, "the label file")
    added = [box for box in new_boxes if _find_box(box, old_boxes) is None]
    removed = np.array([box for box in old_boxes if _find_box(box, new_boxes) is None])
    is_edit = len(added) == len(removed)
    newline = "\r\n" if "\r\n" in text else "\n"
    lines = []
    for line in text.splitlines():
        values = parse_label_line(line, class_count)
        index = _find_box(np.array(compute_bounding_box(values)), removed) if values else None
        if index is None:
            lines.append(line)
        elif is_edit:
            lines.append(_edit_line(line, values, removed[index], added[index]))
    if not is_edit:
        lines += [format_label_line(box.tolist()) for box in added]
    return "".join(line + newline for line in lines)


def _find_box(box: Boxes, boxes: Boxes) -> int | None:
    differences = np.abs(boxes.reshape(-1, len(BoxField)) - box).max(axis=1)
    return next(iter(np.flatnonzero(differences <= _TOLERANCE).tolist()), None)


def _edit_line(line: str, values: tuple[float, ...], old_box: Boxes, new_box: Boxes) -> str:
    if np.abs(old_box[BOX_XYWH] - new_box[BOX_XYWH]).max() <= _TOLERANCE:
        return f"{new_box[BoxField.CLASS]:g} {line.split(maxsplit=1)[1]}"
    coordinates = new_box[BOX_XYWH]
    if len(values) > len(BoxField):
        offsets = np.reshape(values[1:], (-1, 2)) - old_box[BOX_CENTRE]
        coordinates = new_box[BOX_CENTRE] + offsets * new_box[BOX_SIZE] / old_box[BOX_SIZE]
    _, separator, comment = line.partition("#")
    new_line = format_label_line([new_box[BoxField.CLASS], *coordinates.ravel()])
    return f"{new_line} #{comment}" if separator else new_line
