"""Reading a config file, and the assets that it refers to."""

import os
import tomllib
from pathlib import Path

from pipeline.config.root import Config, parse_config
from pipeline.errors import WaldoError
from pipeline.geometry.calibration_files import read_calibration
from pipeline.localization.layout_files import load_layout
from pipeline.messages.pipeline_spec import PipelineSpec, make_assets
from pipeline.settings.base import SettingsError
from pipeline.settings.camera import CameraSettings
from pipeline.settings.field import FieldSettings
from pipeline.settings.pipeline import PipelineSettings
from pipeline.system.files import read_bytes, read_text

MAX_CONFIG_BYTES = 1_000_000
MAX_MODEL_BYTES = 64_000_000


def read_config(path: Path) -> Config:
    """Read and validate a config. The files that it refers to are not opened."""
    if not os.path.exists(path) and os.path.exists(f"{path}.txt"):  # noqa: PTH110 (never raises)
        raise WaldoError(f"{path} was saved as {path.name}.txt; rename it without the .txt")
    return parse_config_text(read_text(path, MAX_CONFIG_BYTES), path)


def parse_config_text(text: str, path: Path) -> Config:
    """Validate TOML text as the contents of `path`, which need not exist yet."""
    try:
        return parse_config(tomllib.loads(text), path)
    except SettingsError as error:
        raise WaldoError(f"{path}: {error}") from error
    except RecursionError as error:
        raise WaldoError(f"{path}: its lists or tables are nested too deeply") from error
    except ValueError as error:
        hint = _suggest_syntax_fix(text, error)
        raise WaldoError(f"{path} is not valid TOML: {error}{hint}") from error


def load_pipeline_spec(
    camera: CameraSettings,
    pipeline: PipelineSettings,
    directory: Path,
    cached: PipelineSpec | None = None,
    field: FieldSettings | None = None,
) -> PipelineSpec:
    """Read the calibration, the model and the layout, whose paths are relative to `directory`.

    A file that `cached` has already loaded from the same path is not read again. Without `field`,
    that of `cached` applies, as does its `shares_color_decode`.
    """
    calibration = model = None
    if cached and cached.camera.calibration == camera.calibration:
        calibration = cached.calibration
    if cached and cached.pipeline.model_path == pipeline.model_path:
        model = cached.model
    if camera.calibration and calibration is None:
        calibration = read_calibration(directory / camera.calibration)
    if pipeline.model_path and model is None:
        model = read_bytes(directory / pipeline.model_path, MAX_MODEL_BYTES)
    field = field or (cached.field_settings if cached else FieldSettings())
    layout = cached.layout if cached and cached.field_settings.layout == field.layout else None
    layout = layout or load_layout(field, directory)
    shares_color = bool(cached and cached.shares_color_decode)
    return PipelineSpec(
        camera, pipeline, calibration, make_assets(model), field, layout, shares_color
    )


def _suggest_syntax_fix(text: str, error: ValueError) -> str:
    """Return a suffix for tomllib's message that names a common cause, or an empty string."""
    line_number = str(error).partition("(at line ")[2].partition(",")[0]
    line = text.split("\n")[int(line_number) - 1 if line_number else -1]
    if any(quote in line for quote in "\u201c\u201d\u2018\u2019"):
        return '; it has curly quotes, so retype them as "'
    if "\u00a0" in line:
        return "; it has a no-break space, so retype the line's spaces"
    if "\\" in line:
        return "; write a Windows path with / or inside 'single quotes'"
    if str(error).startswith("Invalid value"):
        return '; text needs "quotes", true and false are lower case, and .5 is written 0.5'
    return ""
