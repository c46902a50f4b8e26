"""Resumable downloads of a coprocessor's recordings and settings."""

import filecmp
import os
import re
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from http.client import HTTPResponse
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import BaseModel, Field, ValidationError

from pipeline.client.http import ConnectionLostError, CoprocessorClient
from pipeline.client.protocol import API_VERSION, IN_MATCH_STATUS, HttpStatusError
from pipeline.config.backup import MAX_BACKUP_BYTES, restore_backup
from pipeline.errors import WaldoError
from pipeline.recordings.store import PRACTICE_LABEL
from pipeline.system.files import read_bytes, sync_directory, write_atomically
from pipeline.system.outputs import back_up_file

T = TypeVar("T")

_CHUNK_BYTES = 65_536
_RETRY_INTERVAL_S = 1.0


class RemoteRecording(BaseModel):
    """A recording on the coprocessor. The pattern of `name` prevents path traversal."""

    name: Annotated[str, Field(pattern=re.compile(r"\A\d+_[\w-]{1,200}\.mcap\Z"))]
    label: str
    camera: str
    size_bytes: int
    active: bool

    def is_downloaded(self, directory: Path) -> bool:
        """Whether `directory` holds a complete copy."""
        path = directory / self.name
        return path.is_file() and path.stat().st_size >= self.size_bytes


class _RecordingList(BaseModel):
    version: int
    recordings: list[RemoteRecording]


def select_newest_match(recordings: list[RemoteRecording]) -> list[RemoteRecording]:
    """Return every camera's recordings of the last run, and of the last match that is not practice.

    Both are selected so that a test run in the pit does not hide the match played before it.
    """
    matches = [recording for recording in recordings if recording.label != PRACTICE_LABEL]
    selected = _select_last_run(matches) + _select_last_run(recordings)
    return [recording for recording in recordings if recording in selected]


def _select_last_run(recordings: list[RemoteRecording]) -> list[RemoteRecording]:
    run: list[RemoteRecording] = []
    for recording in reversed(recordings):
        is_repeated_camera = recording.camera in (other.camera for other in run)
        is_earlier_practice = is_repeated_camera and recording.label == PRACTICE_LABEL
        if recording.label != recordings[-1].label or is_earlier_practice:
            break
        run.append(recording)
    return run


class Downloader:
    """Retries after a dropped connection, and waits while the robot is in a match.

    Args:
        on_message: Receives messages for the user: the reason for a wait, or the name of a backup.
        timeout_s: How long to retry without receiving data. Time in a match does not count.
    """

    def __init__(
        self, client: CoprocessorClient, on_message: Callable[[str], None], timeout_s: float = 60
    ) -> None:
        self._client, self._on_message, self._timeout_s = client, on_message, timeout_s
        self._last_activity_s = 0.0

    def list_recordings(self) -> list[RemoteRecording]:
        """Return the coprocessor's recordings, oldest first."""
        response = self._client.request_json("recordings")
        with suppress(ValidationError):
            listing = _RecordingList.model_validate(response)
            if listing.version == API_VERSION:
                return listing.recordings
        raise WaldoError(
            f"{self._client.address} runs an incompatible release of Waldo; "
            "install the same release on both computers"
        )

    def download_settings(self, config_path: Path) -> None:
        """Write the running config to `config_path`, with its models and calibrations beside it.

        A config that was edited since the previous download is backed up first.
        """

        def download_backup() -> bytes:
            with self._client.open_response("backup", {}) as response:
                data = bytearray()
                while len(data) <= MAX_BACKUP_BYTES and (chunk := self._read_chunk(response)):
                    data += chunk
                return bytes(data)

        backup = self._call_with_retries(download_backup)
        pristine_path = config_path.with_name(f".{config_path.name}.pulled")
        if config_path.is_file() and not (
            pristine_path.is_file() and filecmp.cmp(config_path, pristine_path, shallow=False)
        ):
            self._on_message(f"Your edits to {config_path} are in {back_up_file(config_path)}.")
        restore_backup(backup, config_path)
        write_atomically(pristine_path, read_bytes(config_path, MAX_BACKUP_BYTES))

    def download_recording(
        self, recording: RemoteRecording, output_directory: Path, on_progress: Callable[[int], None]
    ) -> None:
        """Download a recording, resuming from a partial download or a shorter copy.

        `on_progress` receives the file offset reached, in bytes.
        """
        path = output_directory / recording.name
        partial_path = output_directory / f"{recording.name}.part"
        resume_download = partial(self._resume_download, recording, partial_path, on_progress)
        try:
            output_directory.mkdir(parents=True, exist_ok=True)
            if path.is_file() and not partial_path.exists():
                shutil.copyfile(path, partial_path)
            partial_path.touch()
            while not self._call_with_retries(resume_download):
                if path.is_file():
                    self._on_message(
                        f"A different {path.name} is backed up as {back_up_file(path)}."
                    )
                    path.unlink()
                partial_path.write_bytes(b"")
            partial_path.replace(path)
            sync_directory(output_directory)
        except OSError as error:
            raise WaldoError(f"cannot write {path}: {error.strerror}") from error

    def _resume_download(
        self, recording: RemoteRecording, partial_path: Path, on_progress: Callable[[int], None]
    ) -> bool:
        """Append the missing bytes. Return False if the last local chunk does not match."""
        with partial_path.open("rb+") as file:
            offset = max(0, min(partial_path.stat().st_size, recording.size_bytes) - _CHUNK_BYTES)
            file.seek(offset)
            headers = {"Range": f"bytes={offset}-"} if offset else {}
            query = {"name": recording.name}
            with self._client.open_response("recordings/file", query, headers=headers) as response:
                while chunk := self._read_chunk(response):
                    local_bytes = file.read(len(chunk))
                    if not chunk.startswith(local_bytes):
                        return False
                    file.write(chunk[len(local_bytes) :])
                    on_progress(file.tell())
            file.truncate()
            os.fsync(file.fileno())
        return True

    def _read_chunk(self, response: HTTPResponse) -> bytes:
        chunk = self._client.read_chunk(response, _CHUNK_BYTES)
        self._last_activity_s = time.monotonic()
        return chunk

    def _call_with_retries(self, operation: Callable[[], T]) -> T:
        self._last_activity_s = time.monotonic()
        previous_reason = reported_reason = ""
        while True:
            try:
                return operation()
            except ConnectionLostError as error:
                if time.monotonic() - self._last_activity_s > self._timeout_s:
                    raise WaldoError(f"{error}. Run the command again to resume.") from error
                reason = "The connection was lost; retrying."
            except HttpStatusError as error:
                if error.status != IN_MATCH_STATUS:
                    raise
                self._last_activity_s = time.monotonic()
                reason = "The robot is in a match; waiting."
            # Report a reason only when it repeats: a download that a match pauses times out first.
            if reason == previous_reason != reported_reason:
                self._on_message(reason)
                reported_reason = reason
            previous_reason = reason
            time.sleep(_RETRY_INTERVAL_S)
