"""The settings panel's routes. All of them require the password."""

import asyncio
from collections.abc import Callable
from functools import partial
from pathlib import PureWindowsPath
from typing import Any, Literal, NotRequired, TypedDict

from aiohttp import web

from pipeline.client.protocol import HttpStatusError, MessageResponse
from pipeline.config import operations
from pipeline.config.changes import describe_changes, summarize_phrases
from pipeline.config.root import Config
from pipeline.config.writer import ManualEditError
from pipeline.detectors import DETECTORS
from pipeline.errors import WaldoError
from pipeline.geometry.calibration_files import parse_calibration
from pipeline.live.coprocessor import Coprocessor
from pipeline.localization.layout_files import parse_layout
from pipeline.settings.base import SettingsDict, SettingsError
from pipeline.settings.camera import CameraSettings
from pipeline.settings.field import BUILT_IN_LAYOUTS, FieldSettings
from pipeline.settings.source_url import REDACTED, redact_source
from pipeline.sources.devices import list_usb_cameras
from pipeline.web.color_picking import (
    ColorPick,
    apply_picked_color,
    is_stray_click,
    should_suggest_blob,
)
from pipeline.web.fields import FormField
from pipeline.web.forms import apply_form_texts, build_form
from pipeline.web.handlers import make_attachment_headers, make_json_handler, make_upload_handler
from pipeline.web.live.config_session import ConfigSession, SessionState
from pipeline.web.live.traffic_limiter import TrafficLimiter
from pipeline.web.uploads import replace_model, validate_model

TableName = Literal["pipeline", "camera", "field", "networktables", "recording", "web"]


class PipelineOption(TypedDict):
    name: str
    index: int


class SettingsResponse(SessionState):
    pipeline: str
    index: int
    starts_with: str
    """The name of the camera's startup pipeline."""
    pipelines: list[PipelineOption]
    detectors: list[str]
    models: list[str]
    """The paths of the networks that are stored beside the config."""
    forms: dict[TableName, list[FormField]]


class StoredModelResponse(TypedDict):
    detector: str
    path: str


class PickResponse(MessageResponse):
    needs_confirmation: NotRequired[bool]
    suggests_blob: NotRequired[bool]


class SettingsRoutes:
    def __init__(
        self, coprocessor: Coprocessor, session: ConfigSession, traffic_limiter: TrafficLimiter
    ) -> None:
        self._coprocessor, self._session = coprocessor, session
        self._traffic_limiter = traffic_limiter

    def get_routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/settings", make_json_handler(self._get_settings)),
            web.post("/api/settings", make_json_handler(self._edit_settings)),
            web.post("/api/settings/save", make_json_handler(self._save_settings)),
            web.post("/api/settings/undo", make_json_handler(self._undo_change)),
            web.post("/api/settings/redo", make_json_handler(self._redo_change)),
            web.post("/api/pipelines/add", make_json_handler(self.add_pipeline)),
            web.post("/api/pipelines/copy", make_json_handler(self._copy_pipeline)),
            web.post("/api/pipelines/remove", make_json_handler(self._remove_pipeline)),
            web.post("/api/pipelines/select", make_json_handler(self._select_pipeline)),
            web.post("/api/pipelines/color", make_json_handler(self._pick_color)),
            web.post("/api/pipelines/model", make_json_handler(self._select_model)),
            web.post("/api/model", make_upload_handler(self._apply_model)),
            web.post("/api/calibration", make_upload_handler(self._apply_calibration)),
            web.post("/api/layout", make_upload_handler(self._apply_layout)),
            web.post("/api/trial/model", make_upload_handler(self._store_model)),
            web.get("/api/backup", self._download_backup),
            web.post("/api/backup", make_upload_handler(self._restore_backup)),
        ]

    def add_pipeline(self, camera: str, values: SettingsDict) -> None:
        """Add a pipeline, and select it on `camera`."""
        self._coprocessor.get_camera_status(camera)  # Raises for an unknown camera.
        config = self._session.edit_config(lambda config: operations.add_pipeline(config, values))
        self._coprocessor.select_pipeline(camera, config.pipelines[-1].index)

    def _get_settings(self, camera: str, index: int) -> SettingsResponse:
        config = self._session.config
        camera_settings = config.get_camera(camera)
        pipeline = {entry.index: entry for entry in config.pipelines}.get(
            index, config.pipelines[0]
        )
        pipeline_names = [entry.name for entry in config.pipelines]
        model_files = (config.directory / "models").glob("[!.]*.onnx")
        return {
            **self._session.get_state(),
            "pipeline": pipeline.name,
            "index": pipeline.index,
            "starts_with": config.get_pipeline(camera_settings.pipeline).name,
            "pipelines": [{"name": entry.name, "index": entry.index} for entry in config.pipelines],
            "detectors": list(DETECTORS),
            "models": sorted(f"models/{file.name}" for file in model_files),
            "forms": {
                "pipeline": build_form(pipeline),
                "camera": _build_camera_form(camera_settings, pipeline_names),
                "field": _build_field_form(config.field),
                "networktables": build_form(config.networktables),
                "recording": build_form(config.recording),
                "web": build_form(config.web),
            },
        }

    def _edit_settings(self, table: TableName, name: str, texts: dict[str, str]) -> None:
        if table == "camera" and "name" in texts:
            raise SettingsError("name", "a camera can only be renamed in the config file")
        if table == "camera" and REDACTED in texts.get("source", ""):
            raise SettingsError("source", f"{REDACTED} hides credentials; type the whole URL")

        find_previous_values = partial(self._session.find_previous_values, name)
        self._update_table(
            table,
            name,
            lambda settings: apply_form_texts(settings, texts, find_previous_values),
            coalesce_key=(table, name, *texts),
        )

    def _save_settings(self) -> MessageResponse:
        return {"message": f"Saved in {self._session.save_config().name}"}

    def _undo_change(self, force: bool = False) -> MessageResponse:
        return _describe_reversal("Undone", partial(self._session.undo_change, force))

    def _redo_change(self, force: bool = False) -> MessageResponse:
        return _describe_reversal("Redone", partial(self._session.redo_change, force))

    def _copy_pipeline(self, camera: str, name: str) -> None:
        self.add_pipeline(camera, self._session.config.get_pipeline(name).to_dict())

    def _remove_pipeline(self, name: str) -> None:
        self._session.edit_config(lambda config: operations.remove_pipeline(config, name))

    def _select_pipeline(self, camera: str, index: int) -> None:
        if index not in (pipeline.index for pipeline in self._session.config.pipelines):
            raise SettingsError("index", f"no pipeline has index {index}")
        self._coprocessor.select_pipeline(camera, index)

    def _pick_color(self, camera: str, name: str, pick: ColorPick) -> PickResponse:
        snapshot = self._coprocessor.get_camera_status(camera).snapshot
        if snapshot is None or snapshot.frame is None:
            raise WaldoError(f"camera {camera} has no frame now; click again")
        old_config, spec, frame = self._session.config, snapshot.spec, snapshot.frame
        # The edit is saved at once, so a click that only focused the window must not make it.
        if not pick.confirmed and is_stray_click(spec, old_config.get_pipeline(name), frame, pick):
            message = "With that colour, nothing is detected where you clicked."
            return {"message": message, "needs_confirmation": True}
        self._update_table("pipeline", name, lambda settings: apply_picked_color(settings, pick))
        config = self._session.config
        changes = summarize_phrases(describe_changes(old_config, config))
        return {
            "message": f"Picked: {changes}." if changes else "That is already its colour.",
            "suggests_blob": should_suggest_blob(spec, config.get_pipeline(name), frame, pick),
        }

    def _select_model(self, name: str, detector: str, path: str) -> None:
        self._update_table(
            "pipeline", name, lambda settings: replace_model(settings.to_dict(), detector, path)
        )

    def _apply_model(self, data: bytes, name: str, camera: str, pipeline: str) -> MessageResponse:
        """Replace the model of `pipeline` if its detector matches, or else add a pipeline."""
        upload_path, current = PureWindowsPath(name), self._session.config.get_pipeline(pipeline)
        file_name = upload_path.name
        detector = validate_model(file_name, data)
        model_path = self._session.store_upload(file_name, "models", data)
        if current.detector == detector and current.model_path:
            self._select_model(pipeline, detector, model_path)
            persistence = self._session.describe_persistence()
            return {"message": f"{file_name} is running in {pipeline}. {persistence}"}
        values = {"name": upload_path.stem, "detector": detector, "model": model_path}
        values |= current.model_dump(mode="json", include={"target"}, exclude_unset=True)
        self.add_pipeline(camera, values)
        hint = "To run it at power-on, press Start with this one."
        return {"message": f"{file_name} is running in a new pipeline. {hint}"}

    def _apply_calibration(
        self, data: bytes, name: str, camera: str, pipeline: str = ""
    ) -> MessageResponse:
        """`pipeline` is unused: the page sends the same query with every upload."""
        file_name = PureWindowsPath(name).name
        frame_size = self._coprocessor.get_camera_status(camera).frame_size
        intrinsics = parse_calibration(data, file_name)
        if frame_size is not None:
            intrinsics.scale_to_frame(*frame_size)  # Raises if the aspect ratios differ.
        path = self._session.store_upload(file_name, "calibrations", data)
        self._update_table("camera", camera, lambda each: each.to_dict() | {"calibration": path})
        return {"message": f"{file_name} is in use. {self._session.describe_persistence()}"}

    def _apply_layout(
        self, data: bytes, name: str, camera: str = "", pipeline: str = ""
    ) -> MessageResponse:
        """The layout applies to every camera, so `camera` and `pipeline` are unused."""
        file_name = PureWindowsPath(name).name
        tag_count = len(parse_layout(data, file_name).tags)
        path = self._session.store_upload(file_name, "layouts", data)
        self._update_table("field", "", lambda each: each.to_dict() | {"layout": path})
        persistence = self._session.describe_persistence()
        return {"message": f"{file_name} is in use, with {tag_count} tags. {persistence}"}

    def _store_model(self, data: bytes, name: str) -> StoredModelResponse:
        file_name = PureWindowsPath(name).name
        detector = validate_model(file_name, data)
        return {"detector": detector, "path": self._session.store_upload(file_name, "models", data)}

    async def _download_backup(self, _: web.Request) -> web.Response:
        self._traffic_limiter.check_download_allowed()
        data = await asyncio.to_thread(self._session.make_backup)
        return web.Response(body=data, headers=make_attachment_headers("waldo-backup.zip"))

    def _restore_backup(self, data: bytes) -> MessageResponse:
        if self._session.restore_backup(data):
            return {"message": "The backup is restored and saved."}
        return {"message": "The backup is saved. It has other cameras, so restart Waldo to run it."}

    def _update_table(
        self,
        table: TableName,
        name: str,
        compute_values: Callable[[Any], SettingsDict],
        coalesce_key: object = None,
    ) -> None:
        """Replace a table with `compute_values(its settings)`, with no other edit in between."""

        def update_config(config: Config) -> Config:
            values = compute_values(operations.get_table(config, table, name))
            return operations.replace_table(config, table, name, values)

        self._session.edit_config(update_config, coalesce_key)


def _describe_reversal(verb: str, revert: Callable[[], list[str]]) -> MessageResponse:
    """Call `revert`. Status 409 (Conflict) makes the page ask before it repeats with `force`."""
    try:
        changes = summarize_phrases(revert())
    except ManualEditError as error:
        raise HttpStatusError(409, str(error)) from error
    return {"message": f"{verb}: {changes or 'only the config file changed'}."}


def _build_field_form(field: FieldSettings) -> list[FormField]:
    fields = {entry["key"]: entry for entry in build_form(field)}
    fields["layout"]["choices"] = list(reversed(BUILT_IN_LAYOUTS))
    return list(fields.values())


def _build_camera_form(camera: CameraSettings, pipeline_names: list[str]) -> list[FormField]:
    """Omit `name`, which identifies the camera to robot code and to the running coprocessor."""
    fields = {field["key"]: field for field in build_form(camera) if field["key"] != "name"}
    fields["pipeline"].update(
        {"kind": "choice", "choices": pipeline_names, "default": pipeline_names[0]}
    )
    fields["source"]["text"] = redact_source(camera.source, keep_plain_path=True)
    fields["source"]["choices"] = [*map(str, list_usb_cameras()), "demo"]
    return list(fields.values())
