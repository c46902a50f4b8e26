"""Command-line options that select a config, detector or model, and override its settings."""

import tomllib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pipeline.config.assets import get_detector_for_model, list_assets
from pipeline.config.loader import MAX_MODEL_BYTES, load_pipeline_spec, read_config
from pipeline.config.root import SINGLE_TABLES, Config, parse_config
from pipeline.detectors import parse_pipeline
from pipeline.errors import WaldoError
from pipeline.messages.pipeline_spec import PipelineSpec
from pipeline.settings.base import Settings, SettingsDict, normalize_key
from pipeline.settings.camera import CameraSettings
from pipeline.settings.field import FieldSettings
from pipeline.settings.pipeline import PipelineSettings
from pipeline.system.files import read_bytes

_PATH_KEYS = ("model", "camera.calibration", "recording.directory")


@dataclass(frozen=True, slots=True)
class ConfigOverrides:
    """The DETECTOR options. With none given, they select `blob` with its default settings."""

    config_path: Path | None = None
    camera: str | None = None
    pipeline: str | None = None
    detector: str | None = None
    model: Path | None = None
    assignments: tuple[str, ...] = ()

    @property
    def has_overrides(self) -> bool:
        """Whether any option was given."""
        return self != ConfigOverrides()

    def load_config(self, source: str | None = None) -> Config:
        """Return the config to run. With `source`, it has one camera, which reads that source."""
        config = self._load_base_config()
        cameras = config.cameras if self.camera is None else (config.get_camera(self.camera),)
        if source is not None:
            camera = cameras[0] if cameras else CameraSettings(name="front", source=source)
            cameras = (camera.model_copy(update={"source": source}),)
        pipelines = {pipeline.name: pipeline for pipeline in config.pipelines}
        camera_tables = []
        for camera in cameras:
            initial = config.get_pipeline(self.pipeline or camera.pipeline)
            pipelines[initial.name] = overridden = self._override_pipeline(initial)
            camera_tables.append(
                self._override_table(camera, "camera") | {"pipeline": overridden.name}
            )
        tables = {name: self._override_table(getattr(config, name), name) for name in SINGLE_TABLES}
        return config.replace(cameras=camera_tables, pipelines=list(pipelines.values()), **tables)

    def load_spec(self, recorded: PipelineSpec | None = None) -> PipelineSpec:
        """Return one camera and pipeline. Without a config, the options override `recorded`."""
        config = self._load_base_config()
        camera = self._select_camera(config, recorded)
        pipeline = config.get_pipeline(
            (self.pipeline or camera.pipeline) if config.cameras else self.pipeline
        )
        cached = None
        if recorded is not None and self.config_path is None:
            pipeline = recorded.pipeline
            cached = replace(recorded, assets={}) if self.model else recorded
        elif recorded is not None and not config.cameras:
            cached = replace(recorded, assets={})
        camera = CameraSettings.parse(self._override_table(camera, "camera"))
        field = config.field
        if recorded is not None and not field.model_fields_set:
            # Without a [field] table, the recorded layout applies.
            field = recorded.field_settings
            cached = cached or PipelineSpec(camera, pipeline, None, {}, field, recorded.layout)
        field = FieldSettings.parse(self._override_table(field, "field"))
        pipeline = self._override_pipeline(pipeline)
        spec = load_pipeline_spec(camera, pipeline, config.directory, cached, field)
        if recorded is None:
            return replace(spec, shares_color_decode=config.can_share_color_decode(camera))
        spec = replace(spec, shares_color_decode=recorded.shares_color_decode)
        return _inherit_geometry(spec, recorded)

    def derive_concurrent_overrides(self, pipeline_name: str) -> "ConfigOverrides":
        """Return the options that apply to a concurrent pipeline: not those of the selected one."""
        assignments = tuple(
            each for each in self.assignments if _parse_assignment(each)[0][0] != "pipeline"
        )
        pipelines = read_config(self.config_path).pipelines if self.config_path else ()
        if pipeline_name.casefold() not in (each.name.casefold() for each in pipelines):
            return ConfigOverrides(assignments=assignments)
        return ConfigOverrides(
            self.config_path, self.camera, pipeline_name, None, None, assignments
        )

    def load_concurrent_specs(self, selected: PipelineSpec) -> list[PipelineSpec]:
        """Return the config's other pipelines that run beside `selected`. `--pipeline` has none."""
        if self.config_path is None or self.pipeline is not None:
            return []
        config, camera = self._load_base_config(), selected.camera
        geometry = replace(selected, assets={})
        return [
            load_pipeline_spec(
                camera, pipeline, config.directory, geometry, selected.field_settings
            )
            for pipeline in config.pipelines
            if camera.is_concurrent_pipeline(pipeline.name)
            and pipeline.name.casefold() != selected.pipeline.name.casefold()
        ]

    def list_input_files(self) -> list[Path]:
        """Return the config and the asset files that these options may read."""
        files = [path for path in (self.config_path, self.model) if path]
        if self.config_path is not None:
            config = self._load_base_config()
            files += [config.directory / path for path in list_assets(config)]
        assigned = map(_parse_assignment, self.assignments)
        return files + [Path(value) for keys, value in assigned if _is_path(keys, value)]

    def _load_base_config(self) -> Config:
        if self.config_path is not None:
            return read_config(self.config_path)
        if self.camera is not None or self.pipeline is not None:
            raise WaldoError("--camera and --pipeline select from a config; add --config FILE")
        return parse_config({"pipeline": {"name": "blob", "detector": "blob"}})

    def _select_camera(self, config: Config, recorded: PipelineSpec | None) -> CameraSettings:
        """Prefer the camera that made the recording, then one that runs the pipeline."""
        if self.camera is not None:
            return config.get_camera(self.camera)
        fallback = recorded.camera if recorded else CameraSettings(name="front", source="demo")
        same_name = [c for c in config.cameras if recorded is not None and c.name == fallback.name]
        same_pipeline = [c for c in config.cameras if self.pipeline and c.pipeline == self.pipeline]
        return [*same_name, *same_pipeline, *config.cameras, fallback][0]

    def _override_pipeline(self, pipeline: PipelineSettings) -> PipelineSettings:
        values = pipeline.model_dump(exclude_unset=True)
        detector = self.detector
        if detector is None and self.model is not None:
            detector = get_detector_for_model(self.model, read_bytes(self.model, MAX_MODEL_BYTES))
        if detector is not None and detector.lower() != pipeline.detector:
            # Only the search regions and the target settings apply to every detector.
            values = {
                "name": pipeline.name if self.config_path else detector.lower()[:64],
                "index": pipeline.index,
                "detector": detector,
                "input": {"crop": pipeline.input.crop, "ignore": pipeline.input.ignore},
                "target": pipeline.target.model_dump(),
            }
        if self.model is not None:
            values["model"] = str(self.model.absolute())
        return parse_pipeline(self._apply_assignments(values, "pipeline"))

    def _override_table(self, settings: Settings, table_name: str) -> SettingsDict:
        return self._apply_assignments(settings.model_dump(exclude_unset=True), table_name)

    def _apply_assignments(self, values: SettingsDict, table_name: str) -> SettingsDict:
        for assignment in self.assignments:
            (assigned_table, *subtables, key), value = _parse_assignment(assignment)
            if assigned_table == table_name:
                table = values
                for name in subtables:
                    if not isinstance(table.get(name), dict):
                        table[name] = {}
                    table = table[name]
                table[key] = value
        return values


def _inherit_geometry(spec: PipelineSpec, recorded: PipelineSpec) -> PipelineSpec:
    """Use the recorded lens and mount where a config, such as a game's preset, gives none."""
    camera, calibration = spec.camera, spec.calibration
    if not camera.has_lens_model:
        lens = {"fov_deg": recorded.camera.fov_deg, "calibration": recorded.camera.calibration}
        camera, calibration = camera.model_copy(update=lens), recorded.calibration
    if camera.mount is None:
        camera = camera.model_copy(update={"mount": recorded.camera.mount})
    return replace(spec, camera=camera, calibration=calibration)


def _parse_assignment(assignment: str) -> tuple[list[str], Any]:
    """Split KEY=VALUE. A key belongs to the pipeline unless it starts with a table's name."""
    dotted_key, separator, text = assignment.partition("=")
    keys = [normalize_key(key) for key in dotted_key.split(".")]
    if not separator or not all(keys):
        raise WaldoError(f"--set {assignment}: write it as KEY=VALUE, such as input.reduce=2")
    if len(keys) == 1 or keys[0] not in (*SINGLE_TABLES, "camera", "pipeline"):
        keys.insert(0, "pipeline")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        value = text  # An unquoted string, or one whose quotes the shell removed.
    if _is_path(keys, value):
        value = str(Path(str(value)).absolute())
    return keys, value


def _is_path(keys: list[str], value: object) -> bool:
    if keys == ["field", "layout"]:
        return bool(Path(str(value)).suffix)  # A built-in layout's name has none.
    return ".".join(keys).removeprefix("pipeline.") in _PATH_KEYS
