"""Edits to the running config. Each is applied and saved at once, and can be undone and redone."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypedDict

import tomlkit

from pipeline.config.assets import AssetDirectory, store_asset
from pipeline.config.backup import make_backup, restore_backup
from pipeline.config.changes import describe_changes, summarize_phrases
from pipeline.config.history import MAX_HISTORY_VERSIONS, get_redo_stack, get_undo_stack
from pipeline.config.loader import read_config
from pipeline.config.root import Config, parse_config
from pipeline.config.toml_editor import apply_changes
from pipeline.config.writer import (
    read_previous_configs,
    redo_save,
    render_changes,
    save_changes,
    undo_save,
)
from pipeline.errors import WaldoError
from pipeline.live.coprocessor import Coprocessor
from pipeline.settings.base import SettingsDict

_COALESCE_WINDOW_S = 1.0
_NO_FILE_MESSAGE = "this run has no config file; use System > Back up to download its settings"


class SessionState(TypedDict):
    file: bool
    """The config has a file to be saved to."""
    unsaved: bool
    save_error: str | None
    """Why the running settings are unsaved."""
    undo: bool
    redo: bool
    restart: list[str]
    """The changed settings that take effect only after a restart."""
    file_notice: str | None
    """How the file differs from the running settings, apart from command-line overrides."""
    locked: bool
    """The file is for other cameras than the running ones, so edits are refused."""


class ConfigSession:
    """Thread-safe. Only this session's edits are written, never command-line overrides.

    The history of saved edits is on disk. Edits that could not be saved have one in memory.
    """

    def __init__(self, coprocessor: Coprocessor) -> None:
        self._coprocessor = coprocessor
        self._edit_count = time.time_ns()  # Differs between runs.
        self._saved_config = config = coprocessor.config
        """The running config as of the last successful save."""
        self._save_error: str | None = None
        self._undo_stack: deque[Config] = deque(maxlen=MAX_HISTORY_VERSIONS)
        self._redo_stack: list[Config | None] = []
        """None stands for an undo of the file."""
        self._last_coalesce_key: object = None
        self._last_edit_s = 0.0
        self._restart_required: list[str] = []
        self._temporary_directory: TemporaryDirectory[str] | None = None
        self._lock = threading.RLock()
        self._file_config = config
        """The latest version of the file that fits the running cameras."""
        with suppress(WaldoError):
            self._file_config = read_config(self._require_config_path())
        self._overrides = set(describe_changes(config, self._file_config))
        self._required_cameras = _get_camera_names(config) & _get_camera_names(self._file_config)

    @property
    def config(self) -> Config:
        """The running config."""
        return self._coprocessor.config

    @property
    def revision(self) -> int:
        """Changes with every edit, restart and write to the file, so that the pages reload."""
        modified_ns = 0
        with suppress(OSError):
            modified_ns = self.config.path.stat().st_mtime_ns if self.config.path else 0
        return hash((self._edit_count, modified_ns)) % 2**53  # Exact in JavaScript.

    def get_state(self) -> SessionState:
        with self._lock:
            path, unsaved = self.config.path, self.config != self._saved_config
            file_notice, locked = self._inspect_file()
            has_file_undo = bool(path and get_undo_stack(path).list_versions())
            has_file_redo = bool(path and not unsaved and get_redo_stack(path).list_versions())
            return {
                "file": bool(path),
                "unsaved": unsaved,
                "save_error": self._save_error if unsaved else None,
                "undo": bool(self._undo_stack) or has_file_undo,
                "redo": bool(self._redo_stack) or has_file_redo,
                "restart": self._restart_required,
                "file_notice": file_notice,
                "locked": locked,
            }

    def describe_persistence(self) -> str:
        """Return a sentence that says whether the running settings survive a restart."""
        if self.config == self._saved_config and self.config.path:
            return f"It is saved in {self.config.path.name}."
        return f"It is not saved: {self._save_error or _NO_FILE_MESSAGE}."

    def edit_config(
        self, transform: Callable[[Config], Config], coalesce_key: object = None
    ) -> Config:
        """Apply, save and return `transform(config)`. Raise, and change nothing, if it cannot run.

        If only the save fails, the edit still runs, and `get_state` reports the error. Edits in
        quick succession with the same `coalesce_key`, as from a slider, are one undo step.
        """
        with self._lock:
            file_notice, locked = self._inspect_file()
            if locked:
                raise WaldoError(file_notice)
            old_config, new_config = self.config, transform(self.config)
            if new_config != old_config:
                is_continuation = (
                    coalesce_key is not None
                    and coalesce_key == self._last_coalesce_key
                    and time.monotonic() - self._last_edit_s < _COALESCE_WINDOW_S
                )
                self._apply_config(new_config, strict=True)
                if not (is_continuation and self._undo_stack):
                    self._undo_stack.append(old_config)
                self._redo_stack.clear()
                with suppress(WaldoError):
                    self.save_config(amend=is_continuation and old_config == self._saved_config)
                self._last_coalesce_key, self._last_edit_s = coalesce_key, time.monotonic()
            return new_config

    def save_config(self, amend: bool = False) -> Path:
        """Write any unsaved edits to the config file, and return its path."""
        with self._lock:
            try:
                path = self._require_config_path()
                if self.config != self._saved_config:
                    save_changes(path, self._saved_config, self.config, amend)
            except WaldoError as error:
                self._save_error = str(error)
                raise
            finally:
                self._edit_count += 1
            self._saved_config = self.config
            self._undo_stack.clear()
            return path

    def undo_change(self, force: bool = False) -> list[str]:
        """Revert the last edit, and describe the effect. See `undo_save` for `force`."""
        with self._lock:
            old_config = self.config
            if self._undo_stack:
                self._apply_config(self._undo_stack.pop())
                self._redo_stack.append(old_config)
            else:
                self._rewrite_file(lambda path: undo_save(path, force))
                self._redo_stack += [None] if self._redo_stack else []
            return describe_changes(old_config, self.config)

    def redo_change(self, force: bool = False) -> list[str]:
        """Revert the last undo, and describe the effect. See `redo_save` for `force`."""
        with self._lock:
            old_config = self.config
            if self._redo_stack and (config := self._redo_stack[-1]):
                self._apply_config(config)
                self._undo_stack.append(old_config)
                with suppress(WaldoError):
                    self.save_config()
            elif self._undo_stack:
                raise WaldoError("there is nothing to redo")
            else:
                self._rewrite_file(lambda path: redo_save(path, force))
            del self._redo_stack[-1:]
            return describe_changes(old_config, self.config)

    def find_previous_values(self, pipeline_name: str, detector: str) -> SettingsDict | None:
        """Return the values that a pipeline had when it last used `detector`, if it ever did."""
        with self._lock:
            pipeline = self.config.get_pipeline(pipeline_name)
            saved_configs = read_previous_configs(self.config.path) if self.config.path else ()
            for config in chain(reversed(self._undo_stack), saved_configs):
                previous = {each.index: each for each in config.pipelines}.get(pipeline.index)
                if previous is None or previous.detector == detector:
                    return previous.to_dict() if previous else None
            return None

    def make_backup(self) -> bytes:
        """Return a zip archive of the config and its assets, with any unsaved edits."""
        with self._lock:
            if path := self.config.path:
                return make_backup(path, render_changes(path, self._saved_config, self.config))
            return make_backup(Path("waldo.toml"), tomlkit.dumps(self.config.to_dict()))

    def restore_backup(self, backup: bytes) -> bool:
        """Save the config in `backup`, and return whether it could also be applied."""
        with self._lock:
            with suppress(WaldoError):
                self.save_config()  # So that an undo returns to the running settings.
            self._inspect_file()
            config = restore_backup(backup, self._require_config_path())
            self._undo_stack.clear()
            self._redo_stack.clear()
            if is_applicable := self._fits_running_cameras(config):
                self._apply_config(config)
            self._saved_config = self.config
            return is_applicable

    def store_upload(self, file_name: str, asset_directory: AssetDirectory, data: bytes) -> str:
        """Store an upload beside the config file, and return the path for the config to use.

        Without a config file, it goes into a temporary directory that lasts until Waldo stops.
        """
        if self.config.path:
            requested_path = f"{asset_directory}/{file_name}"
            return store_asset(self.config.directory, requested_path, asset_directory, data)
        self._temporary_directory = self._temporary_directory or TemporaryDirectory(prefix="waldo-")
        directory = Path(self._temporary_directory.name)
        return (directory / store_asset(directory, file_name, asset_directory, data)).as_posix()

    def _apply_config(self, config: Config, strict: bool = False) -> None:
        old_config, old_status = self.config, self._coprocessor.get_status()
        self._restart_required = self._coprocessor.reconfigure(config, strict=strict)
        # A camera keeps running its pipeline when that pipeline's index changes.
        new_indices = {pipeline.name: pipeline.index for pipeline in config.pipelines}
        for camera_name, camera in old_status.cameras.items():
            active = camera.snapshot.spec.pipeline if camera.snapshot else old_config.pipelines[0]
            if new_indices.get(active.name, active.index) != active.index:
                self._coprocessor.select_pipeline(camera_name, new_indices[active.name])
        self._last_coalesce_key = None
        self._edit_count += 1

    def _rewrite_file(self, rewrite: Callable[[Path], Config]) -> None:
        """Call `rewrite`, and apply its changes to the running config, preserving overrides."""
        self._inspect_file()
        path, document = self._require_config_path(), self.config.to_dict()
        file_config = rewrite(path)
        if self._fits_running_cameras(file_config):
            apply_changes(document, self._file_config.to_dict(), file_config.to_dict())
            self._apply_config(parse_config(document, path))
            self._saved_config = self.config

    def _inspect_file(self) -> tuple[str | None, bool]:
        """Update `_file_config`, and return the state's `file_notice` and `locked`."""
        if (path := self.config.path) is None:
            return None, False
        try:
            file_config = read_config(path)
        except WaldoError as error:
            return f"Waldo cannot start again until this is fixed: {error}", False
        if not self._fits_running_cameras(file_config):
            names = ", ".join(sorted(self._required_cameras - _get_camera_names(file_config)))
            return (
                f"{path.name} has no camera named {names}, so the previous settings are still "
                "running, and cannot be edited. Restart Waldo to run the file."
            ), True
        self._file_config = file_config
        changes = describe_changes(self._saved_config, file_config)
        summary = summarize_phrases([change for change in changes if change not in self._overrides])
        notice = f"{path.name} differs from the running settings. At the next start: {summary}."
        return notice if summary else None, False

    def _fits_running_cameras(self, config: Config) -> bool:
        return self._required_cameras <= _get_camera_names(config)

    def _require_config_path(self) -> Path:
        if self.config.path is None:
            raise WaldoError(_NO_FILE_MESSAGE)
        return self.config.path


def _get_camera_names(config: Config) -> set[str]:
    return {camera.name for camera in config.cameras}
