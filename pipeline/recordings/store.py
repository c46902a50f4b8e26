"""The recording directory: file names, ordering, and eviction when disk space is low."""

import logging
import os
import re
import secrets
import shutil
import threading
import zlib
from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import WaldoError
from pipeline.messages.robot_state import MatchState
from pipeline.recordings.ownership import OwnershipIndex
from pipeline.system.files import write_atomically

RECORDING_SUFFIX = ".mcap"
PRACTICE_LABEL = "practice"
# A counter orders the files, because a Pi's date is usually wrong. The four hex digits are random,
# so that names differ between coprocessors, and after the directory has been emptied.
_FILE_NAME_PATTERN = re.compile(
    r"(?P<number>\d{5,9})_(?P<label>[\w-]+?)_(?P<camera>[\w-]+)_[0-9a-f]{4}\.mcap"
)
_MATCH_TYPE_LETTERS = {1: "P", 2: "Q", 3: "E"}
_MOUNT_ROOTS = ("/media", "/mnt", "/run/media", "/Volumes")

_logger = logging.getLogger(__name__)


def is_recording(path: Path) -> bool:
    """Return whether `path` is named like a recording, and is not a macOS `._` metadata file."""
    return path.suffix.lower() == RECORDING_SUFFIX and not path.name.startswith("._")


def format_match_label(match: MatchState) -> str:
    """Return a label such as `CASJ-Q12`, or `practice` off the field, valid in any file name."""
    type_letter = _MATCH_TYPE_LETTERS.get(match.match_type)
    if type_letter is None and not match.on_field:
        return PRACTICE_LABEL
    match_id = f"{type_letter}{match.match_number}" if type_letter else "field"
    replay_id = f"replay{match.replay_number}" if match.replay_number > 1 else ""
    return _slugify_text(f"{match.event[:32]} {match_id} {replay_id}")


def format_camera_label(camera_name: str) -> str:
    """Return an ASCII label. If it omits characters, a checksum keeps two cameras' distinct."""
    slug = _slugify_text(camera_name)
    if slug and slug == re.sub("[ _]", "-", camera_name):
        return slug
    return f"{slug or 'camera'}-{zlib.crc32(camera_name.encode(errors='replace')):08x}"


def _slugify_text(text: str) -> str:
    return "-".join(re.findall(r"[A-Za-z0-9]+", text))


@dataclass(frozen=True, slots=True)
class RecordingEntry:
    """A file that is named as Waldo names recordings."""

    path: Path
    number: int
    label: str
    camera: str
    size_bytes: int
    keep: bool
    """A `.keep` marker file protects it from deletion."""
    active: bool
    """It is open for writing."""
    is_owned: bool
    """This machine recorded it here, under this name. Only such files fall under the quota."""


class RecordingStore:
    """The directory that all cameras record into. It ignores files that Waldo did not name."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.ownership = OwnershipIndex(directory)
        self._lock = threading.RLock()
        self._active_paths: set[Path] = set()
        self._last_number = 0

    def list_entries(self) -> list[RecordingEntry]:
        """Return the recordings, oldest first."""
        with self._lock:
            try:
                files = {
                    file.name: file
                    for file in os.scandir(self.directory)
                    if file.is_file(follow_symlinks=False)
                }
            except (FileNotFoundError, NotADirectoryError):
                return []
            owned_names = self.ownership.list_names()
            entries = [
                RecordingEntry(
                    path=Path(file.path),
                    number=int(name_parts["number"]),
                    label=name_parts["label"],
                    camera=name_parts["camera"],
                    size_bytes=file.stat().st_size,
                    keep=f"{name}.keep" in files,
                    active=Path(file.path) in self._active_paths,
                    is_owned=name in owned_names,
                )
                for name, file in files.items()
                if (name_parts := _FILE_NAME_PATTERN.fullmatch(name))
            ]
        return sorted(entries, key=lambda entry: (entry.number, entry.path))

    def get_entry(self, name: str) -> RecordingEntry:
        """Look up a recording by file name. `name` is never joined to a path."""
        for entry in self.list_entries():
            if entry.path.name == name:
                return entry
        raise WaldoError(f"there is no recording named {name!r}")

    def set_keep(self, name: str, keep: bool) -> None:
        """Create or remove the marker file that protects a recording from deletion."""
        with self._lock:
            marker_path = Path(f"{self.get_entry(name).path}.keep")
            if keep:
                write_atomically(marker_path, b"")
            else:
                marker_path.unlink(missing_ok=True)

    def delete_recording(self, name: str) -> None:
        """Delete a recording, or raise if it is marked to keep or open for writing."""
        with self._lock:
            entry = self.get_entry(name)
            if entry.keep or entry.active:
                reason = "marked to keep" if entry.keep else "being recorded"
                raise WaldoError(f"{name} is {reason}")
            entry.path.unlink()
            self.ownership.remove_name(name)

    def begin_recording(self, match: MatchState, camera_name: str) -> Path:
        """Allocate a new recording's path, and protect it from deletion until `end_recording`."""
        with self._lock:
            entries = self.list_entries()
            paths = [*(entry.path for entry in entries), *self._active_paths]
            for stale_name in self.ownership.list_names() - {path.name for path in paths}:
                self.ownership.remove_name(stale_name)
            numbers = [entry.number for entry in entries]
            self._last_number = max([self._last_number, *numbers]) + 1
            name_parts = (
                f"{self._last_number:05}",
                format_match_label(match),
                format_camera_label(camera_name),
                secrets.token_hex(2),
            )
            path = self.directory / f"{'_'.join(name_parts)}{RECORDING_SUFFIX}"
            self.ownership.add_name(path.name)
            self._active_paths.add(path)
        return path

    def end_recording(self, path: Path) -> None:
        """Mark `path` as closed, which makes it eligible for deletion."""
        with self._lock:
            self._active_paths.discard(path)

    def get_free_bytes(self) -> int:
        """Return the disk's free space, or raise if the directory is unmounted or not writable."""
        directory = self.directory.resolve()
        ancestor = next(path for path in (directory, *directory.parents) if path.exists())
        for mount_root in map(Path, _MOUNT_ROOTS):
            is_mounted = any(
                os.path.ismount(path)
                for path in (ancestor, *ancestor.parents)
                if path.is_relative_to(mount_root)
            )
            if directory.is_relative_to(mount_root) and not is_mounted:
                raise WaldoError("no USB stick is mounted there")
        if not (ancestor.is_dir() and os.access(ancestor, os.W_OK)):
            raise WaldoError(f"{ancestor} is not a writable directory")
        return shutil.disk_usage(ancestor).free

    def select_evictions(
        self, required_bytes: int, quota_bytes: float, min_free_bytes: float
    ) -> list[RecordingEntry]:
        """Return the recordings to delete so that `required_bytes` more fit both limits.

        Practice recordings are selected before matches, and each group oldest first.

        Raises:
            WaldoError: Deleting every eligible recording would not free enough space.
        """
        entries = [entry for entry in self.list_entries() if entry.is_owned]
        used_bytes = sum(entry.size_bytes for entry in entries)
        quota_deficit_bytes = used_bytes + required_bytes - quota_bytes
        disk_deficit_bytes = min_free_bytes + required_bytes - self.get_free_bytes()
        candidates = [entry for entry in entries if not (entry.keep or entry.active)]
        evictions = []
        for entry in sorted(candidates, key=lambda entry: entry.label != PRACTICE_LABEL):
            if max(quota_deficit_bytes, disk_deficit_bytes) <= 0:
                break
            evictions.append(entry)
            quota_deficit_bytes -= entry.size_bytes
            disk_deficit_bytes -= entry.size_bytes
        if disk_deficit_bytes > 0:
            raise WaldoError(
                f"the disk is full, except for the {min_free_bytes / 1e9:g} GB that min_free_gb "
                "reserves; delete recordings that were kept, renamed or copied there"
            )
        if quota_deficit_bytes > 0:
            raise WaldoError(
                f"recordings that are marked to keep fill quota_gb ({quota_bytes / 1e9:g} GB)"
            )
        return evictions

    def ensure_free_space(
        self, required_bytes: int, quota_bytes: float, min_free_bytes: float
    ) -> None:
        """Delete the recordings that `select_evictions` returns. If it raises, delete nothing."""
        with self._lock:
            for entry in self.select_evictions(required_bytes, quota_bytes, min_free_bytes):
                entry.path.unlink()
                self.ownership.remove_name(entry.path.name)
                _logger.info(
                    "deleted %s (%.1f MB) to stay within quota_gb and min_free_gb",
                    entry.path.name,
                    entry.size_bytes / 1e6,
                )
