"""Candidate settings to run on recordings. The page stores them, and sends them per request."""

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import Field

from pipeline.config.assets import store_asset
from pipeline.config.candidate import (
    CandidateSettings,
    CandidateTable,
    copy_pipeline_values,
    dump_without_defaults,
)
from pipeline.config.changes import copy_values, flatten_values, list_changed_paths
from pipeline.config.loader import MAX_MODEL_BYTES
from pipeline.config.operations import is_detector_specific
from pipeline.detectors import parse_pipeline
from pipeline.errors import WaldoError
from pipeline.geometry.field_layout import FieldLayout
from pipeline.geometry.intrinsics import CameraIntrinsics
from pipeline.messages.pipeline_spec import PipelineSpec, make_assets
from pipeline.processor.frame_processor import Processor
from pipeline.recordings.reader import Recording
from pipeline.recordings.records import RecordedSpec
from pipeline.settings.base import SettingsDict
from pipeline.settings.camera import CameraSettings
from pipeline.system.files import read_bytes


class CandidateConfig(CandidateSettings):
    """A recording's settings with the user's edits. Its JSON key is `trial`."""

    replaces: str
    """The name of the recorded pipeline on whose frames it runs."""
    origin: str
    """Identifies the recorded camera, pipeline and detector. Edits carry over within one origin."""
    previous_pipelines: dict[str, SettingsDict] = Field(default_factory=dict)
    """By detector, the pipeline's values when it last used that detector."""
    calibration: CameraIntrinsics | None = None
    """Replaces the recorded calibration in review only. It is not saved or sent."""
    layout: FieldLayout | None = None
    """Likewise for the field layout."""

    def apply_edit(
        self, table: CandidateTable, values: SettingsDict, typed_keys: Iterable[str] = ()
    ) -> None:
        """Validate and replace a table, and add its changed paths and `typed_keys` to `edited`."""
        parse = parse_pipeline if table == "pipeline" else CameraSettings.parse
        old, new = parse(getattr(self, table)).to_dict(), parse(values).to_dict()
        paths = list_changed_paths(flatten_values(old), flatten_values(new))
        if old.get("detector") != new.get("detector"):
            self.previous_pipelines[old["detector"]] = old
            paths = [path for path in paths if not is_detector_specific(path)]
        for path in (*paths, *(tuple(key.split(".")) for key in typed_keys)):
            is_specific = table == "pipeline" and is_detector_specific(path)
            edited_paths = self.edited.setdefault(new["detector"] if is_specific else table, [])
            # A form identifies a class by its index, and `paths` already has it by name.
            if path not in edited_paths and (path in paths or not any(map(str.isdecimal, path))):
                edited_paths.append(path)
        setattr(self, table, new)

    def carry_over_edits(self, previous: "CandidateConfig") -> "CandidateConfig":
        """Return these recorded settings with the edits, and nothing else, of `previous`."""
        detector, previous_pipelines = self.pipeline["detector"], dict(previous.previous_pipelines)
        if detector in previous_pipelines:
            previous_pipelines[detector] = copy_pipeline_values(
                self.pipeline, previous_pipelines[detector], previous.edited.get(detector, ())
            )
        pipeline_paths = previous.list_edited_paths("pipeline")
        camera_paths = previous.list_edited_paths("camera")
        return previous.model_copy(
            update={
                "pipeline": copy_pipeline_values(self.pipeline, previous.pipeline, pipeline_paths),
                "camera": copy_values(self.camera, previous.camera, camera_paths),
                "previous_pipelines": previous_pipelines,
            }
        )


class CandidateRunner:
    """Builds processors for candidates, whose model paths are relative to a temporary directory."""

    def __init__(self) -> None:
        self._temporary_directory = TemporaryDirectory(prefix="waldo-review-")
        self._directory = Path(self._temporary_directory.name)
        self._get_cached_processor = lru_cache(maxsize=8)(self._build_processor)

    def close(self) -> None:
        """Delete the temporary directory."""
        self._temporary_directory.cleanup()

    def load_recorded_candidate(self, recording: Recording, spec: RecordedSpec) -> CandidateConfig:
        """Return a candidate that equals the recorded settings, and extract its model."""
        pipeline = dump_without_defaults(parse_pipeline(spec.pipeline.model_dump()))
        if spec.model_sha256:
            model = recording.read_model(spec.model_sha256)
            pipeline["model"] = store_asset(self._directory, pipeline["model"], "models", model)
        return _make_candidate(pipeline, spec.camera)

    def store_model(self, file_name: str, data: bytes) -> str:
        """Store an uploaded model, and return the value for a candidate's `model` setting."""
        return store_asset(self._directory, f"models/{file_name}", "models", data)

    def read_model(self, candidate: CandidateConfig) -> bytes | None:
        path = parse_pipeline(candidate.pipeline).model_path
        if path and not (self._directory / path).exists():
            raise WaldoError(f"the model {path} is not in the recording; use Try a model")
        return read_bytes(self._directory / path, MAX_MODEL_BYTES) if path else None

    def get_processor(self, candidate: CandidateConfig, recorded: RecordedSpec | None) -> Processor:
        """Return a cached processor, or raise if the candidate's settings or model are invalid."""
        return self._get_cached_processor(candidate.model_dump_json(), recorded)

    def _build_processor(self, candidate_json: str, recorded: RecordedSpec | None) -> Processor:
        candidate = CandidateConfig.model_validate_json(candidate_json)
        camera = CameraSettings.parse(candidate.camera)
        pipeline = parse_pipeline(candidate.pipeline)
        assets = make_assets(self.read_model(candidate))
        if recorded is None:
            return Processor(PipelineSpec(camera, pipeline, None, assets))
        calibration = candidate.calibration or recorded.calibration
        field, layout = recorded.field_settings, candidate.layout or recorded.layout
        shares_color = recorded.shares_color_decode
        return Processor(
            PipelineSpec(camera, pipeline, calibration, assets, field, layout, shares_color)
        )


def make_fallback_candidate(spec: RecordedSpec) -> CandidateConfig:
    """Return a default `blob` candidate, for a recorded pipeline that cannot run."""
    return _make_candidate({"name": spec.pipeline.name, "detector": "blob"}, spec.camera)


def _make_candidate(pipeline: SettingsDict, camera: CameraSettings) -> CandidateConfig:
    # A recording stores every default value, which would clutter a form or a saved config.
    return CandidateConfig(
        pipeline=pipeline,
        camera=dump_without_defaults(camera),
        replaces=pipeline["name"],
        origin=f"{camera.name}/{pipeline['detector']}/{pipeline['name']}",
    )
