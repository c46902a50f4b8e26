"""Bounded, case-insensitive searches of a data set's directories."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

from natsort import natsorted

from pipeline.errors import WaldoError
from pipeline.system.files import is_metadata_file

PROPOSALS_DIRECTORY = "proposals"
"""The subdirectory with unconfirmed labels. It is excluded from every split."""

SPLIT_ALIASES = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation"),
    "test": ("test", "testing"),
}
_MAX_DEPTH = 16
_MAX_ENTRY_COUNT = 1_000_000


def list_entries(directory: Path) -> list[Path]:
    """Return a directory's entries other than metadata files, or none if it does not exist."""
    try:
        return [path for path in sorted(directory.iterdir()) if not is_metadata_file(path)]
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise WaldoError(f"cannot read {directory}: {error.strerror}") from error


def find_entry(directory: Path, relative_path: str) -> Path | None:
    """Return the existing path whose components equal those of `relative_path`, ignoring case."""
    if os.path.exists(directory / relative_path):  # noqa: PTH110 (never raises)
        return directory / relative_path
    name, _, remainder = relative_path.partition("/")
    matches = (path for path in list_entries(directory) if path.name.lower() == name.lower())
    match = next(matches, None)
    return find_entry(match, remainder) if match and remainder else match


def walk_directories(root: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Yield each directory with its files, in natural order. Each link target is visited once."""
    pending, visited, entry_count = [(root, 0)], set(), 0
    while pending:
        directory, depth = pending.pop()
        if (resolved := directory.resolve()) in visited:
            continue
        visited.add(resolved)
        entries = list_entries(directory)
        entry_count += len(entries)
        if depth > _MAX_DEPTH or entry_count > _MAX_ENTRY_COUNT:
            raise WaldoError(
                f"{root} exceeds the limit of {_MAX_DEPTH} directory levels or "
                f"{_MAX_ENTRY_COUNT} files; move the data set to a directory of its own"
            )
        subdirectories = set(filter(os.path.isdir, entries))
        yield directory, [path for path in entries if path not in subdirectories]
        for path in natsorted(subdirectories, key=str, reverse=True):
            if path.name != PROPOSALS_DIRECTORY:
                pending.append((path, depth + 1))


def resolve_path(root: Path, path_text: str, base_path: str = "") -> Path | None:
    """Resolve a path that may have been written on another machine, or before `root` was moved."""
    entry = PureWindowsPath(path_text.strip())
    suffixes = [Path(*entry.parts[start:]) for start in range(1, len(entry.parts))]
    candidates = [root / PureWindowsPath(base_path).as_posix() / entry.as_posix()]
    candidates += [root / entry.as_posix(), *(root / suffix for suffix in suffixes[-8:])]
    if len(entry.parts) == 3 and entry.parts[::2] == ("..", "images"):
        # Roboflow's `../train/images` means a directory inside `root`, not a sibling of it.
        candidates = [root / suffixes[0]] if (root / "train").is_dir() else candidates
    return next((path for path in candidates if os.path.exists(path)), None)  # noqa: PTH110


def infer_split(name: str) -> str | None:
    """Return the split that a word of `name` denotes, as in `instances_val2017`."""
    words = re.findall("[a-z]+", name.lower())
    return next((split for split, aliases in SPLIT_ALIASES.items() if {*aliases} & {*words}), None)
