"""The review page's route that fits a camera's mount to a recording."""

from dataclasses import asdict

from aiohttp import web

from pipeline.calibration.mount import fit_mount
from pipeline.calibration.mount_inputs import collect_mount_observations, select_tag_pipeline
from pipeline.detectors import parse_pipeline
from pipeline.errors import WaldoError
from pipeline.messages.pipeline_spec import PipelineSpec
from pipeline.sources.inputs import InputGroup, InputReport
from pipeline.web.handlers import make_json_handler
from pipeline.web.review.candidate import CandidateConfig
from pipeline.web.review.frames import find_frame
from pipeline.web.review.recording_index import RecordingIndex


def make_mount_route(index: RecordingIndex) -> web.RouteDef:
    def fit_recording(name: str, trial: CandidateConfig) -> dict[str, object]:
        """Fit with the candidate's calibration and layout, or else the last recorded ones."""
        recording = index.open_recording(name)
        recorded = find_frame(recording, recording.duration_s)[0].spec
        calibration = trial.calibration or recorded.calibration
        layout = trial.layout or recorded.layout
        if calibration is None or layout is None:
            missing = "layout" if calibration else "calibration"
            raise WaldoError(f"the recording has no {missing}; use Try a {missing} first")
        concurrent = (
            find_frame(recording, recording.duration_s, pipeline_name=pipeline_name)[0].spec
            for pipeline_name in recorded.camera.concurrent_pipelines
        )
        tables = (trial.pipeline, *(each.pipeline.model_dump() for each in (recorded, *concurrent)))
        spec = PipelineSpec(
            recorded.camera,
            select_tag_pipeline(map(parse_pipeline, tables)),
            calibration,
            field_settings=recorded.field_settings,
            layout=layout,
        )
        groups, report = [InputGroup(name, (recording.path,))], InputReport()
        sequences = collect_mount_observations(groups, spec, report, lambda _: None)
        if report.errors and not any(sequences):
            raise report.make_fatal_error()
        return asdict(fit_mount(sequences, recorded.camera.mount))

    return web.post("/api/review/mount", make_json_handler(fit_recording))
