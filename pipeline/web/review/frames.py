"""Comparison of a candidate's targets with the recorded ones, per frame and per recording."""

import time
from collections import Counter
from contextlib import suppress
from typing import TypedDict

from pipeline.errors import BadFrameError, WaldoError
from pipeline.imaging.frame import Frame
from pipeline.messages.result import DetectionResult, TrackerState
from pipeline.processor.frame_processor import Processor
from pipeline.recordings.reader import Recording
from pipeline.recordings.records import RecordedResult
from pipeline.replay.diff import ResultDiff, compare_results
from pipeline.web.images import (
    PipelinePayload,
    TargetPayload,
    describe_all_targets,
    describe_pipeline,
    describe_targets,
    encode_frame_url,
    encode_heatmap_url,
)
from pipeline.web.review.candidate import CandidateConfig, CandidateRunner
from pipeline.web.review.field import FieldResponse, compare_poses, replay_tag_result
from pipeline.web.review.timeline import get_bin_index, get_phase

_IMAGE_LONG_SIDE_PX = 640
_TIME_EPSILON_S = 5e-7
"""Half of the clock's resolution, so that a time selects the same frame after a JSON round trip."""
_BATCH_TIME_LIMIT_S = 0.2
_MAX_RESULT_GAP_S = 0.5
"""How far to search for a frame that a slow pipeline did not skip."""


class DiffPayload(TypedDict):
    gained: int
    lost: int
    moved: int
    farthest_px: float
    identical: bool


class _CandidateFields(TypedDict, total=False):
    """Absent for a frame that another pipeline processed."""

    targets: list[TargetPayload]
    difference: DiffPayload
    guides: PipelinePayload
    map: str
    """The feature map as a data URL, if it was requested."""


class FrameResponse(_CandidateFields, FieldResponse):
    time_s: float
    phase: str
    pipeline: str
    recorded: list[TargetPayload]
    other_targets: list[TargetPayload]
    """The recorded targets of the other pipelines that processed this frame."""
    picture: str
    """The frame as a data URL."""
    width: int
    height: int


class ComparisonResponse(TypedDict):
    counts: dict[int, int]
    """The candidate's maximum target count in each timeline bin."""
    changed: list[int]
    """The bins in which the targets differ from the recorded ones."""
    totals: dict[str, int]
    """The counts `frames`, `gained`, `lost`, `moved`, `poses` and `inexact`, if a frame ran."""
    next_s: float | None
    """The start of the next batch, or None at the end of the recording."""


def find_frame(
    recording: Recording, time_s: float, step: int = 0, pipeline_name: str | None = None
) -> tuple[RecordedResult, Frame]:
    """Return the recorded frame at `time_s`, or the next (`step` 1) or previous (`step` -1) one.

    Among concurrent pipelines, it is the nearest frame that `pipeline_name` processed, with that
    pipeline's result. The default is the selected pipeline.
    """
    later_records = recording.read_records(time_s + _TIME_EPSILON_S) if step > 0 else ()
    record = next((record for record in later_records if record.frame), None)
    offset_s = -_TIME_EPSILON_S if step < 0 else _TIME_EPSILON_S
    record = record or recording.find_frame_record(time_s + offset_s)
    if record and record.spec.camera.concurrent_pipelines:
        record = _find_nearest_result(recording, record, pipeline_name, step > 0) or record
    if record is None or record.frame is None:
        raise WaldoError("this recording contains no frames")
    return record, record.frame


def _find_nearest_result(
    recording: Recording, record: RecordedResult, pipeline_name: str | None, prefers_later: bool
) -> RecordedResult | None:
    if result := record.find_result(pipeline_name):
        return result
    for is_later in (prefers_later, not prefers_later):
        start_s = record.time_s - (0 if is_later else _MAX_RESULT_GAP_S)
        records = recording.read_records(start_s, start_s + _MAX_RESULT_GAP_S)
        results = [each.find_result(pipeline_name) for each in records if each.frame]
        if result := next(filter(None, results if is_later else reversed(results)), None):
            return result
    return None


def compare_frame(
    runner: CandidateRunner,
    candidate: CandidateConfig,
    record: RecordedResult,
    frame: Frame,
    include_feature_map: bool,
) -> FrameResponse:
    """Return the frame's image with its recorded targets and the candidate's."""
    candidate_fields: _CandidateFields = {}
    field_map = None
    if record.spec.pipeline.name == candidate.replaces:
        processor = runner.get_processor(candidate, record.spec)
        frame, result = _reprocess_frame(processor, record, frame)
        field_map = result.field_map
        candidate_fields = {
            "targets": describe_targets(result),
            "difference": _describe_diff(compare_results(record.result, result)),
            "guides": describe_pipeline(processor.spec.pipeline),
        }
        if include_feature_map:
            candidate_fields["map"] = encode_heatmap_url(processor.detector.feature_map(frame))
    return {
        "time_s": record.time_s,
        "phase": get_phase(record),
        "pipeline": record.spec.pipeline.name,
        "recorded": describe_targets(record.result),
        "other_targets": describe_all_targets(each.result for each in record.other_results),
        **candidate_fields,
        **compare_poses(runner, candidate, record, field_map),
        "picture": encode_frame_url(frame, _IMAGE_LONG_SIDE_PX, quality=88),
        "width": frame.width,
        "height": frame.height,
    }


def compare_batch(
    runner: CandidateRunner, candidate: CandidateConfig, recording: Recording, start_s: float
) -> ComparisonResponse:
    """Compare frames from `start_s` for a limited time, so that a newer candidate need not wait."""
    deadline_s = time.monotonic() + _BATCH_TIME_LIMIT_S
    target_counts: dict[int, int] = {}
    changed_bins: set[int] = set()
    totals = Counter[str]()
    next_s = None
    for first_record in recording.read_records(start_s - _TIME_EPSILON_S):
        if time.monotonic() > deadline_s and first_record.time_s > start_s:
            next_s = first_record.time_s
            break
        record = first_record.find_result(candidate.replaces)
        if record is None or record.frame is None or record.driver_mode:
            continue
        with suppress(BadFrameError):
            processor = runner.get_processor(candidate, record.spec)
            _, result = _reprocess_frame(processor, record, record.frame)
            bin_index = get_bin_index(record.time_s, recording.duration_s)
            target_counts[bin_index] = max(target_counts.get(bin_index, 0), len(result.targets))
            diff = compare_results(record.result, result)
            totals.update(gained=diff.gained_count, lost=diff.lost_count, moved=diff.moved_count)
            totals.update(frames=1, inexact=not record.exact)
            pose_diff = diff
            if result.localization is None and (
                tags := replay_tag_result(runner, candidate, record)
            ):
                pose_diff = compare_results(*tags)
            totals.update(poses=pose_diff.has_pose_change)
            if diff.has_changes or pose_diff.has_pose_change:
                changed_bins.add(bin_index)
    return {
        "counts": target_counts,
        "changed": list(changed_bins),
        "totals": totals,
        "next_s": next_s,
    }


def _describe_diff(diff: ResultDiff) -> DiffPayload:
    return {
        "gained": diff.gained_count,
        "lost": diff.lost_count,
        "moved": diff.moved_count,
        "farthest_px": diff.max_shift_px,
        "identical": diff.is_identical,
    }


def _reprocess_frame(
    processor: Processor, record: RecordedResult, frame: Frame
) -> tuple[Frame, DetectionResult]:
    frame = processor.spec.orient_frame(frame)
    result, _ = processor.process_frame(
        frame, record.tracker_state or TrackerState(), record.robot_state
    )
    return frame, result
