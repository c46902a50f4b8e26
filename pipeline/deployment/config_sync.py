"""Create a robot's initial config, or replace it without losing changes made on the robot.

Conflict detection is a three-way comparison. `.deployed.json`, next to the config, records the
values of the last deployment. A value that differs from it was changed on the robot, and an
incoming config must contain the same change.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import tomlkit

from pipeline.config.assets import MAX_ASSET_BYTES, list_assets
from pipeline.config.backup import make_backup, restore_backup
from pipeline.config.loader import read_config
from pipeline.config.root import Config, parse_config
from pipeline.config.writer import save_changes
from pipeline.errors import WaldoError
from pipeline.live.pipeline_set import load_pipeline_set
from pipeline.settings.base import Settings
from pipeline.settings.networktables import NetworkTablesSettings
from pipeline.settings.source_url import redact_source
from pipeline.sources.devices import check_distinct_devices, list_usb_cameras
from pipeline.system.files import read_bytes, read_text, write_atomically

FlatConfig = dict[str, object]
"""Non-default settings by dotted key. An asset file is represented by its content hash."""

# These four are part of the format of .deployed.json, which earlier releases have written.
_RECORD_FILE_NAME = ".deployed.json"
_RECORD_VERSION = 1
_TABLE_PRESENT = "there"
_ASSET_HASH_PREFIX = "the file "


class ConfigConflictError(WaldoError):
    """An incoming config would overwrite changes that were made on the robot."""

    def __init__(self, conflicts: list[str]) -> None:
        super().__init__(
            "nothing was replaced, because these settings were changed on the robot; download "
            "them with `waldo pull`, or restore your backup on the robot's web page"
        )
        self.conflicts = conflicts


def sync_config(
    config_path: Path,
    networktables: NetworkTablesSettings | None,
    backup: bytes | None,
    dry_run: bool = False,
    fov_deg: float | None = None,
) -> None:
    """Install `backup`. Without one, keep the existing config or create the initial config.

    `fov_deg` is set on each camera that has no lens model.
    """
    if backup is None and config_path.exists():
        if networktables and not dry_run:
            _apply_network_settings(config_path, networktables)
        if fov_deg and not dry_run:
            _apply_field_of_view(config_path, fov_deg)
        return
    with TemporaryDirectory() as staging_directory:
        staged_path = Path(staging_directory) / config_path.name
        if backup is None:
            staged_path.write_text(render_initial_config(list_usb_cameras()), encoding="utf-8")
        else:
            restore_backup(backup, staged_path)
        if fov_deg:
            _apply_field_of_view(staged_path, fov_deg)
        robot_config = read_config(config_path) if config_path.exists() else None
        incoming_config = _apply_network_settings(staged_path, networktables, robot_config)
        _validate_pipelines(incoming_config)
        record_path = config_path.with_name(_RECORD_FILE_NAME)
        if robot_config and (
            conflicts := _find_conflicts(
                _read_deployed_values(record_path),
                _flatten_config(robot_config),
                _flatten_config(incoming_config),
            )
        ):
            raise ConfigConflictError(conflicts)
        if not dry_run:
            installed_config = restore_backup(make_backup(staged_path), config_path)
            record = {"version": _RECORD_VERSION, "values": _flatten_config(installed_config)}
            write_atomically(record_path, json.dumps(record, indent=1).encode())


def render_initial_config(device_paths: list[Path]) -> str:
    """Return a config with one camera per device, or with /dev/video0 if there is no device."""
    sources = [str(path) for path in device_paths] or ["/dev/video0"]
    names = ["front", *(f"camera{number}" for number in range(2, len(sources) + 1))]
    document = {
        "camera": [
            {"name": name, "source": source} for name, source in zip(names, sources, strict=True)
        ],
        "pipeline": [
            {"name": "ball", "detector": "blob"},
            {"name": "tags", "detector": "apriltag"},
        ],
    }
    return tomlkit.dumps(document)


def _apply_network_settings(
    config_path: Path,
    networktables: NetworkTablesSettings | None,
    robot_config: Config | None = None,
) -> Config:
    """Default web.host to all interfaces, and set the NetworkTables server, in `config_path`.

    The server comes from `networktables`, else from the file itself, else from `robot_config`.
    """
    config = read_config(config_path)
    document = config.to_dict()
    document["web"].setdefault("host", "0.0.0.0")
    if networktables:
        preserved = {
            key: value for key, value in document["networktables"].items() if key == "protocol"
        }
        document["networktables"] = preserved | networktables.model_dump(exclude_defaults=True)
    elif robot_config and not config.networktables.addresses:
        document["networktables"] = robot_config.networktables.to_dict()
    save_changes(config_path, config, parse_config(document, config_path))
    return read_config(config_path)


def _apply_field_of_view(config_path: Path, fov_deg: float) -> None:
    config = read_config(config_path)
    cameras = [
        camera if camera.has_lens_model else camera.to_dict() | {"fov_deg": fov_deg}
        for camera in config.cameras
    ]
    save_changes(config_path, config, config.replace(cameras=cameras))


def _validate_pipelines(config: Config) -> None:
    if not config.cameras:
        raise WaldoError("the new config has no camera; add a [[camera]] with name and source")
    if message := check_distinct_devices(config.cameras):
        raise WaldoError(f"the new config is not usable: {message}")
    for camera in config.cameras:
        if error_messages := load_pipeline_set(config, camera).error_messages:
            raise WaldoError(f"the new config is not usable: {error_messages[0]}")


def _find_conflicts(deployed: FlatConfig, robot: FlatConfig, incoming: FlatConfig) -> list[str]:
    """Describe each value that changed on the robot and differs in the incoming config."""
    keys = [
        key for key in robot | incoming if deployed.get(key) != robot.get(key) != incoming.get(key)
    ]
    # A camera or pipeline that exists on one side only is one conflict, not one per key.
    table_prefixes = tuple(f"{key}." for key in keys if key.endswith("]"))
    return [
        f"{key} is {_format_value(robot, key)} on the robot, "
        f"and {_format_value(incoming, key)} in your config"
        for key in keys
        if not key.startswith(table_prefixes)
    ]


def _format_value(values: FlatConfig, key: str) -> str:
    if key not in values:
        return "not set"
    if key.endswith("].source"):
        return json.dumps(redact_source(str(values[key])), ensure_ascii=False)
    return "defined" if key.endswith("]") else json.dumps(values[key], ensure_ascii=False)


def _flatten_config(config: Config) -> FlatConfig:
    asset_hashes: dict[object, str] = {}
    for asset_path in list_assets(config):
        if (path := config.directory / asset_path).is_file():
            digest = hashlib.sha256(read_bytes(path, MAX_ASSET_BYTES)).hexdigest()
            asset_hashes[asset_path] = f"{_ASSET_HASH_PREFIX}{digest[:12]}"
    named_tables: dict[str, Settings] = {
        **{f"camera[{camera.name}]": camera for camera in config.cameras},
        **{f"pipeline[{pipeline.name}]": pipeline for pipeline in config.pipelines},
    }
    tables = {
        "networktables": config.networktables,
        "field": config.field,
        "recording": config.recording,
        "web": config.web,
        **named_tables,
    }
    values: FlatConfig = dict.fromkeys(named_tables, _TABLE_PRESENT)
    for table_name, settings in tables.items():
        # Defaults are excluded because a later release may change them.
        table = settings.model_dump(mode="json", exclude_defaults=True)
        for key, value in _flatten_table(table_name, table):
            is_asset = key.endswith((".model", ".calibration", ".layout"))
            values[key] = asset_hashes.get(value, value) if is_asset else value
    return values


def _flatten_table(prefix: str, table: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten_table(f"{prefix}.{key}", value)
        else:
            yield f"{prefix}.{key}", value


def _read_deployed_values(record_path: Path) -> FlatConfig:
    """Return {} for a missing or invalid record, so that every value counts as changed."""
    try:
        record = json.loads(read_text(record_path, MAX_ASSET_BYTES))
        return dict(record["values"]) if record["version"] == _RECORD_VERSION else {}
    except (WaldoError, ValueError, KeyError, TypeError):
        return {}
