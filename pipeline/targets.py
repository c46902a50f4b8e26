"""The target table: one float array, so that 500 targets cost little more than one."""

from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Targets = NDArray[np.float64]
"""Shape (target_count, COLUMN_COUNT), best target first. Unknown values are NaN."""


class Field(IntEnum):
    """The columns of `Targets`. Robot code and recordings rely on this order, so only append."""

    X = 0
    Y = 1
    WIDTH = 2
    HEIGHT = 3
    SCORE = 4
    CLASS = 5
    TRACK_ID = 6
    TAG_ID = 7
    YAW_LEFT_DEG = 8
    PITCH_UP_DEG = 9
    X_M = 10
    Y_M = 11
    TILT_DEG = 12
    """The clockwise rotation of the WIDTH by HEIGHT box in the image."""
    CORNERS = 13
    """The first of eight columns: x and y of a tag's four corners."""


COLUMN_COUNT = Field.CORNERS + 8
PUBLISHED_COLUMN_COUNT = Field.Y_M + 1
CENTER_COLUMNS = slice(Field.X, Field.Y + 1)
SIZE_COLUMNS = slice(Field.WIDTH, Field.HEIGHT + 1)
BOX_COLUMNS = slice(Field.X, Field.HEIGHT + 1)
CORNER_COLUMNS = slice(Field.CORNERS, Field.CORNERS + 8)
FRAME_VERSION = 1
_FRAME_HEADER_LENGTH = 7

_JSON_KEYS = [field.name.lower() for field in Field if field != Field.CORNERS]
_INTEGER_KEYS = ("class", "track_id", "tag_id")


def make_targets(
    x: ArrayLike,
    y: ArrayLike,
    width: ArrayLike,
    height: ArrayLike,
    score: ArrayLike,
    class_id: ArrayLike = 0,
) -> Targets:
    """Build a table with a row for each `x`. The other arguments may be scalars."""
    targets = np.full((np.size(x), COLUMN_COUNT), np.nan)
    for column, values in enumerate((x, y, width, height, score, class_id)):
        targets[:, column] = values
    return targets


def make_empty_targets() -> Targets:
    """Return a table with no rows."""
    return np.empty((0, COLUMN_COUNT))


def encode_frame_array(
    targets: Targets, sequence: int, latency_ms: float, pipeline_index: int
) -> list[float]:
    """Encode one result for the `frame` topic: a header, then each target's published columns."""
    layout = (FRAME_VERSION, _FRAME_HEADER_LENGTH, PUBLISHED_COLUMN_COUNT, len(targets))
    header = (*layout, sequence, latency_ms, pipeline_index)
    return [*map(float, header), *targets[:, :PUBLISHED_COLUMN_COUNT].ravel().tolist()]


def convert_targets_to_dicts(targets: Targets, classes: tuple[str, ...]) -> list[dict[str, Any]]:
    """Return a JSON-serializable dict for each target, with None for NaN."""
    dicts = []
    for row in targets.tolist():
        # Only NaN differs from itself.
        target: dict[str, Any] = {
            name: value if value == value else None
            for name, value in zip(_JSON_KEYS, row, strict=False)
        }
        for name in _INTEGER_KEYS:
            if target[name] is not None:
                target[name] = int(target[name])
        target["label"] = classes[int(row[Field.CLASS])]
        corners = row[CORNER_COLUMNS]
        if corners[0] == corners[0]:
            target["corners"] = [corners[i : i + 2] for i in range(0, 8, 2)]
        dicts.append(target)
    return dicts
