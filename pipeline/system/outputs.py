"""The output files of commands. An existing file is replaced only with `--overwrite`."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from pipeline.errors import WaldoError
from pipeline.system.files import replace_atomically


@contextmanager
def open_output(path: Path, overwrite: bool, input_paths: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a temporary path with the suffix of `path`, which becomes `path` when the block ends.

    Enter it before the work starts. `check_output` runs on entry, and again at the end, in case
    another process has created `path` meanwhile.
    """
    check_output(path, overwrite, input_paths)
    with replace_atomically(path) as temporary_path:
        yield temporary_path
        check_output(path, overwrite)


def back_up_file(path: Path) -> Path:
    """Copy `fuel.onnx` to the first unused `fuel.earlierN.onnx`, and return that path."""
    candidates = (path.with_suffix(f".earlier{number}{path.suffix}") for number in count(1))
    backup_path = next(candidate for candidate in candidates if not candidate.exists())
    with replace_atomically(backup_path) as temporary_path:
        shutil.copyfile(path, temporary_path)
    return backup_path


def check_output(path: Path, overwrite: bool, input_paths: Iterable[Path] = ()) -> None:
    """Raise unless a file can be written at `path` without losing data.

    `overwrite` permits replacing a file, but never a directory or one of `input_paths`.
    """
    try:
        if path.is_char_device() or path.is_fifo():
            return
        if not os.path.lexists(path):
            ancestor = next(filter(Path.exists, path.absolute().parents))
            if not (ancestor.is_dir() and os.access(ancestor, os.W_OK)):
                raise WaldoError(f"cannot write {path}: {ancestor} is not a writable directory")
            return
        if path.exists() and any(other.exists() and path.samefile(other) for other in input_paths):
            raise WaldoError(f"{path} is also an input; choose another name for the output")
        if path.is_dir():
            raise WaldoError(f"{path} is a directory; choose another name for the output")
    except OSError as error:
        raise WaldoError(f"cannot write {path}: {error.strerror}") from error
    if not overwrite:
        raise WaldoError(f"{path} already exists; choose another name, or add --overwrite")
