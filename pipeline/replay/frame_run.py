"""Processing in two stages, so that a replay can detect on several frames in parallel."""

from pipeline.errors import WaldoError
from pipeline.imaging.frame import Frame
from pipeline.messages.result import DetectionResult, TrackerState
from pipeline.messages.robot_state import NO_ROBOT_STATE, RobotState
from pipeline.processor.frame_processor import Processor


class FrameRun:
    """One pipeline's processing of one frame. The constructor detects, on any thread."""

    def __init__(
        self, processor: Processor, frame: Frame, robot_state: RobotState = NO_ROBOT_STATE
    ) -> None:
        self.processor, self._robot_state = processor, robot_state
        self.frame = processor.spec.orient_frame(frame)
        self._error: WaldoError | None = None
        try:
            self._detections = processor.detect_targets(self.frame, robot_state)
        except WaldoError as error:
            self._error = error

    def build_result(self, tracker_state: TrackerState) -> tuple[DetectionResult, TrackerState]:
        """Return or raise what `Processor.process_frame` would."""
        if self._error:
            raise self._error
        return self.processor.build_result(
            self._detections, self.frame, tracker_state, self._robot_state
        )
