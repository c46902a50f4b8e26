"""Candidate settings that were tuned on a recording, and their transfer to a config.

The config may have been tuned since the recording, so nothing is transferred implicitly:
`list_differences` offers each differing value, and `apply_candidate` writes the selected ones.
"""

import hashlib
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from pipeline.config.changes import (
    KeyPath,
    copy_values,
    flatten_values,
    format_flat_value,
    list_changed_paths,
)
from pipeline.config.loader import MAX_MODEL_BYTES
from pipeline.config.operations import (
    add_pipeline,
    copy_detector,
    is_detector_specific,
    replace_table,
)
from pipeline.config.root import Config
from pipeline.detectors import parse_pipeline
from pipeline.errors import WaldoError
from pipeline.settings.base import Settings, SettingsDict
from pipeline.settings.camera import CameraSettings
from pipeline.settings.pipeline import PipelineSettings
from pipeline.system.files import read_bytes

CandidateTable = Literal["pipeline", "camera"]
SettingPath = Annotated[KeyPath, Field(min_length=1, max_length=8)]

CAMERA_KEYS = ("fov_deg", "mount")
"""The camera settings that affect the results of recorded frames."""
_CAMERA_REFERENCE_KEYS = ("calibration", "pipeline", "concurrent_pipelines")
"""They name files and pipelines that another config may lack."""
_DETECTOR_PATH, _MODEL_PATH = ("detector",), ("model",)


class CandidateSettings(BaseModel):
    """A pipeline and its camera, as unvalidated config tables."""

    pipeline: SettingsDict
    camera: SettingsDict
    edited: dict[str, list[SettingPath]] = Field(default_factory=dict)
    """The paths that the user has set, even back to their recorded values. They are listed under
    `camera`, `pipeline` or, if they apply to one detector only, that detector's name."""

    def list_edited_paths(self, table: CandidateTable) -> list[KeyPath]:
        """Return the edited paths of a table, without those of other detectors."""
        detector = str(self.pipeline.get("detector"))
        scopes = (table, detector) if table == "pipeline" else (table,)
        return [path for scope in scopes for path in self.edited.get(scope, ())]


class SettingDifference(BaseModel):
    """One value that differs between a config and a candidate, formatted for display."""

    path: KeyPath
    """`pipeline` or `camera`, then the path in that table. Alone, it stands for the whole table."""
    current: str
    new: str
    edited: bool
    """The user set it, so it is selected by default."""


class DifferenceList(BaseModel):
    """The response of the routes that compare a candidate."""

    differences: list[SettingDifference]


def list_differences(
    config: Config, candidate: CandidateSettings, model_sha256: str | None
) -> list[SettingDifference]:
    """Compare a candidate, whose model has the hex digest `model_sha256`, with `config`."""
    pipeline, camera = parse_pipeline(candidate.pipeline), CameraSettings.parse(candidate.camera)
    edited_paths = candidate.list_edited_paths("pipeline")
    if _has_table(config.pipelines, pipeline.name):
        current = config.get_pipeline(pipeline.name)
        model_hashes = _hash_model(config, current), model_sha256
        differences = list(_compare_pipelines(current, pipeline, model_hashes, edited_paths))
    else:
        differences = [describe_new_table("pipeline", pipeline.name)]
    edited_paths = candidate.list_edited_paths("camera")
    if _has_table(config.cameras, camera.name):
        rows = _compare_tables("camera", config.get_camera(camera.name), camera, edited_paths)
        differences += (row for row in rows if row.path[1] in CAMERA_KEYS)
    elif edited_paths:
        # Another camera is probably a mistake, unless the config has none yet.
        differences.append(describe_new_table("camera", camera.name, edited=not config.cameras))
    return differences


def describe_new_table(table: CandidateTable, name: str, edited: bool = True) -> SettingDifference:
    """Return the difference that stands for a table which the config lacks."""
    new = f"add {name}, with all of its settings"
    return SettingDifference(path=(table,), current=f"has no {name}", new=new, edited=edited)


def apply_candidate(
    config: Config, candidate: CandidateSettings, paths: Collection[KeyPath]
) -> Config:
    """Return `config` with the candidate's values at `paths`, from `list_differences`."""
    pipeline, camera = parse_pipeline(candidate.pipeline), CameraSettings.parse(candidate.camera)
    if ("pipeline",) in paths and not _has_table(config.pipelines, pipeline.name):
        config = add_pipeline(config, pipeline.to_dict())
    elif pipeline_paths := _select_paths(paths, "pipeline"):
        values = config.get_pipeline(pipeline.name).to_dict()
        values = copy_pipeline_values(values, pipeline.to_dict(), pipeline_paths)
        config = replace_table(config, "pipeline", pipeline.name, values)
    if ("camera",) in paths and not _has_table(config.cameras, camera.name):
        values = copy_values(camera.to_dict(), {}, [(key,) for key in _CAMERA_REFERENCE_KEYS])
        config = config.replace(cameras=[*config.cameras, values])
    elif camera_paths := _select_paths(paths, "camera"):
        values = config.get_camera(camera.name).to_dict()
        values = copy_values(values, camera.to_dict(), camera_paths)
        config = replace_table(config, "camera", camera.name, values)
    return config


def includes_model(paths: Collection[KeyPath]) -> bool:
    """Whether applying `paths` refers to the candidate's model."""
    return any(("pipeline", *path) in paths for path in ((), _DETECTOR_PATH, _MODEL_PATH))


def copy_pipeline_values(
    target: SettingsDict, source: SettingsDict, paths: Collection[KeyPath]
) -> SettingsDict:
    """Like `copy_values`, except that a different detector brings all of its own settings."""
    if target.get("detector") != source.get("detector"):
        if _DETECTOR_PATH in paths:
            target = copy_detector(target, source)
        elif any(map(is_detector_specific, paths)):
            raise WaldoError(
                f"pipeline {target.get('name')} now uses the detector {target.get('detector')}, "
                f"so settings of {source.get('detector')} do not apply to it"
            )
    source_values = flatten_values(source)
    target_classes = flatten_values(target).get(("classes",), ())
    classes = source_values.get(("classes",), ()) if ("classes",) in paths else target_classes
    for path in paths:
        if path[0] == "classes" and len(path) > 1 and path[1] not in classes:
            if path[1] in source_values.get(("classes",), ()):
                raise WaldoError(f"there is no class named {path[1]}; also select `classes`")
            paths = [other for other in paths if other != path]
    # A class that is new to `target` brings all of its settings.
    new_classes = set(classes) - set(target_classes)
    new_paths = [
        path for path in source_values if path[0] == "classes" and set(path[1:2]) & new_classes
    ]
    return copy_values(target, source, [*paths, *new_paths])


def dump_without_defaults(settings: Settings) -> SettingsDict:
    """Return the values that differ from their defaults."""
    return settings.model_dump(mode="json", exclude_defaults=True, exclude_none=True)


def _compare_pipelines(
    current: PipelineSettings,
    new: PipelineSettings,
    model_hashes: tuple[str | None, str | None],
    edited_paths: list[KeyPath],
) -> Iterator[SettingDifference]:
    has_same_detector = current.detector == new.detector
    if not has_same_detector:
        yield SettingDifference(
            path=("pipeline", *_DETECTOR_PATH),
            current=_describe_detector(current),
            new=_describe_detector(new),
            edited=_DETECTOR_PATH in edited_paths,
        )
    elif model_hashes[0] != model_hashes[1]:
        # Models are compared by content: one file name can hold two, and two names one.
        current_model, new_model = (
            f"{pipeline.model_path} ({(sha256 or 'missing')[:8]})" if pipeline.model_path else None
            for pipeline, sha256 in zip((current, new), model_hashes, strict=True)
        )
        yield SettingDifference(
            path=("pipeline", *_MODEL_PATH),
            current=format_flat_value(current_model),
            new=format_flat_value(new_model),
            edited=_MODEL_PATH in edited_paths,
        )
    for row in _compare_tables("pipeline", current, new, edited_paths):
        # Robot code relies on the index, so it is never transferred.
        is_excluded = row.path[1:] in (("name",), ("index",), _DETECTOR_PATH, _MODEL_PATH)
        if not is_excluded and (has_same_detector or not is_detector_specific(row.path[1:])):
            yield row


def _compare_tables(
    table: CandidateTable, current: Settings, new: Settings, edited_paths: list[KeyPath]
) -> Iterator[SettingDifference]:
    current_values, new_values = (
        flatten_values(settings.model_dump(mode="json")) for settings in (current, new)
    )
    flat_tables = (flatten_values(dump_without_defaults(settings)) for settings in (current, new))
    for path in list_changed_paths(*flat_tables):
        yield SettingDifference(
            path=(table, *path),
            current=format_flat_value(current_values.get(path)),
            new=format_flat_value(new_values.get(path)),
            edited=path in edited_paths,
        )


def _describe_detector(pipeline: PipelineSettings) -> str:
    settings = [
        f"{'.'.join(path)} {format_flat_value(value)}"
        for path, value in flatten_values(dump_without_defaults(pipeline)).items()
        if is_detector_specific(path)
    ]
    return ", ".join([pipeline.detector, *settings])


def _hash_model(config: Config, pipeline: PipelineSettings) -> str | None:
    with suppress(WaldoError):
        if pipeline.model_path:
            model = read_bytes(config.directory / pipeline.model_path, MAX_MODEL_BYTES)
            return hashlib.sha256(model).hexdigest()
    return None


def _has_table(tables: Collection[CameraSettings | PipelineSettings], name: str) -> bool:
    return any(table.name.casefold() == name.casefold() for table in tables)


def _select_paths(paths: Collection[KeyPath], table: CandidateTable) -> list[KeyPath]:
    """Return the paths inside `table`. The whole table's path is stale if the table now exists."""
    if (table,) in paths:
        raise WaldoError(f"a {table} of that name was added meanwhile; compare the settings again")
    return [path[1:] for path in paths if path[:1] == (table,)]
