"""Size-limited file reads, and atomic writes that survive a power cut."""

import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pipeline.errors import WaldoError

_METADATA_FILE_NAMES = ("thumbs.db", "desktop.ini", "__macosx")
_MAX_LISTED_NAMES = 20


def read_bytes(path: Path, limit_bytes: int) -> bytes:
    """Return a file's contents. Its size is checked against `limit_bytes` before reading."""
    try:
        if path.exists() and not path.is_file():
            raise WaldoError(f"{path} is not a file")
        if path.stat().st_size > limit_bytes:
            raise WaldoError(f"{path} is larger than the limit of {limit_bytes / 1e6:.3g} MB")
        return path.read_bytes()
    except OSError as error:
        raise WaldoError(f"cannot read {path}: {error.strerror}") from error


def read_text(path: Path, limit_bytes: int) -> str:
    """Return the text of a UTF-8 file of at most `limit_bytes`."""
    return decode_text(read_bytes(path, limit_bytes), str(path))


def decode_text(data: bytes, source_name: str) -> str:
    """Decode UTF-8, without the byte order mark that Notepad writes."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        reason = f"{source_name} is not UTF-8 text; save it with the encoding UTF-8"
        raise WaldoError(reason) from error


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary sibling of `path`, which replaces it only if the `with` block completes.

    The temporary path keeps the suffix, for writers that select a format by it. The block may
    create a file or a directory there.
    """
    if path.is_char_device() or path.is_fifo():
        yield path  # Such as /dev/null, which must not be replaced.
        return
    target = path.resolve()
    temporary_path = target.with_name(f".partial-{secrets.token_hex(4)}{target.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield temporary_path
        if temporary_path.is_file():
            if target.is_file():
                shutil.copymode(target, temporary_path)
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
        temporary_path.replace(target)
        sync_directory(target.parent)
    except OSError as error:
        raise WaldoError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        if temporary_path.is_dir():
            shutil.rmtree(temporary_path)
        elif temporary_path.exists():
            temporary_path.unlink()


def write_atomically(path: Path, data: bytes) -> None:
    """Replace a file with `data`. A power cut leaves the old or the new contents."""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(data)


def sync_directory(directory: Path) -> None:
    """Make a new or renamed entry survive a power cut. Windows has no such call."""
    if os.name == "posix":
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def is_metadata_file(path: Path) -> bool:
    """Whether `path` is hidden, a file manager's index, or a recording's marker file."""
    name = path.name.lower()
    return name.startswith(".") or name in _METADATA_FILE_NAMES or name.endswith(".mcap.keep")


def format_names(names: Sequence[str]) -> str:
    """Join file names for a one-line message, with a count in place of the tail of a long list."""
    omitted_count = len(names) - _MAX_LISTED_NAMES
    tail = f" and {omitted_count} more" if omitted_count > 0 else ""
    return ", ".join(names[:_MAX_LISTED_NAMES]) + tail
