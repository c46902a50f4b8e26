"""The root model of a config, and the constraints between its tables."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SerializeAsAny,
    ValidationError,
    field_validator,
    model_validator,
)

from pipeline.detectors import parse_pipeline
from pipeline.settings.base import (
    Settings,
    SettingsDict,
    SettingsError,
    convert_validation_error,
    make_setting_error,
    normalize_keys,
    suggest_choice,
)
from pipeline.settings.camera import CameraSettings
from pipeline.settings.field import FieldSettings
from pipeline.settings.networktables import NetworkTablesSettings
from pipeline.settings.pipeline import PipelineSettings
from pipeline.settings.recording import RecordingSettings
from pipeline.settings.web import WebSettings

VERSION = 1
MAX_CAMERAS = 12  # Each has its own NetworkTables client, and ntcore allows 16 per process.
MAX_RUNNING_PIPELINES = 15  # A concurrent pipeline has its own client too.
MAX_PIPELINES = 256
FIRST_STREAM_PORT = 1181
SINGLE_TABLES = ("networktables", "field", "recording", "web")
_TOP_LEVEL_KEYS = ("version", "camera", "pipeline", *SINGLE_TABLES)

NamedSettings = TypeVar("NamedSettings", CameraSettings, PipelineSettings)


def _parse_detector_settings(table: SettingsDict | PipelineSettings) -> PipelineSettings:
    """Validate a pipeline against the subclass that its `detector` key selects."""
    try:
        return parse_pipeline(table) if isinstance(table, dict) else table
    except SettingsError as error:
        raise make_setting_error(error.key, error.reason) from error


_DetectorSettings = Annotated[
    SerializeAsAny[PipelineSettings], BeforeValidator(_parse_detector_settings)
]


class Config(BaseModel):
    """Every setting of a coprocessor. Create one with `parse_config` or `replace`."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    networktables: NetworkTablesSettings = Field(default_factory=NetworkTablesSettings)
    field: FieldSettings = Field(default_factory=FieldSettings)
    recording: RecordingSettings = Field(default_factory=RecordingSettings)
    web: WebSettings = Field(default_factory=WebSettings)
    cameras: tuple[CameraSettings, ...] = Field(default=(), alias="camera")
    pipelines: tuple[_DetectorSettings, ...] = Field(default=(), alias="pipeline")
    path: Path | None = None
    """The file that the config was read from, if any."""

    @property
    def directory(self) -> Path:
        """The base directory of relative paths."""
        return self.path.parent if self.path else Path()

    def get_camera(self, name: str) -> CameraSettings:
        """Return the camera with this name, ignoring case."""
        return _find_by_name(self.cameras, name, "camera")

    def get_pipeline(self, name: str | None) -> PipelineSettings:
        """Return the pipeline with this name, ignoring case, or the first if `name` is None."""
        if name is None:
            return self.pipelines[0]
        return _find_by_name(self.pipelines, name, "pipeline")

    def get_concurrent_pipelines(self, camera: CameraSettings) -> list[PipelineSettings]:
        """Return the pipelines that a camera's `concurrent_pipelines` names."""
        return [self.get_pipeline(name) for name in camera.concurrent_pipelines]

    def list_initial_pipelines(self, camera: CameraSettings) -> list[PipelineSettings]:
        """Return the distinct pipelines that a camera runs until robot code selects another."""
        pipelines = self.get_pipeline(camera.pipeline), *self.get_concurrent_pipelines(camera)
        return list({pipeline.name: pipeline for pipeline in pipelines}.values())

    def can_share_color_decode(self, camera: CameraSettings) -> bool:
        """Return whether a camera's pipelines need both a full gray image and a colour one."""
        pipelines = self.list_initial_pipelines(camera)
        return any(each.detects_tags for each in pipelines) and any(
            each.detector == "color" or each.input.channel != "gray" for each in pipelines
        )

    def get_stream_port(self, camera: CameraSettings) -> int:
        """Return a camera's `stream_port`, or the default for its position in the file."""
        index = [other.name for other in self.cameras].index(camera.name)
        return camera.stream_port or FIRST_STREAM_PORT + index

    def replace(self, **fields: Any) -> "Config":
        """Return a validated copy with other field values. A table is a `Settings` or a dict."""
        values = dict(self) | normalize_keys(fields)
        return _validate_config(
            {Config.model_fields[name].alias or name: value for name, value in values.items()}
        )

    def to_dict(self) -> SettingsDict:
        """Return the keys that were set, in the form that `parse_config` accepts."""
        return {
            **{name: getattr(self, name).to_dict() for name in SINGLE_TABLES},
            "camera": [camera.to_dict() for camera in self.cameras],
            "pipeline": [pipeline.to_dict() for pipeline in self.pipelines],
        }

    @field_validator("cameras", mode="before")
    @classmethod
    def _check_camera_array(cls, tables: Any) -> list[Any]:
        return _check_table_array(tables, "camera", MAX_CAMERAS)

    @field_validator("pipelines", mode="before")
    @classmethod
    def _assign_default_indexes(cls, tables: Any) -> list[Any]:
        return [
            {"index": index, **table} if isinstance(table, dict) else table
            for index, table in enumerate(_check_table_array(tables, "pipeline", MAX_PIPELINES))
        ]

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        cameras, pipelines = self.cameras, self.pipelines
        if not pipelines:
            reason = "there is none; add a [[pipeline]] with name and detector"
            raise SettingsError("pipeline", reason)
        _check_unique("camera.name", (camera.name.casefold() for camera in cameras))
        _check_unique("camera.table", (camera.table for camera in cameras if camera.table))
        _check_unique("camera.stream_port", [self.web.port, *map(self.get_stream_port, cameras)])
        _check_unique("pipeline.name", (pipeline.name.casefold() for pipeline in pipelines))
        _check_unique("pipeline.index", (pipeline.index for pipeline in pipelines))
        running_count = sum(1 + len(camera.concurrent_pipelines) for camera in cameras)
        if running_count > MAX_RUNNING_PIPELINES:
            reason = f"{running_count} pipelines would run; the limit is {MAX_RUNNING_PIPELINES}"
            raise SettingsError("camera.concurrent_pipelines", reason)
        for camera in cameras:
            camera_key = f"camera[{camera.name!r}]"
            if camera.pipeline is not None:
                _find_by_name(pipelines, camera.pipeline, f"{camera_key}.pipeline")
            concurrent_key = f"{camera_key}.concurrent_pipelines"
            concurrent_names = (
                _find_by_name(pipelines, name, concurrent_key).name
                for name in camera.concurrent_pipelines
            )
            _check_unique(concurrent_key, concurrent_names)
            if camera.photonlib and self.networktables.protocol != "nt4":
                raise SettingsError(f"{camera_key}.photonlib", 'requires protocol = "nt4"')
        return self


def parse_config(document: SettingsDict, path: Path | None = None) -> Config:
    """Validate a TOML document's values, raising `SettingsError` for the first invalid one."""
    tables = normalize_keys(document)
    version = tables.pop("version", VERSION)
    if str(version) not in (str(VERSION), f"{VERSION}.0"):
        reason = f"is {version!r}, but this Waldo reads version {VERSION}; upgrade Waldo"
        raise SettingsError("version", reason)
    for key in tables:
        if key not in _TOP_LEVEL_KEYS:
            raise SettingsError(key, f"unknown table; {suggest_choice(key, _TOP_LEVEL_KEYS)}")
    return _validate_config({**tables, "path": path})


def _validate_config(values: SettingsDict) -> Config:
    """An error in an array of tables names its table, as in `camera['front'].source`."""
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        settings_error = convert_validation_error(error)
        key = settings_error.key
        match error.errors()[0]["loc"]:
            case (str(array_name), int(index), *_):
                name = dict(_as_table_array(values[array_name])[index]).get("name", index)
                key = f"{array_name}[{repr(name)[:70]}]{key.removeprefix(array_name)}"
        raise SettingsError(key, settings_error.reason) from error


def _as_table_array(tables: Any) -> Any:
    """Accept `[camera]` for `[[camera]]`."""
    return [tables] if isinstance(tables, dict) else tables


def _check_table_array(value: Any, array_name: str, max_count: int) -> list[Any]:
    tables = _as_table_array(value)
    if not isinstance(tables, list | tuple) or not all(
        isinstance(table, dict | Settings) for table in tables
    ):
        raise ValueError(f"should be a table that starts with the line [[{array_name}]]")
    if len(tables) > max_count:
        raise ValueError(f"there are {len(tables)}, and the limit is {max_count}")
    return list(tables)


def _check_unique(key: str, values: Iterable[object]) -> None:
    seen = set()
    for value in values:
        if value in seen:
            raise SettingsError(key, f"{value!r} is used twice; each must be unique")
        seen.add(value)


def _find_by_name(tables: tuple[NamedSettings, ...], name: str, error_key: str) -> NamedSettings:
    for table in tables:
        if table.name.casefold() == name.casefold():
            return table
    hint = suggest_choice(name, [table.name for table in tables]) if tables else "there is none"
    raise SettingsError(error_key, f"none is named {name!r}; {hint}")
