"""The field map: game pieces from all cameras, in the frame of the robot's odometry."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from pipeline.messages.clusters import Clusters
from pipeline.messages.robot_state import Pose2d


class EntryField(IntEnum):
    """The columns of the map's entries, which start as `PointField`. Recordings rely on this."""

    X_M = 0
    Y_M = 1
    CLASS = 2
    PILE_WEIGHT = 3
    LABEL_KEY = 4
    """A hash of the label, since class ids differ between pipelines."""
    VARIANCE_M2 = 5
    AGE_S = 6
    """The time since it was last detected."""
    TIMEOUT_S = 7
    MISSING_S = 8
    """The time since a camera first looked at it in vain. Negative if it is not missing."""
    RANGE_M = 9
    """The greatest distance from which it was detected."""


ENTRY_COLUMN_COUNT = len(EntryField)

MapEntries = NDArray[np.float32]
"""Shape (entry_count, ENTRY_COLUMN_COUNT). Single precision, as every recorded frame has a copy."""


@dataclass(frozen=True, slots=True)
class FieldMapState:
    """What the map carries from one frame of any camera to the next. The default is empty."""

    entries: MapEntries = field(
        default_factory=lambda: np.empty((0, ENTRY_COLUMN_COUNT), np.float32)
    )
    time_us: int = 0
    """The latest capture time, to which the entries' ages refer."""
    odometry: Pose2d = Pose2d(0.0, 0.0, 0.0)  # noqa: RUF009 (immutable)
    """The robot's pose at that time."""


@dataclass(frozen=True, slots=True)
class FieldMap:
    """The map as it is published after one frame."""

    pieces: NDArray[np.float64]
    """(piece_count, 2): x and y in metres, nearest to the robot first."""
    clusters: Clusters


EMPTY_MAP_STATE = FieldMapState()
