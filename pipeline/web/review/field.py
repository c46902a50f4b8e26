"""The review page's field view: the recorded pose beside the one that a candidate gives."""

from typing import TypedDict

from pipeline.messages.field_map import FieldMap
from pipeline.messages.result import DetectionResult, TrackerState
from pipeline.recordings.records import RecordedResult
from pipeline.web.field_view import FieldPayload, PosePayload, describe_field, describe_pose
from pipeline.web.review.candidate import CandidateConfig, CandidateRunner


class FieldResponse(TypedDict):
    field: FieldPayload | None
    recorded_pose: PosePayload | None


def replay_tag_result(
    runner: CandidateRunner, candidate: CandidateConfig, record: RecordedResult
) -> tuple[DetectionResult, DetectionResult] | None:
    """Return the recorded and the new result of a frame's tag pipeline, if it ran one.

    The candidate's mount, calibration and layout apply even if it replaces another pipeline.
    """
    for each in record.results:
        if each.result.localization and each.frame:
            if each.spec.pipeline.name != candidate.replaces:
                pipeline = each.spec.pipeline.model_dump()
                candidate = candidate.model_copy(update={"pipeline": pipeline})
            processor = runner.get_processor(candidate, each.spec)
            result, _ = processor.process_frame(each.frame, TrackerState(), each.robot_state)
            return each.result, result
    return None


def compare_poses(
    runner: CandidateRunner,
    candidate: CandidateConfig,
    record: RecordedResult,
    field_map: FieldMap | None = None,
) -> FieldResponse:
    """Return the field with the candidate's pose, and the recorded pose.

    `field_map` is the candidate's. Without one, the recorded map is drawn.
    """
    for each in record.results:
        field_map = field_map or each.result.field_map
    results = replay_tag_result(runner, candidate, record)
    recorded, replayed = (result.localization for result in results) if results else (None, None)
    layout = candidate.layout or record.spec.layout
    return {
        "field": describe_field(layout, replayed, record.robot_state, field_map),
        "recorded_pose": describe_pose(recorded),
    }
