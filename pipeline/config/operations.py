"""The edits that the web pages make to a config. Each returns a validated copy."""

from itertools import count

from pipeline.config.changes import KeyPath, copy_values, flatten_values
from pipeline.config.root import Config
from pipeline.settings.base import Settings, SettingsDict, SettingsError
from pipeline.settings.camera import CameraSettings
from pipeline.settings.pipeline import PipelineSettings

# Each detector has its own score scale and classes.
_DETECTOR_SPECIFIC_FILTERS = (("filter", "min_score"), ("filter", "labels"))


def get_table(config: Config, table: str, name: str) -> Settings:
    """Return a table's settings. `name` selects the camera or pipeline."""
    if table == "camera":
        return config.get_camera(name)
    if table == "pipeline":
        return config.get_pipeline(name)
    settings: Settings = getattr(config, table)
    return settings


def replace_table(config: Config, table: str, name: str, values: SettingsDict) -> Config:
    """Replace one table. Renaming a pipeline updates the cameras that refer to it."""
    old = get_table(config, table, name)
    if table == "camera":
        return config.replace(cameras=[values if each is old else each for each in config.cameras])
    if table != "pipeline":
        return config.replace(**{table: values})
    new_name = values.get("name", name)
    cameras = [_rename_pipeline(camera, name, new_name) for camera in config.cameras]
    pipelines = [values if each is old else each for each in config.pipelines]
    return config.replace(cameras=cameras, pipelines=pipelines)


def _rename_pipeline(camera: CameraSettings, old_name: str, new_name: object) -> SettingsDict:
    values = camera.to_dict()
    if (camera.pipeline or "").casefold() == old_name.casefold():
        values["pipeline"] = new_name
    if camera.is_concurrent_pipeline(old_name):
        values["concurrent_pipelines"] = [
            new_name if name.casefold() == old_name.casefold() else name
            for name in camera.concurrent_pipelines
        ]
    return values


def add_pipeline(config: Config, values: SettingsDict) -> Config:
    """Append a pipeline with the next index. A name that is in use gets a numeric suffix."""
    used_names = {pipeline.name.casefold() for pipeline in config.pipelines}
    base_name = str(values.get("name", "")).strip()[:64]
    names = (f"{base_name[:60]} {number}" if number > 1 else base_name for number in count(1))
    name = next(name for name in names if name.casefold() not in used_names)
    index = max(pipeline.index for pipeline in config.pipelines) + 1
    return config.replace(pipelines=[*config.pipelines, {**values, "name": name, "index": index}])


def remove_pipeline(config: Config, name: str) -> Config:
    """Remove a pipeline, unless it is a camera's initial pipeline or a concurrent one."""
    removed = config.get_pipeline(name)
    for camera in config.cameras:
        if config.get_pipeline(camera.pipeline) is removed:
            reason = f"camera {camera.name} starts with {name}; make it start with another first"
            raise SettingsError("", reason)
        if camera.is_concurrent_pipeline(name):
            reason = f"camera {camera.name} runs {name}; remove it from its concurrent pipelines"
            raise SettingsError("", reason)
    return config.replace(pipelines=[each for each in config.pipelines if each is not removed])


def is_detector_specific(path: KeyPath) -> bool:
    """Whether a pipeline's value at `path` is meaningful for its current detector only."""
    return path[0] not in PipelineSettings.model_fields or path in _DETECTOR_SPECIFIC_FILTERS


def copy_detector(target: SettingsDict, source: SettingsDict) -> SettingsDict:
    """Return the pipeline `target` with the detector of `source`, and that detector's settings."""
    paths = filter(is_detector_specific, flatten_values(target) | flatten_values(source))
    return copy_values(target, source, [("detector",), *paths])
