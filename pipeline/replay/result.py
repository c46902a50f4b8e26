"""The value that a replay passes to its outputs."""

from dataclasses import dataclass

from pipeline.imaging.frame import Frame
from pipeline.messages.pipeline_spec import PipelineSpec
from pipeline.messages.result import DetectionResult
from pipeline.recordings.records import RecordedResult


@dataclass(frozen=True, slots=True)
class ReplayResult:
    """One pipeline's result for one frame of a replay."""

    source_name: str
    frame_number: int
    time_s: float
    frame: Frame | None
    """Rotated upright. None for a recorded result whose frame was not recorded."""
    result: DetectionResult
    spec: PipelineSpec
    record: RecordedResult | None = None
    """The original result, if the input is a recording."""
    has_timestamp: bool = True
    """False for still images, whose `time_s` only sets the playback rate."""
    is_selected: bool = True
    """See `Snapshot`."""
    is_concurrent: bool = False


FrameResults = list[ReplayResult]
"""Every result of one frame. The selected pipeline's is first, if it processed the frame."""
