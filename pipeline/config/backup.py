"""Backups: one file that contains a config with its models and calibrations.

A backup is a zip archive of the unmodified `waldo.toml`, the assets under `files/`, and the
manifest `backup.json`, which has the version and maps each path in the config to an archive member.
"""

import io
import json
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from pipeline.config.assets import (
    MAX_ASSET_BYTES,
    list_assets,
    replace_asset_paths,
    sanitize_asset_path,
    store_asset,
)
from pipeline.config.loader import MAX_CONFIG_BYTES, parse_config_text
from pipeline.config.root import Config
from pipeline.config.toml_editor import edit_config_text
from pipeline.config.writer import save_text
from pipeline.errors import WaldoError
from pipeline.system.files import read_bytes, read_text

VERSION = 1
MAX_BACKUP_BYTES = MAX_ASSET_BYTES
"""The limit on the uncompressed size."""
_MALFORMED_MANIFEST_ERRORS = (KeyError, TypeError, ValueError, AttributeError, OSError)
_SIZE_LIMIT_MESSAGE = f"a backup can contain at most {MAX_BACKUP_BYTES // 1_000_000} MB"


def make_backup(path: Path, text: str | None = None) -> bytes:
    """Archive the config at `path`, or `text` as its contents. Missing assets are skipped."""
    text = text or read_text(path, MAX_CONFIG_BYTES)
    assets = list_assets(parse_config_text(text, path))
    existing_paths = [name for name in assets if (path.parent / name).is_file()]
    if sum((path.parent / name).stat().st_size for name in existing_paths) > MAX_BACKUP_BYTES:
        raise WaldoError(f"{_SIZE_LIMIT_MESSAGE}, and the assets of {path.name} exceed that")
    members = {
        name: f"files/{index}/{PurePosixPath(sanitize_asset_path(name, assets[name])).name}"
        for index, name in enumerate(existing_paths)
    }
    contents = {
        "backup.json": json.dumps({"version": VERSION, "files": members}, indent=2).encode(),
        "waldo.toml": text.encode(),
        **{
            members[name]: read_bytes(path.parent / name, MAX_BACKUP_BYTES)
            for name in existing_paths
        },
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for member, data in contents.items():
            # ZipInfo's default date avoids the system clock: zipfile rejects the year 1970.
            archive.writestr(zipfile.ZipInfo(member), data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def restore_backup(data: bytes, path: Path) -> Config:
    """Restore a backup to `path`. Assets are written first, so a power cut leaves it valid."""
    text, files = unpack_backup(data)
    config = parse_config_text(text, Path("the backup's waldo.toml"))
    new_paths = {
        name: store_asset(path.parent, name, asset_directory, files[name])
        for name, asset_directory in list_assets(config).items()
        if name in files
    }
    if any(old != new for old, new in new_paths.items()):
        text = edit_config_text(text, config, replace_asset_paths(config, new_paths))
    return save_text(path, text)


def unpack_backup(data: bytes) -> tuple[str, dict[str, bytes]]:
    """Return the config's text, and the contents of each asset by its path in the config."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            manifest = json.loads(_read_member(archive, "backup.json", MAX_CONFIG_BYTES))
            if manifest["version"] != VERSION:
                version = f"{manifest['version']!r:.20}"
                raise WaldoError(f"the backup has version {version}; upgrade Waldo to read it")
            members = manifest["files"]
            if sum(archive.getinfo(name).file_size for name in members.values()) > MAX_BACKUP_BYTES:
                raise WaldoError(f"{_SIZE_LIMIT_MESSAGE}, and this one is larger")
            files = {
                name: _read_member(archive, members[name], MAX_BACKUP_BYTES) for name in members
            }
            return _read_member(archive, "waldo.toml", MAX_CONFIG_BYTES).decode("utf-8-sig"), files
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        RuntimeError,
        *_MALFORMED_MANIFEST_ERRORS,
    ) as error:
        raise WaldoError("this is not a Waldo backup, or it is damaged") from error


def _read_member(archive: zipfile.ZipFile, member: str, limit_bytes: int) -> bytes:
    info = archive.getinfo(member)
    # Backups use deflate. Each other decompressor raises its own error type on corrupt data.
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise zipfile.BadZipFile(f"{member} has compression method {info.compress_type}")
    if info.file_size > limit_bytes:
        raise WaldoError(f"the backup's {member} is larger than {limit_bytes / 1e6:g} MB")
    with archive.open(member) as file:
        return file.read(info.file_size)
