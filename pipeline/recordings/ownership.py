"""The index of the recordings that this machine created in a directory."""

import hashlib
import os
import socket
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from pipeline.system.files import sync_directory

_MACHINE_ID_PATH = Path("/etc/machine-id")


class OwnershipIndex:
    """One empty marker file for each name, so that a power cut cannot corrupt the index.

    The markers' directory is named after the machine and the path. A recording that is renamed,
    downloaded, or copied with its whole directory therefore has no marker.
    """

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    @cached_property
    def _marker_directory(self) -> Path:
        machine_id = socket.gethostname().encode()
        with suppress(OSError):
            machine_id = _MACHINE_ID_PATH.read_bytes() or machine_id
        digest = hashlib.sha256(machine_id + os.fsencode(self._directory.resolve())).hexdigest()
        return self._directory / f".owned-{digest[:12]}"

    def list_names(self) -> set[str]:
        with suppress(FileNotFoundError, NotADirectoryError):
            return {path.name.removesuffix(".owned") for path in self._marker_directory.iterdir()}
        return set()

    def add_name(self, name: str) -> None:
        self._marker_directory.mkdir(parents=True, exist_ok=True)
        (self._marker_directory / f"{name}.owned").touch()
        sync_directory(self._marker_directory)

    def remove_name(self, name: str) -> None:
        (self._marker_directory / f"{name}.owned").unlink(missing_ok=True)
        with suppress(OSError):  # It fails unless that was the last marker.
            self._marker_directory.rmdir()
