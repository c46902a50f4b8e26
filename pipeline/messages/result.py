"""The values that the processor passes to the sinks."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from pipeline.imaging.frame import Frame
from pipeline.messages.clusters import NO_CLUSTERS, Clusters
from pipeline.messages.field_map import EMPTY_MAP_STATE, FieldMap, FieldMapState
from pipeline.messages.localization import Localization, PoseEstimate
from pipeline.messages.pipeline_spec import PipelineSpec
from pipeline.messages.robot_state import NO_ROBOT_STATE, MatchState, RobotState
from pipeline.targets import Targets


class TrackField(IntEnum):
    """The columns of the track table. Recordings rely on this order."""

    X = 0
    Y = 1
    VELOCITY_X = 2
    """In pixels per second."""
    VELOCITY_Y = 3
    SIZE = 4
    """The longer side, in pixels."""
    CLASS = 5
    TAG_ID = 6
    TRACK_ID = 7
    LAST_SEEN_S = 8


TRACK_COLUMN_COUNT = len(TrackField)

Tracks = NDArray[np.float64]
"""Shape (track_count, TRACK_COLUMN_COUNT), with one column for each `TrackField`."""


@dataclass(frozen=True, slots=True)
class TrackerState:
    """The state that is carried from one frame to the next. The default is the initial state."""

    tracks: Tracks = field(default_factory=lambda: np.empty((0, TRACK_COLUMN_COUNT)))
    next_id: int = 0
    best_id: int = -1
    field_map: FieldMapState = EMPTY_MAP_STATE
    """Live, this is the map that all cameras share, as the frame found it."""


@dataclass(frozen=True, slots=True)
class DetectionResult:
    """The targets of one upright frame, and its size, which is 0 by 0 without a camera."""

    targets: Targets
    classes: tuple[str, ...]
    width: int
    height: int
    localization: Localization | None = None
    """None unless the pipeline detects tags, and its detector ran."""
    clusters: Clusters = field(default_factory=lambda: NO_CLUSTERS)
    """In the robot frame. Empty without `target.size_m`, a lens model and a mount."""
    field_map: FieldMap | None = None
    """None unless this frame updated the map, which also needs odometry."""

    @property
    def robot_pose(self) -> PoseEstimate | None:
        """The robot's pose in the layout's frame, if it was solved."""
        return self.localization.robot_pose if self.localization else None


@dataclass(frozen=True, slots=True)
class Snapshot:
    """One pipeline's result for one frame. Times are on the clock of `get_time_us`.

    Each pipeline's snapshots arrive in capture order, but a slow one's lag behind a fast one's.
    """

    spec: PipelineSpec
    """The same object until the settings change."""
    frame: Frame | None
    """Rotated upright. None while the camera is disconnected."""
    result: DetectionResult
    tracker_state: TrackerState
    """The state before this frame was processed."""
    sequence: int
    """The same for every result of one frame."""
    capture_time_us: int
    arrival_time_us: int
    done_time_us: int
    match: MatchState = MatchState()  # noqa: RUF009 (immutable)
    robot_offset_us: int | None = None
    """Robot time minus local time, or None if that is unknown."""
    driver_mode: bool = False
    record_requested: bool = False
    marks: tuple[str, ...] = ()
    """Text markers that robot code sent since the previous snapshot."""
    detected: bool = True
    """False if the detector did not run: no frame, driver mode, or a disabled pipeline."""
    is_selected: bool = True
    """The pipeline is the one that robot code switches."""
    is_concurrent: bool = False
    """The pipeline is in the camera's `concurrent_pipelines`. It may also be selected."""
    oldest_pending_us: int | None = None
    """The capture time of the oldest frame whose result may still follow, if there is one."""
    robot_state: RobotState = NO_ROBOT_STATE
    """At the capture time."""

    @property
    def latency_ms(self) -> float:
        """The time from capture to result."""
        return (self.done_time_us - self.capture_time_us) / 1000
