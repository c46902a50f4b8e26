"""Assets: the model, calibration and layout files that a config refers to, in its directory."""

import hashlib
import re
from pathlib import Path, PurePath, PurePosixPath, PureWindowsPath
from typing import Literal

from pipeline.config.root import Config
from pipeline.geometry.calibration_files import CALIBRATION_SUFFIXES
from pipeline.settings.base import Settings, SettingsDict
from pipeline.system.files import read_bytes, write_atomically

AssetDirectory = Literal["models", "calibrations", "layouts"]

MAX_ASSET_BYTES = 100_000_000
MODEL_SUFFIXES = (".onnx", ".json")
_SAFE_PATH_COMPONENT = re.compile(r"\w([\w .()+-]{0,98}[\w)])?")


def get_detector_for_model(file_name: str | PurePath, data: bytes) -> str:
    """Return the name of the detector that runs a model file, whose content is `data`."""
    if PurePath(file_name).suffix.lower() == ".json":
        return "kernel"
    # Imported here, so that a run without a network does not load onnx.
    from pipeline.models.onnx_file import is_yolo_export

    return "yolo" if is_yolo_export(data) else "network"


def list_assets(config: Config) -> dict[str, AssetDirectory]:
    """Map each asset path in the config to the default directory for that type of asset."""
    assets: dict[str, AssetDirectory] = {
        pipeline.model_path: "models" for pipeline in config.pipelines if pipeline.model_path
    }
    for camera in config.cameras:
        if camera.calibration:
            assets[camera.calibration] = "calibrations"
    if config.field.layout_path:
        assets[config.field.layout_path] = "layouts"
    return assets


def replace_asset_paths(config: Config, new_paths: dict[str, str]) -> Config:
    """Return the config with its asset paths mapped through `new_paths`."""

    def replace_path(settings: Settings, key: str) -> Settings | SettingsDict:
        path = getattr(settings, key, None)
        return settings.to_dict() | {key: new_paths[path]} if path in new_paths else settings

    return config.replace(
        field=replace_path(config.field, "layout"),
        cameras=[replace_path(camera, "calibration") for camera in config.cameras],
        pipelines=[replace_path(pipeline, "model") for pipeline in config.pipelines],
    )


def sanitize_asset_path(requested_path: str, asset_directory: AssetDirectory) -> str:
    """Return `requested_path` if it is a safe relative path, or else one in `asset_directory`."""
    path = PureWindowsPath(requested_path)
    suffix = path.suffix.lower()
    if suffix not in (*MODEL_SUFFIXES, *CALIBRATION_SUFFIXES):
        suffix = ".json"
    if path.suffix.lower() == suffix and all(map(_SAFE_PATH_COMPONENT.fullmatch, path.parts)):
        return path.as_posix()
    stem = re.sub(r"[^A-Za-z0-9_-]+", "-", path.stem).strip("-")[:60] or "file"
    return f"{asset_directory}/{stem}{suffix}"


def store_asset(
    config_directory: Path, requested_path: str, asset_directory: AssetDirectory, data: bytes
) -> str:
    """Write an asset, and return its path relative to `config_directory`.

    A different file at that path is never overwritten, so the previous config still has its
    assets after a power cut or an undo.
    """
    path = PurePosixPath(sanitize_asset_path(requested_path, asset_directory))
    if (config_directory / path).exists() and not _has_contents(config_directory / path, data):
        path = path.with_stem(f"{path.stem[:80]}-{hashlib.sha256(data).hexdigest()[:8]}")
    if not _has_contents(config_directory / path, data):
        write_atomically(config_directory / path, data)
    return str(path)


def _has_contents(path: Path, data: bytes) -> bool:
    is_same_size = path.is_file() and path.stat().st_size == len(data)
    return is_same_size and read_bytes(path, len(data)) == data
