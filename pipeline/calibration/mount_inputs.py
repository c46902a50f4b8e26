"""Collecting camera poses and odometry from recordings, videos and images."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from pipeline.calibration.mount_observation import MountObservation, make_mount_observation
from pipeline.calibration.sampling import ProgressCallback, sample_frames
from pipeline.detectors import parse_pipeline
from pipeline.errors import WaldoError
from pipeline.messages.pipeline_spec import PipelineSpec
from pipeline.messages.result import TrackerState
from pipeline.processor.frame_processor import Processor
from pipeline.settings.pipeline import PipelineSettings
from pipeline.sources.inputs import InputGroup, InputReport

_MAX_FRAME_COUNT = 2000


def select_tag_pipeline(pipelines: Iterable[PipelineSettings]) -> PipelineSettings:
    """Return the first of `pipelines` that detects tags, or else a default tag pipeline."""
    default = parse_pipeline({"name": "tags", "detector": "apriltag"})
    return next((pipeline for pipeline in pipelines if pipeline.detects_tags), default)


def collect_mount_observations(
    groups: Sequence[InputGroup],
    spec: PipelineSpec,
    report: InputReport,
    on_progress: ProgressCallback,
) -> list[list[MountObservation]]:
    """Return each group's observations, using the tag pipeline, lens and layout of `spec`."""
    if spec.calibration is None:
        raise WaldoError(
            f"camera {spec.camera.name} has no calibration; make one with `waldo calibrate lens`"
        )
    if spec.layout is None:
        raise WaldoError("the config has no [field] layout, which says where the tags are")
    # Without a mount, a wrong one cannot influence which tags are rejected.
    processor = Processor(replace(spec, camera=spec.camera.model_copy(update={"mount": None})))
    sequences: list[list[MountObservation]] = [[] for _ in groups]
    for index, item in sample_frames(groups, _MAX_FRAME_COUNT, report, on_progress):
        with report.catch_errors(item.path):
            odometry = item.record.robot_state.odometry if item.record else None
            result, _ = processor.process_frame(item.frame.with_rotation(0), TrackerState())
            time_s = item.frame.capture_time_us / 1e6
            if observation := make_mount_observation(result.localization, time_s, odometry):
                sequences[index].append(observation)
    return sequences
