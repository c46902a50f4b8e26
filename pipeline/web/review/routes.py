"""The review page's routes. A handler's parameter names are the keys of its request."""

from pathlib import Path, PureWindowsPath
from typing import Annotated, NotRequired, TypedDict

from aiohttp import web
from pydantic import Field

from pipeline.client.http import CoprocessorClient
from pipeline.client.protocol import MessageResponse
from pipeline.config.candidate import CAMERA_KEYS, CandidateTable, DifferenceList, SettingPath
from pipeline.detectors import parse_pipeline
from pipeline.errors import WaldoError
from pipeline.geometry.calibration_files import parse_calibration
from pipeline.geometry.field_layout import FieldLayout
from pipeline.geometry.intrinsics import CameraIntrinsics
from pipeline.localization.layout_files import load_built_in_layout, parse_layout
from pipeline.settings.base import SettingsDict
from pipeline.settings.camera import CameraSettings
from pipeline.settings.field import BUILT_IN_LAYOUTS
from pipeline.training.data.label_proposals import LabelProposer
from pipeline.web.color_picking import ColorPick, apply_picked_color, should_suggest_blob
from pipeline.web.fields import FormField
from pipeline.web.forms import apply_form_texts, build_form
from pipeline.web.handlers import make_json_handler, make_upload_handler, make_websocket_handler
from pipeline.web.label.routes import LabelRoutes
from pipeline.web.recording_summaries import RecordingSummary, SummaryCache
from pipeline.web.review.candidate import CandidateConfig, CandidateRunner, make_fallback_candidate
from pipeline.web.review.config_export import FileDestination, RobotDestination
from pipeline.web.review.frames import (
    ComparisonResponse,
    FrameResponse,
    compare_batch,
    compare_frame,
    find_frame,
)
from pipeline.web.review.recording_index import RecordingIndex
from pipeline.web.review.timeline import Timeline, build_timeline
from pipeline.web.server import make_page_route
from pipeline.web.uploads import replace_model, validate_model

Seconds = Annotated[float, Field(ge=0, le=1e9)]

_SEND_TIMEOUT_S = 60
_HIDDEN_PIPELINE_KEYS = ("exposure", "gain", "index")
"""Settings that have no effect on recorded frames."""


class RecordingPayload(TypedDict):
    name: str
    size_bytes: int
    summary: RecordingSummary | None
    """None until a later request has read the file."""


class RecordingListResponse(TypedDict):
    recordings: list[RecordingPayload]
    config: str
    """The default path for saving a candidate."""


class CandidateResponse(TypedDict):
    trial: dict[str, object]
    """A serialized `CandidateConfig`."""
    forms: dict[CandidateTable, list[FormField]]
    note: NotRequired[str]
    """Why the recorded pipeline or the previous edits could not be used."""
    edit_count: int
    suggests_blob: NotRequired[bool]


class InitialCandidateResponse(CandidateResponse):
    duration_s: float


class ModelUploadResponse(TypedDict):
    detector: str
    path: str


class ReviewRoutes:
    """No state is stored per page, so each browser tab can have its own candidate."""

    def __init__(self, index: RecordingIndex, config_path: Path, label_routes: LabelRoutes) -> None:
        self._index, self._config_path, self._label_routes = index, config_path, label_routes
        self._runner = CandidateRunner()
        self._summaries = SummaryCache()

    def close(self) -> None:
        """Delete the temporary copies of models."""
        self._runner.close()

    def get_routes(self) -> list[web.RouteDef]:
        return [
            make_page_route("/", "review"),
            web.get("/api/review", make_json_handler(self._list_recordings)),
            web.get("/api/review/timeline", make_json_handler(self._get_timeline)),
            web.get("/api/review/frames", make_websocket_handler(lambda: self._compare_frame)),
            web.post("/api/review/start", make_json_handler(self._load_candidate)),
            web.post("/api/review/type", make_json_handler(self._edit_settings)),
            web.post("/api/review/color", make_json_handler(self._pick_color)),
            web.post("/api/review/model", make_upload_handler(self._upload_model)),
            web.post("/api/review/use-model", make_json_handler(self._select_model)),
            web.get("/api/review/layouts", make_json_handler(_list_layouts)),
            web.post("/api/review/layout", make_upload_handler(_parse_layout_upload)),
            web.post("/api/review/calibration", make_upload_handler(_parse_calibration_upload)),
            web.post("/api/review/use-geometry", make_json_handler(self._select_geometry)),
            web.post("/api/review/compare", make_json_handler(self._compare_batch)),
            web.post("/api/review/label", make_json_handler(self._add_frame_to_dataset)),
            web.post("/api/review/save/differences", make_json_handler(self._compare_with_file)),
            web.post("/api/review/send/differences", make_json_handler(self._compare_with_robot)),
            web.post("/api/review/save", make_json_handler(self._save_candidate)),
            web.post("/api/review/send", make_json_handler(self._send_candidate)),
        ]

    def _list_recordings(self) -> RecordingListResponse:
        index = self._index
        sizes_bytes = {name: index.get_size_bytes(name) for name in index.scan_names()}
        self._summaries.read_summaries(
            {index.directory / name: size_bytes for name, size_bytes in sizes_bytes.items()}
        )
        return {
            "recordings": [
                {
                    "name": name,
                    "size_bytes": size_bytes,
                    "summary": self._summaries.get_summary(index.directory / name),
                }
                for name, size_bytes in sizes_bytes.items()
            ],
            "config": str(self._config_path),
        }

    def _get_timeline(self, name: str) -> Timeline:
        return build_timeline(self._index.open_recording(name))

    def _load_candidate(
        self,
        name: str,
        time_s: Seconds,
        previous: tuple[CandidateConfig, ...] = (),
        pipeline: str | None = None,
    ) -> InitialCandidateResponse:
        """Return the settings at `time_s`, with the edits of the matching one of `previous`.

        `pipeline` names one of several running pipelines. The default is the selected one.
        """
        recording = self._index.open_recording(name)
        record, _ = find_frame(recording, time_s, pipeline_name=pipeline)
        try:
            candidate = self._runner.load_recorded_candidate(recording, record.spec)
            response = self._validate_candidate(candidate)
        except WaldoError as error:
            # For example, the model was missing on the robot. The frames are still usable.
            candidate = make_fallback_candidate(record.spec)
            response = self._validate_candidate(candidate)
            response["note"] = f"The recorded pipeline cannot run, so blob replaces it: {error}"
        if edited := next((each for each in previous if each.origin == candidate.origin), None):
            try:
                response |= self._validate_candidate(candidate.carry_over_edits(edited))
            except WaldoError as error:
                response["note"] = f"Your changes do not apply to this recording: {error}"
        return {**response, "duration_s": recording.duration_s}

    def _compare_frame(
        self,
        name: str,
        trial: CandidateConfig,
        time_s: Seconds,
        step: int = 0,
        with_map: bool = False,
    ) -> FrameResponse:
        record, frame = find_frame(self._index.open_recording(name), time_s, step, trial.replaces)
        return compare_frame(self._runner, trial, record, frame, with_map)

    def _compare_batch(
        self, name: str, trial: CandidateConfig, start_s: Seconds
    ) -> ComparisonResponse:
        return compare_batch(self._runner, trial, self._index.open_recording(name), start_s)

    def _edit_settings(
        self, trial: CandidateConfig, table: CandidateTable, texts: dict[str, str]
    ) -> CandidateResponse:
        is_pipeline = table == "pipeline"
        old = parse_pipeline(trial.pipeline) if is_pipeline else CameraSettings.parse(trial.camera)
        trial.apply_edit(table, apply_form_texts(old, texts, trial.previous_pipelines.get), texts)
        return self._validate_candidate(trial)

    def _pick_color(
        self, name: str, trial: CandidateConfig, time_s: Seconds, pick: ColorPick
    ) -> CandidateResponse:
        trial.apply_edit("pipeline", apply_picked_color(parse_pipeline(trial.pipeline), pick))
        response = self._validate_candidate(trial)
        _, frame = find_frame(self._index.open_recording(name), time_s, 0, trial.replaces)
        spec = self._runner.get_processor(trial, None).spec
        frame = spec.orient_frame(frame)
        response["suggests_blob"] = should_suggest_blob(spec, spec.pipeline, frame, pick)
        return response

    def _select_geometry(
        self,
        trial: CandidateConfig,
        calibration: CameraIntrinsics | None = None,
        layout: FieldLayout | str | None = None,
    ) -> CandidateResponse:
        """Try another calibration, or a layout, which may be a built-in one's name."""
        if isinstance(layout, str):
            if layout not in BUILT_IN_LAYOUTS:
                raise WaldoError(f"{layout!r:.40} is not a built-in layout")
            layout = load_built_in_layout(layout)
        trial.calibration, trial.layout = calibration or trial.calibration, layout or trial.layout
        return self._validate_candidate(trial)

    def _upload_model(self, data: bytes, name: str) -> ModelUploadResponse:
        file_name = PureWindowsPath(name).name
        detector = validate_model(file_name, data)
        return {"detector": detector, "path": self._runner.store_model(file_name, data)}

    def _select_model(self, trial: CandidateConfig, detector: str, path: str) -> CandidateResponse:
        trial.apply_edit("pipeline", replace_model(trial.pipeline, detector, path), ["model"])
        return self._validate_candidate(trial)

    def _validate_candidate(self, candidate: CandidateConfig) -> CandidateResponse:
        """Check that `candidate` can run, and return it with normalized values and its forms."""
        pipeline = parse_pipeline(candidate.pipeline)
        camera = CameraSettings.parse(candidate.camera)
        candidate.pipeline, candidate.camera = pipeline.to_dict(), camera.to_dict()
        self._runner.get_processor(candidate, None)
        pipeline_form = [
            field for field in build_form(pipeline) if field["key"] not in _HIDDEN_PIPELINE_KEYS
        ]
        camera_form = [
            field for field in build_form(camera) if field["key"].startswith(CAMERA_KEYS)
        ]
        forms: dict[CandidateTable, list[FormField]] = {
            "pipeline": pipeline_form,
            "camera": camera_form,
        }
        return {
            "trial": candidate.model_dump(),
            "forms": forms,
            "edit_count": sum(len(candidate.list_edited_paths(table)) for table in forms)
            + sum(value is not None for value in (candidate.calibration, candidate.layout)),
        }

    def _add_frame_to_dataset(
        self, name: str, trial: CandidateConfig, time_s: Seconds
    ) -> MessageResponse:
        record, frame = find_frame(self._index.open_recording(name), time_s, 0, trial.replaces)
        processor = self._runner.get_processor(trial, record.spec)
        store = self._label_routes.open_or_create_store(processor.classes)
        frame = processor.spec.orient_frame(frame)
        stem = f"{Path(name).stem}_{record.frame_number:06d}"
        with store.lock:
            if frame_name := store.find_frame(frame, stem):
                state = store.get_state(frame_name)
                return {"message": f"{frame_name} is already in {store.root}, as {state}"}
            # A pipeline that is only named after its detector proposes the first class.
            is_generic = processor.classes == (processor.spec.pipeline.detector,)
            added_classes = store.add_classes(() if is_generic else processor.classes)
            frame_name = store.add_frame(
                frame, stem, LabelProposer(processor, store.classes)(frame)
            )
        note = f", with the new class {', '.join(added_classes)}" if added_classes else ""
        return {"message": f"{frame_name} is in {store.root}{note}"}

    def _compare_with_file(self, trial: CandidateConfig, path: str) -> dict[str, object]:
        destination = FileDestination(path, trial, self._runner.read_model(trial))
        return DifferenceList(differences=destination.list_differences()).model_dump()

    def _save_candidate(
        self, trial: CandidateConfig, path: str, paths: list[SettingPath]
    ) -> MessageResponse:
        destination = FileDestination(path, trial, self._runner.read_model(trial))
        return {"message": destination.apply_values(paths)}

    def _compare_with_robot(
        self, trial: CandidateConfig, host: str, password: str
    ) -> dict[str, object]:
        destination = self._connect_robot(trial, host, password)
        return DifferenceList(differences=destination.list_differences()).model_dump()

    def _send_candidate(
        self, trial: CandidateConfig, host: str, password: str, paths: list[SettingPath]
    ) -> MessageResponse:
        return {"message": self._connect_robot(trial, host, password).apply_values(paths)}

    def _connect_robot(self, trial: CandidateConfig, host: str, password: str) -> RobotDestination:
        client = CoprocessorClient(host, lambda: password, _SEND_TIMEOUT_S)
        return RobotDestination(client, trial, self._runner.read_model(trial))


def _list_layouts() -> dict[str, list[str]]:
    return {"layouts": list(reversed(BUILT_IN_LAYOUTS))}


def _parse_layout_upload(data: bytes, name: str) -> SettingsDict:
    return parse_layout(data, PureWindowsPath(name).name).to_dict()


def _parse_calibration_upload(data: bytes, name: str) -> SettingsDict:
    return parse_calibration(data, PureWindowsPath(name).name).to_dict()
