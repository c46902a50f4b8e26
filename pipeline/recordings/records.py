"""The values that are written to a recording and read from one."""

from dataclasses import dataclass, replace

from pydantic import BaseModel, ConfigDict

from pipeline.geometry.field_layout import FieldLayout
from pipeline.geometry.intrinsics import CameraIntrinsics
from pipeline.imaging.frame import Frame
from pipeline.messages.result import DetectionResult, Snapshot, TrackerState
from pipeline.messages.robot_state import NO_ROBOT_STATE, MatchState, RobotState
from pipeline.settings.camera import CameraSettings
from pipeline.settings.field import FieldSettings
from pipeline.settings.pipeline import PipelineSettings


@dataclass(frozen=True, slots=True)
class PendingRecord:
    """The snapshots of one frame, queued for writing."""

    snapshot: Snapshot
    jpeg: bytes | None
    """The encoded frame, or None if only the result is recorded."""
    exact: bool
    """`jpeg` is byte-identical to the frame that was processed."""
    other_snapshots: tuple[Snapshot, ...] = ()
    """The other pipelines' results for the same frame."""
    skipped_count: int = 0
    """The number of directly preceding sequence numbers for which no pipeline gave a result."""


class RecordedPipeline(BaseModel):
    """A recorded `[[pipeline]]` table.

    Reading validates only `name` and `index`. A recording therefore opens without importing its
    detector, even if this installation lacks that detector or rejects one of its settings.
    `parse_pipeline(recorded_pipeline.model_dump())` validates every key.
    """

    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True)

    name: str
    index: int

    @property
    def has_piece_size(self) -> bool:
        """Whether `target.size_m` is set."""
        target = getattr(self, "target", None)
        return isinstance(target, dict) and target.get("size_m") is not None

    def parse_common_settings(self) -> PipelineSettings:
        """Validate only the keys that all detectors share, without importing the detector."""
        return PipelineSettings.parse(self.model_dump(include=set(PipelineSettings.model_fields)))


@dataclass(frozen=True, slots=True, eq=False)
class RecordedSpec:
    """The recorded form of a `PipelineSpec`.

    Results with the same settings share one instance, so it is hashed by identity as a cache key.
    """

    camera: CameraSettings
    pipeline: RecordedPipeline
    calibration: CameraIntrinsics | None
    model_sha256: str | None
    classes: tuple[str, ...]
    start_us: int
    """The capture time of the recording's first result."""
    first_sequence: int
    """The sequence number of the recording's first result."""
    waldo_version: str | None
    """The version that made the recording. None in format 1."""
    field_settings: FieldSettings
    layout: FieldLayout | None
    shares_color_decode: bool = False


@dataclass(frozen=True, slots=True)
class RecordedResult:
    """One pipeline's recorded result, with its frame if that was recorded."""

    spec: RecordedSpec
    time_s: float
    """Relative to the start of the recording."""
    sequence: int
    capture_time_us: int
    latency_ms: float
    robot_offset_us: int | None
    result: DetectionResult
    """Its width and height are 0 while the camera was disconnected."""
    match: MatchState
    marks: tuple[str, ...]
    detected: bool
    driver_mode: bool
    frame: Frame | None
    """Rotated upright."""
    frame_number: int
    exact: bool
    """`frame` is byte-identical to the frame that was processed."""
    tracker_state: TrackerState | None
    """The tracker's state before `frame` was processed. None without a frame."""
    is_selected: bool = True
    """See `Snapshot`."""
    is_concurrent: bool = False
    skipped_count: int = 0
    """See `PendingRecord`."""
    robot_state: RobotState = NO_ROBOT_STATE
    other_results: tuple["RecordedResult", ...] = ()
    """The other pipelines' results for the same frame. Only a frame's first result has these."""

    @property
    def results(self) -> tuple["RecordedResult", ...]:
        """This result, followed by `other_results`."""
        return self, *self.other_results

    def find_result(self, pipeline_name: str | None) -> "RecordedResult | None":
        """Return the named pipeline's result, or the selected one's, with the frame's others."""
        for result in self.results:
            name = result.spec.pipeline.name
            if result.is_selected if pipeline_name is None else name == pipeline_name:
                others = (
                    replace(other, other_results=())
                    for other in self.results
                    if other is not result
                )
                return replace(result, other_results=tuple(others))
        return None
