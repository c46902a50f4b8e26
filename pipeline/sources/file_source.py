"""Open an input path as a `FileSource`.

Each file type's library is imported on demand, because a live camera needs none of them.
"""

import logging
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from pipeline.errors import WaldoError
from pipeline.imaging.frame import Frame
from pipeline.recordings.store import is_recording
from pipeline.sources.base import FileSource
from pipeline.system.files import format_names, is_metadata_file

_logger = logging.getLogger(__name__)


def open_file_source(path: Path) -> FileSource:
    """Open a recording, a video, an image or a directory of images."""
    from pipeline.sources.images import is_image, list_images

    if path.is_dir():
        if image_paths := list_images(path):
            _log_skipped_files(path)
            return open_images(image_paths)
        raise WaldoError(
            f"{path} contains no images; pass a directory of images, or the files in it"
        )
    if not path.is_file():
        raise WaldoError(f"{path} is not a file" if path.exists() else f"{path} does not exist")
    if is_image(path):
        return open_images([path])
    if is_recording(path):
        return _open_recording(path)
    from pipeline.sources.video import open_video

    return open_video(path)


@lru_cache(maxsize=16)  # Playback opens the directory again for each loop.
def _log_skipped_files(directory: Path) -> None:
    from pipeline.sources.images import is_image

    paths = sorted(directory.iterdir())
    if names := [path.name for path in paths if not (is_image(path) or is_metadata_file(path))]:
        _logger.warning("skipped in %s, as not images: %s", directory, format_names(names))


def open_images(paths: list[Path]) -> FileSource:
    """Return a source with one frame for each image file."""
    from pipeline.sources.images import read_image

    def read_frames() -> Iterator[tuple[str, Frame]]:
        # Unlike a generator, a map object can continue after one image has raised an exception.
        return map(lambda path: (path.name, read_image(path)), paths)  # noqa: C417

    return FileSource(read_frames, len(paths), is_continuous=False)


def _open_recording(path: Path) -> FileSource:
    from pipeline.recordings.reader import Recording

    recording = Recording(path)
    last_record = recording.find_frame_record(recording.duration_s)
    frame_count = last_record.frame_number + 1 if last_record else 0

    def read_frames() -> Iterator[tuple[str, Frame]]:
        return ((path.name, record.frame) for record in recording.read_records() if record.frame)

    return FileSource(read_frames, frame_count, is_continuous=True)
