"""Export a recording as a WPILib data log, a video or a directory of JPEG files."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from pipeline.errors import WaldoError
from pipeline.imaging.frame import Frame, Pixels
from pipeline.imaging.jpeg import encode_jpeg
from pipeline.imaging.video_writer import VIDEO_SUFFIXES, open_video_writer, prepare_for_video
from pipeline.recordings.reader import Recording
from pipeline.recordings.records import RecordedResult
from pipeline.recordings.wpilog import write_wpilog
from pipeline.system.cores import count_usable_cores
from pipeline.system.files import replace_atomically
from pipeline.system.outputs import check_output, open_output


def check_export_path(output_path: Path, overwrite: bool, input_paths: list[Path]) -> None:
    """Raise unless `export_recording` can write `output_path`."""
    suffix = output_path.suffix.lower()
    if suffix in (".wpilog", *VIDEO_SUFFIXES):
        check_output(output_path, overwrite, input_paths)
    elif not output_path.is_dir():
        check_output(output_path, True, input_paths)
        if suffix[1:].isalpha():
            raise WaldoError(
                f"--to {output_path}: export makes a .wpilog, an .mp4, or a directory with no "
                "suffix"
            )
        if output_path.exists():
            raise WaldoError(f"--to {output_path} is not a directory; choose a new name")
    elif any(output_path.iterdir()):
        raise WaldoError(f"--to {output_path} is not an empty directory; choose a new name")


def export_recording(
    recording: Recording,
    output_path: Path,
    overwrite: bool,
    start_s: float,
    end_s: float,
    on_progress: Callable[[float], None],
) -> str:
    """Export in the format that `output_path`'s suffix selects, and return a one-line summary."""
    check_export_path(output_path, overwrite, [recording.path])
    if next(recording.read_records(start_s, end_s), None) is None:
        raise WaldoError(
            f"{recording.path} has no results between --start and --end; "
            f"it lasts {recording.duration_s:.1f} s"
        )

    def read_with_progress() -> Iterator[RecordedResult]:
        duration_s = max(min(end_s, recording.duration_s) - start_s, 1e-3)
        for record in recording.read_records(start_s, end_s):
            on_progress((record.time_s - start_s) / duration_s)
            yield record

    suffix = output_path.suffix.lower()
    if suffix == ".wpilog":
        return _export_wpilog(recording, read_with_progress(), output_path, overwrite)
    if suffix in VIDEO_SUFFIXES:
        return _export_video(read_with_progress(), output_path, overwrite)
    return _export_frames(read_with_progress(), output_path, recording.path.stem)


def _export_wpilog(
    recording: Recording, records: Iterator[RecordedResult], output_path: Path, overwrite: bool
) -> str:
    offsets_us = (record.robot_offset_us for record in recording.read_records())
    robot_offset_us = next((offset_us for offset_us in offsets_us if offset_us is not None), None)
    fallback_offset_us = 1 - recording.first_record.spec.start_us
    initial_offset_us = fallback_offset_us if robot_offset_us is None else robot_offset_us
    with open_output(output_path, overwrite) as temporary_path:
        write_wpilog(temporary_path, records, initial_offset_us)
    if robot_offset_us is None:
        return f"wrote {output_path}; no NT4 server gave the robot's clock, so its times start at 0"
    return f"wrote {output_path}, on the robot's clock"


def _export_video(records: Iterator[RecordedResult], output_path: Path, overwrite: bool) -> str:
    with (
        open_output(output_path, overwrite) as video_path,
        open_video_writer(video_path, count_usable_cores()) as writer,
    ):
        for record in records:
            if record.frame:
                frame = prepare_for_video(record.frame)
                writer.write_frame(partial(_decode_pixels, frame), record.time_s)
    return f"wrote {writer.frame_count} frames to {output_path}"


def _decode_pixels(frame: Frame) -> Pixels:
    return frame.decode(color=True).pixels


def _export_frames(records: Iterator[RecordedResult], output_directory: Path, stem: str) -> str:
    frame_count = 0
    with replace_atomically(output_directory) as temporary_directory:
        temporary_directory.mkdir()
        for record in records:
            if frame := record.frame:
                jpeg = frame.data
                if frame.quarter_turns or not isinstance(jpeg, bytes):
                    jpeg = encode_jpeg(_decode_pixels(frame), 95)
                (temporary_directory / f"{stem}_{record.frame_number:06}.jpg").write_bytes(jpeg)
                frame_count += 1
        if output_directory.is_dir():
            output_directory.rmdir()  # Windows cannot rename onto a directory, even an empty one.
    return f"wrote {frame_count} frames to {output_directory}"
