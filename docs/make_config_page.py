"""Write docs/config.md from the settings models: `python docs/make_config_page.py`."""

import json
from pathlib import Path

from pipeline.config.loader import MAX_CONFIG_BYTES
from pipeline.config.root import MAX_CAMERAS, MAX_PIPELINES
from pipeline.detectors import DETECTORS, detector_class
from pipeline.settings.base import Settings
from pipeline.settings.camera import CameraSettings, Mount
from pipeline.settings.input import InputSettings
from pipeline.settings.networktables import NetworkSettings
from pipeline.settings.pipeline import FilterSettings, PipelineSettings, TargetSettings
from pipeline.settings.recording import RecordingSettings
from pipeline.settings.web import WebSettings

PAGE = Path(__file__).with_name("config.md")
OPENING = f"""\
<!-- Made by make_config_page.py from the settings models. Edit those, and run it. -->

# Config reference

A config is a TOML file, saved as UTF-8. [config/waldo.toml](../config/waldo.toml) is one to copy.

    waldo check --config config/waldo.toml

- Paths start from the config's own folder. Keys and choices may be in either case.
- `version`, at the top, is 1 if absent.
- `check` refuses any fault. `run` refuses only an invalid config: a missing camera, model or
  calibration disables what uses it, and shows as an alert.
- On the command line, `--set KEY=VALUE` changes a key of the pipeline, such as `input.reduce=2`.
  Other tables go by their names: `camera.fov_deg=70`, `recording.when=always`.
- The limits are {MAX_CAMERAS} cameras, {MAX_PIPELINES} pipelines and {MAX_CONFIG_BYTES / 1e6:g} MB.
"""
TABLES = {
    "`[networktables]`": NetworkSettings,
    "`[[camera]]`": CameraSettings,
    "`[camera.mount]`": Mount,
    "`[[pipeline]]`": PipelineSettings,
    "`[pipeline.input]`": InputSettings,
    "`[pipeline.filter]`": FilterSettings,
    "`[pipeline.target]`": TargetSettings,
    **{f'`detector = "{name}"`': detector_class(name).settings_class for name in DETECTORS},
    "`[recording]`": RecordingSettings,
    "`[web]`": WebSettings,
}


def allowed(schema: dict) -> str:
    """Describe the values that a JSON schema admits."""
    if "anyOf" in schema:
        return " or ".join(filter(None, map(allowed, schema["anyOf"])))
    if "enum" in schema or "const" in schema:
        return ", ".join(f"`{json.dumps(v)}`" for v in schema.get("enum") or [schema["const"]])
    least = schema.get("minimum", schema.get("exclusiveMinimum"))
    most = schema.get("maximum", schema.get("exclusiveMaximum"))
    if least is not None:
        return f"from {least:.10g}" if most is None else f"{least:.10g} to {most:.10g}"
    names = {"null": "", "string": "text", "array": "list", "boolean": "`true`, `false`"}
    return names.get(schema.get("type"), schema.get("type", "table"))


def section(title: str, model: type[Settings]) -> str:
    """Return a table of the keys that a model adds."""
    shared = PipelineSettings.model_fields if title.startswith("`detector") else {}
    rows = ["| key | values | default | meaning |", "| --- | --- | --- | --- |"]
    for key, schema in model.model_json_schema()["properties"].items():
        field = model.model_fields[key]
        if key not in shared and field.default_factory is None:
            unset = field.is_required() or field.default is None or key == "index"
            default = (
                "required" * field.is_required() if unset else f"`{json.dumps(field.default)}`"
            )
            meaning = " ".join(field.description.split())
            rows.append(f"| `{key}` | {allowed(schema)} | {default} | {meaning} |")
    summary = " ".join(model.__doc__.split("\n\n")[0].split())
    return "\n".join([f"## {title}", "", summary, "", *rows, ""])


def page() -> str:
    """Return the whole page."""
    return "\n".join([OPENING, *(section(title, model) for title, model in TABLES.items())])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
