"""The undo and redo stacks of a config file, stored beside it so that they survive a power cut."""

from dataclasses import dataclass
from pathlib import Path

from pipeline.config.loader import MAX_CONFIG_BYTES
from pipeline.errors import WaldoError
from pipeline.system.files import read_bytes, sync_directory, write_atomically

MAX_HISTORY_VERSIONS = 200


@dataclass(frozen=True, slots=True)
class Revision:
    """The contents of a config file before and after one write."""

    before: bytes
    after: bytes | None
    """None in a history from Waldo 0.1."""


class RevisionStack:
    """A revision is `N.toml` and `N.after.toml`. They are numbered, as the clock is unreliable."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def list_versions(self) -> list[Path]:
        """Return the file that holds each revision's `before`, oldest first."""
        versions = [file for file in self._directory.glob("*.toml") if file.stem.isdecimal()]
        return sorted(versions, key=lambda file: int(file.stem))

    def read_latest(self) -> Revision | None:
        """Return the top of the stack, or None if it is empty."""
        if not (versions := self.list_versions()):
            return None
        after_path = _get_after_path(versions[-1])
        after = read_bytes(after_path, MAX_CONFIG_BYTES) if after_path.exists() else None
        return Revision(read_bytes(versions[-1], MAX_CONFIG_BYTES), after)

    def push_revision(self, before: bytes, after: bytes) -> None:
        """Add a revision, and drop the oldest beyond `MAX_HISTORY_VERSIONS`."""
        versions = self.list_versions()
        version = self._directory / f"{int(versions[-1].stem) + 1 if versions else 1}.toml"
        write_atomically(_get_after_path(version), after)
        write_atomically(version, before)
        self._delete_versions(versions[: 1 - MAX_HISTORY_VERSIONS])

    def amend_latest(self, after: bytes) -> None:
        """Extend the latest revision by another write."""
        write_atomically(_get_after_path(self.list_versions()[-1]), after)

    def drop_latest(self) -> None:
        """Remove the top of the stack."""
        self._delete_versions(self.list_versions()[-1:])

    def drop_all(self) -> None:
        """Empty the stack."""
        self._delete_versions(self.list_versions())

    def _delete_versions(self, versions: list[Path]) -> None:
        try:
            for version in versions:
                version.unlink()
                _get_after_path(version).unlink(missing_ok=True)
            if versions:
                sync_directory(self._directory)
        except OSError as error:
            raise WaldoError(f"cannot delete from {self._directory}: {error.strerror}") from error


def get_undo_stack(config_path: Path) -> RevisionStack:
    """Return the stack of saves."""
    return RevisionStack(config_path.parent / ".history" / config_path.name)


def get_redo_stack(config_path: Path) -> RevisionStack:
    """Return the stack of the undos since the last save. Reverting one of them is a redo."""
    return RevisionStack(config_path.parent / ".history" / config_path.name / "redo")


def _get_after_path(version: Path) -> Path:
    return version.with_suffix(".after.toml")
