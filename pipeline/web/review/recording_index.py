"""An index of the recordings in a local directory."""

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from natsort import natsorted

from pipeline.errors import WaldoError
from pipeline.recordings.reader import Recording
from pipeline.recordings.store import is_recording

_MAX_SEARCH_DEPTH = 3


class RecordingIndex:
    """A recording's name is its path relative to `directory`. Only indexed names can be opened."""

    def __init__(self, path: Path) -> None:
        """`path` is a directory or a single recording."""
        if not path.exists():
            raise WaldoError(f"{path} does not exist; `waldo pull HOST` downloads recordings")
        self._single_path = None if path.is_dir() else path
        self.directory = path.parent if self._single_path else path
        self._paths: dict[str, Path] = {}
        self._open_cached = lru_cache(maxsize=8)(lambda path, size_bytes: Recording(path))
        if not self.scan_names():
            raise WaldoError(
                f"{path} contains no .mcap recordings; `waldo pull HOST` downloads them"
            )

    def scan_names(self) -> list[str]:
        """Rebuild the index, and return the names, newest first."""
        paths = (path for path in self._list_paths() if is_recording(path) and path.is_file())
        self._paths = {path.relative_to(self.directory).as_posix(): path for path in paths}
        return natsorted(self._paths, reverse=True)

    def get_size_bytes(self, name: str) -> int:
        if name not in self._paths or not self._paths[name].is_file():
            raise WaldoError(f"{self.directory} has no recording named {name!r:.200}")
        return self._paths[name].stat().st_size

    def open_recording(self, name: str) -> Recording:
        """Return a recording, which is cached until its size changes."""
        size_bytes = self.get_size_bytes(name)
        recording: Recording = self._open_cached(self._paths[name], size_bytes)
        return recording

    def _list_paths(self) -> Iterable[Path]:
        if self._single_path:
            return [self._single_path]
        patterns = ("*/" * depth + "*" for depth in range(_MAX_SEARCH_DEPTH))
        return (path for pattern in patterns for path in self.directory.glob(pattern))
