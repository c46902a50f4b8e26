"""The INPUT arguments of commands. Every file is either read, or named in an `InputReport`."""

import glob
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import TypeVar

from pipeline.errors import WaldoError
from pipeline.imaging.frame import Frame
from pipeline.recordings.reader import Recording
from pipeline.recordings.records import RecordedResult
from pipeline.recordings.store import is_recording
from pipeline.sources.file_source import open_file_source
from pipeline.sources.images import is_image, read_image, sort_naturally
from pipeline.system.files import format_names, is_metadata_file

ItemT = TypeVar("ItemT")

_MIN_SEEK_STEP = 30  # A seek in a recording takes about as long as reading this many frames.
_VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".ogv"),
    *(".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".mjpg", ".mjpeg", ".gif", ".y4m"),
    *(".h264", ".264", ".h265", ".265", ".hevc"),
}


@dataclass
class InputReport:
    """One message for each input file that was not used."""

    errors: list[str] = field(default_factory=list)
    """Files that could not be read. They set the exit status to 1."""
    notices: list[str] = field(default_factory=list)
    """Directory entries of other file types."""

    def add_error(self, message: str) -> None:
        """Add `message`, unless a previous pass over the same file has added it."""
        if message not in self.errors:
            self.errors.append(message)

    @contextmanager
    def catch_errors(self, path: Path | None = None) -> Iterator[None]:
        """Report the block's `WaldoError` instead of raising it, with `path` in the message."""
        try:
            yield
        except WaldoError as error:
            is_named = path is None or path.name in str(error)
            self.add_error(str(error) if is_named else f"{path}: {error}")

    def make_fatal_error(self) -> WaldoError:
        """Return the error to raise if no input could be used. A sole error is moved into it."""
        if len(self.errors) == 1:
            return WaldoError(self.errors.pop())
        return WaldoError("none of the inputs can be used")


@dataclass(frozen=True, slots=True)
class InputGroup:
    """One recording, one video, or a list of still images."""

    name: str
    paths: tuple[Path, ...]

    @property
    def is_recording(self) -> bool:
        return is_recording(self.paths[0])

    @property
    def is_continuous(self) -> bool:
        """False for still images, which have no timestamps and are not tracked."""
        return not is_image(self.paths[0])


@dataclass(frozen=True, slots=True)
class InputFrame:
    path: Path
    frame_number: int
    """The index in its video or recording, or of its file in a group of still images."""
    frame: Frame
    record: RecordedResult | None = None
    """The recorded result and settings, if `path` is a recording."""


def expand_inputs(
    arguments: Iterable[Path], report: InputReport, *, recordings_only: bool = False
) -> list[InputGroup]:
    """Expand directories, and wildcards, which Windows shells pass on unexpanded.

    A directory gives a group for each recording and video, and then one for all its images.
    Consecutive image arguments form one group. Subdirectories are reported and not searched.

    Raises:
        WaldoError: There are arguments, and they give no group.
    """
    groups: list[InputGroup] = []
    image_paths: list[Path] = []

    def close_image_group() -> None:
        if image_paths:
            name = f"{len(image_paths)} images" if image_paths[1:] else image_paths[0].name
            groups.append(InputGroup(name, tuple(image_paths)))
            image_paths.clear()

    for path in _expand_wildcards(arguments, report):
        if is_image(path) and not (path.is_dir() or recordings_only):
            image_paths.append(path)
            continue
        close_image_group()
        with report.catch_errors():
            if path.is_dir():
                groups += _expand_directory(path, report, recordings_only)
            else:
                groups.append(InputGroup(path.name, (path,)))
    close_image_group()
    if report.errors and not groups:
        raise report.make_fatal_error()
    return groups


def read_input_frames(
    groups: Iterable[InputGroup], report: InputReport, *, validate: bool = True, step: float = 1
) -> Iterator[InputFrame]:
    """Yield every readable frame. A video that is corrupt part of the way yields its first part.

    Args:
        validate: Test each JPEG, so that decoding it later cannot raise. A caller that decodes
            inside `report.catch_errors` can skip that cost.
        step: Yield only about one frame in this many, starting with each group's first.
    """
    for group in groups:
        for file_index, path in _sample_evenly(enumerate(group.paths), step):
            with report.catch_errors(path):
                for input_frame in _read_file(path, file_index, step):
                    if not validate or _validate_frame(input_frame, report):
                        yield input_frame


def count_input_frames(group: InputGroup) -> int:
    """Return a group's frame count: an estimate for some videos, and 1 if it is unknown."""
    if group.is_continuous:
        with suppress(WaldoError):  # Reading the frames reports the error.
            return open_file_source(group.paths[0]).frame_count or 1
    return len(group.paths)


def _sample_evenly(items: Iterable[ItemT], step: float) -> Iterator[ItemT]:
    return (item for index, item in enumerate(items) if index % step < 1)


def _read_file(path: Path, file_index: int, step: float) -> Iterator[InputFrame]:
    if is_image(path):
        yield InputFrame(path, file_index, read_image(path))
    elif is_recording(path):
        has_frames = False
        for record in _sample_records(Recording(path), step):
            if record.frame:
                has_frames = True
                yield InputFrame(path, record.frame_number, record.frame, record)
        if not has_frames:
            raise WaldoError(f"{path} has results but no frames")
    else:
        from pipeline.sources.video import read_video_frames

        open_file_source(path)  # Its errors name the cause.
        for frame_number, frame in read_video_frames(path, step):
            yield InputFrame(path, frame_number, frame)


def _sample_records(recording: Recording, step: float) -> Iterable[RecordedResult]:
    if step < _MIN_SEEK_STEP or not (last := recording.find_frame_record(recording.duration_s)):
        return _sample_evenly((each for each in recording.read_records() if each.frame), step)
    sample_count = math.ceil((last.frame_number + 1) / step)
    times_s = (last.time_s * index / sample_count for index in range(sample_count))
    records = filter(None, map(recording.find_frame_record, times_s))
    # Every time in a gap between recorded frames gives the frame before the gap.
    return (next(group) for _, group in groupby(records, attrgetter("frame_number")))


def _validate_frame(input_frame: InputFrame, report: InputReport) -> bool:
    with report.catch_errors(input_frame.path):
        if isinstance(input_frame.frame.data, bytes):
            input_frame.frame.decode(color=False, reduction=8)
        return True
    return False


def _expand_wildcards(arguments: Iterable[Path], report: InputReport) -> Iterator[Path]:
    for path in arguments:
        if os.path.exists(path):  # noqa: PTH110 (never raises)
            yield path
        elif matches := glob.glob(str(path)):  # noqa: PTH207
            yield from sort_naturally(map(Path, matches))
        else:
            report.add_error(f"{path} does not exist")


def _expand_directory(
    directory: Path, report: InputReport, recordings_only: bool
) -> list[InputGroup]:
    try:
        paths = sort_naturally(path for path in directory.iterdir() if not is_metadata_file(path))
    except OSError as error:
        raise WaldoError(f"cannot read {directory}: {error.strerror}") from error
    groups, image_paths, skipped_names = [], [], []
    for path in paths:
        if os.path.isdir(path):  # noqa: PTH112 (never raises)
            skipped_names.append(f"{path.name}/")
        elif is_recording(path) or (path.suffix.lower() in _VIDEO_SUFFIXES and not recordings_only):
            groups.append(InputGroup(path.name, (path,)))
        elif is_image(path) and not recordings_only:
            image_paths.append(path)
        else:
            skipped_names.append(path.name)
    if image_paths:
        name = directory.name or str(directory)
        groups.append(InputGroup(f"images in {name}" if groups else name, tuple(image_paths)))
    file_types = "recordings" if recordings_only else "images, videos or recordings"
    if not groups:
        contents = f", only {format_names(skipped_names)}" if skipped_names else ""
        raise WaldoError(f"{directory} contains no {file_types}{contents}")
    if skipped_names:
        report.notices.append(
            f"skipped in {directory}, as not {file_types}: {format_names(skipped_names)}"
        )
    return groups
