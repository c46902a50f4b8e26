"""Replay one input to the requested outputs."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from pipeline.config.overrides import ConfigOverrides
from pipeline.errors import WaldoError
from pipeline.recordings.reader import Recording
from pipeline.recordings.store import is_recording
from pipeline.replay.file_replayer import FileReplayer
from pipeline.replay.jsonl import encode_json_row
from pipeline.replay.replayer import Replayer
from pipeline.replay.result import FrameResults, ReplayResult
from pipeline.replay.summary import ReplaySummary
from pipeline.settings.networktables import NetworkTablesSettings
from pipeline.sources.file_source import open_file_source
from pipeline.sources.inputs import InputGroup, InputReport
from pipeline.system.cores import count_usable_cores
from pipeline.system.files import format_names


@dataclass(frozen=True, slots=True)
class ReplayReport:
    """A job's summary lines, and whether a recording failed to reproduce."""

    lines: list[str] = field(default_factory=list)
    failed: bool = False
    errors: list[str] = field(default_factory=list)
    """One message for each file that could not be processed, or only in part."""

    @property
    def has_results(self) -> bool:
        return bool(self.lines)


@dataclass(frozen=True, slots=True)
class ReplayJob:
    """The replay of one recording, one video, or a list of image files."""

    paths: tuple[Path, ...]
    overrides: ConfigOverrides
    start_s: float = 0.0
    end_s: float = math.inf
    video_path: Path | None = None
    publish_to: NetworkTablesSettings | None = None
    name: str = ""
    """The heading of the summary. It defaults to the first file's name."""
    thread_count: int = field(default_factory=count_usable_cores)
    """The number of frames that are processed in parallel. It does not affect the results."""

    @property
    def group(self) -> InputGroup:
        return InputGroup(self.name or self.paths[0].name, self.paths)

    def run(
        self, jsonl_file: BinaryIO | None, on_progress: Callable[[float], None]
    ) -> ReplayReport:
        """Write a row for each result to `jsonl_file`, and report progress from 0 to 1."""
        name, input_report = self.group.name, InputReport()
        recording = Recording(self.paths[0]) if is_recording(self.paths[0]) else None
        if recording:
            results = self._replay_recording(recording, on_progress)
        else:
            results = self._replay_files(input_report, on_progress)
        summary = ReplaySummary(name, recording, self.start_s, self.overrides.has_overrides)
        with ExitStack() as stack:
            outputs = [summary.add_results, *self._open_outputs(stack, jsonl_file)]
            replayed = None
            for replayed in results:
                for output in outputs:
                    output(replayed)
            if replayed is None and input_report.errors:
                raise WaldoError(format_names(input_report.errors))
            if replayed is None:
                end = f"to {self.end_s:g} s" if self.end_s < math.inf else "on"
                duration = f"; it lasts {recording.duration_s:.1f} s" if recording else ""
                raise WaldoError(f"{name} has no frames from {self.start_s:g} s {end}{duration}")
        return ReplayReport(summary.format_lines(), summary.has_failed, input_report.errors)

    def _replay_recording(
        self, recording: Recording, on_progress: Callable[[float], None]
    ) -> Iterator[FrameResults]:
        duration_s = max(min(self.end_s, recording.duration_s) - self.start_s, 1e-3)
        pipeline_names: set[str] = set()
        replayer = Replayer(recording, self.overrides)
        for results in replayer.replay_range(self.start_s, self.end_s, self.thread_count):
            on_progress((results[0].time_s - self.start_s) / duration_s)
            pipeline_names.update(
                each.record.spec.pipeline.name.casefold() for each in results if each.record
            )
            yield results
        requested_name = None if self.overrides.config_path else self.overrides.pipeline
        if pipeline_names and requested_name and requested_name.casefold() not in pipeline_names:
            raise WaldoError(
                f"{recording.path} ran no pipeline {requested_name!r}, "
                f"only {', '.join(sorted(pipeline_names))}"
            )

    def _replay_files(
        self, report: InputReport, on_progress: Callable[[float], None]
    ) -> Iterator[FrameResults]:
        replayer = FileReplayer(self.group, self.overrides, report)
        is_video = self.group.is_continuous
        frame_count = open_file_source(self.paths[0]).frame_count if is_video else len(self.paths)
        for results in replayer.replay_range(self.start_s, self.end_s, self.thread_count):
            on_progress((results[0].frame_number + 1) / (frame_count or math.inf))
            yield results

    def _open_outputs(
        self, stack: ExitStack, jsonl_file: BinaryIO | None
    ) -> Iterator[Callable[[FrameResults], object]]:
        """Yield a callback for each output. PyAV and ntcore are imported only on demand."""
        if jsonl_file is not None:
            yield lambda results: jsonl_file.writelines(
                _encode_row(replayed) for replayed in results if replayed.frame
            )
        if self.video_path is not None:
            from pipeline.replay.video import open_annotated_video

            yield stack.enter_context(open_annotated_video(self.video_path, self.thread_count))
        if self.publish_to is not None:
            from pipeline.replay.publisher import ReplayPublisher

            publisher = ReplayPublisher(self.publish_to, frames_only=self.overrides.has_overrides)
            yield stack.enter_context(closing(publisher)).publish_results


def _encode_row(replayed: ReplayResult) -> bytes:
    extra_fields: dict[str, object] = {}
    if replayed.has_timestamp:
        extra_fields["time_s"] = round(replayed.time_s, 6)
    if replayed.record is not None:
        extra_fields["sequence"] = replayed.record.sequence
    if replayed.record is not None or replayed.spec.camera.concurrent_pipelines:
        extra_fields["pipeline"] = replayed.spec.pipeline.name
    return encode_json_row(
        replayed.frame_number, replayed.source_name, replayed.result, **extra_fields
    )
