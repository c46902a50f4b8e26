"""Run a camera's pipelines on every frame of a video, or on still images."""

from collections.abc import Iterator

from pipeline.config.overrides import ConfigOverrides
from pipeline.errors import WaldoError
from pipeline.messages.result import TrackerState
from pipeline.processor.frame_processor import Processor
from pipeline.replay.frame_run import FrameRun
from pipeline.replay.result import FrameResults, ReplayResult
from pipeline.sources.inputs import InputFrame, InputGroup, InputReport, read_input_frames
from pipeline.system.parallel import map_in_order

_STILL_IMAGE_FPS = 5
"""The playback rate of still images, which have no timestamps."""


class FileReplayer:
    """Runs the pipeline that `overrides` selects and, without `--pipeline`, the concurrent ones."""

    def __init__(self, group: InputGroup, overrides: ConfigOverrides, report: InputReport) -> None:
        self._group, self._report = group, report
        spec = overrides.load_spec()
        specs = [spec, *overrides.load_concurrent_specs(spec)]
        self._processors = [Processor(each) for each in specs]

    def replay_range(
        self, start_s: float, end_s: float, thread_count: int = 1
    ) -> Iterator[FrameResults]:
        """Yield the results of each frame from `start_s` to `end_s`."""
        is_continuous = self._group.is_continuous
        tracker_states = [TrackerState() for _ in self._processors]
        frames = self._read_range(start_s, end_s)
        for input_frame, time_s, runs in map_in_order(self._detect_targets, frames, thread_count):
            try:
                outcomes = list(map(FrameRun.build_result, runs, tracker_states))
            except WaldoError as error:
                self._report.add_error(f"{input_frame.path}: {error}")
                if is_continuous:
                    return  # Every frame of a video has the same size, and would fail the same way.
                continue
            if is_continuous:
                tracker_states = [tracker_state for _, tracker_state in outcomes]
            yield [
                ReplayResult(
                    input_frame.path.name,
                    input_frame.frame_number,
                    time_s,
                    run.frame,
                    result,
                    run.processor.spec,
                    has_timestamp=is_continuous,
                    is_selected=run is runs[0],
                    is_concurrent=run.processor.spec.is_concurrent,
                )
                for run, (result, _) in zip(runs, outcomes, strict=True)
            ]

    def _read_range(self, start_s: float, end_s: float) -> Iterator[tuple[InputFrame, float]]:
        start_us = None
        for input_frame in read_input_frames([self._group], self._report, validate=False):
            time_us = input_frame.frame.capture_time_us
            start_us = time_us if start_us is None else start_us
            if self._group.is_continuous:
                time_s = (time_us - start_us) / 1e6
            else:
                time_s = input_frame.frame_number / _STILL_IMAGE_FPS
            if time_s > end_s:
                return
            if time_s >= start_s:
                yield input_frame, time_s

    def _detect_targets(
        self, item: tuple[InputFrame, float]
    ) -> tuple[InputFrame, float, list[FrameRun]]:
        input_frame, time_s = item
        frame = input_frame.frame.with_shared_decode(len(self._processors) > 1)
        return input_frame, time_s, [FrameRun(processor, frame) for processor in self._processors]
