"""Run the recorded pipelines, or changed ones, on every frame of a recording."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from pipeline.config.overrides import ConfigOverrides
from pipeline.detectors import parse_pipeline
from pipeline.errors import BadFrameError, WaldoError
from pipeline.messages.pipeline_spec import PipelineSpec, make_assets
from pipeline.messages.result import DetectionResult, TrackerState
from pipeline.processor.frame_processor import Processor
from pipeline.recordings.reader import Recording
from pipeline.recordings.records import RecordedResult, RecordedSpec
from pipeline.replay.frame_run import FrameRun
from pipeline.replay.result import FrameResults, ReplayResult
from pipeline.system.parallel import map_in_order
from pipeline.targets import make_empty_targets

_Plan = list[tuple[RecordedResult, Processor | None]]
"""One frame's results, each with the processor that recomputes it, if it can be recomputed."""


class Replayer:
    """Processes a recording's frames with the recorded settings, modified by `overrides`.

    Pipeline options modify the selected pipeline, or the one that `overrides.pipeline` names.
    Without that name, the config and the camera's options also apply to concurrent pipelines.
    """

    def __init__(self, recording: Recording, overrides: ConfigOverrides) -> None:
        self._recording, self._overrides = recording, overrides
        self._select_overrides = lru_cache(maxsize=64)(self._derive_overrides)
        self._get_processor = lru_cache(maxsize=32)(self._create_processor)
        self._get_added_processors = lru_cache(maxsize=32)(self._create_added_processors)
        self._get_publishing_spec = lru_cache(maxsize=32)(_make_publishing_spec)

    def get_processor(self, record: RecordedResult) -> Processor:
        """Return the cached processor that recomputes a recorded result."""
        return self._get_processor(record.spec, record.is_selected)

    def replay_range(
        self, start_s: float, end_s: float, thread_count: int = 1
    ) -> Iterator[FrameResults]:
        """Yield the results of every record. One with no frame keeps its recorded results."""
        tracker_states: dict[str | None, TrackerState] = {}
        plans = map(self._plan_frame, self._recording.read_records(start_s, end_s))
        for runs in map_in_order(_detect_targets, plans, thread_count):
            yield [self._finish_result(record, run, tracker_states) for record, run in runs]

    def _plan_frame(self, first_record: RecordedResult) -> _Plan:
        plan: _Plan = []
        for record in first_record.results:
            is_recomputed = record.frame and (record.detected or self._is_overridden(record))
            plan.append((record, self.get_processor(record) if is_recomputed else None))
        if first_record.is_selected and plan[0][1] and not first_record.driver_mode:
            plan += (
                (_make_empty_record(first_record, processor), processor)
                for processor in self._get_added_processors(first_record.spec)
            )
        return plan

    def _finish_result(
        self,
        record: RecordedResult,
        run: FrameRun | None,
        tracker_states: dict[str | None, TrackerState],
    ) -> ReplayResult:
        """Track and rank a run's targets. `tracker_states` is by concurrent pipeline name."""
        name, frame, result = self._recording.path.name, record.frame, record.result
        spec = run.processor.spec if run else self._get_publishing_spec(record.spec)
        if run:
            key, frame = None if record.is_selected else spec.pipeline.name, run.frame
            # The recorded state includes the effect of the frames that were not recorded.
            tracker_state = record.tracker_state
            if key in tracker_states and (tracker_state is None or self._is_overridden(record)):
                tracker_state = tracker_states[key]
            try:
                result, tracker_states[key] = run.build_result(tracker_state or TrackerState())
            except BadFrameError:
                frame = None  # A corrupt JPEG is recorded if nothing decoded it at the time.
            except WaldoError as error:
                raise WaldoError(f"{name}: {error}") from error
        return ReplayResult(
            name,
            record.frame_number,
            record.time_s,
            frame,
            result,
            spec,
            record,
            is_selected=record.is_selected,
            is_concurrent=spec.is_concurrent or not record.is_selected,
        )

    def _is_overridden(self, record: RecordedResult) -> bool:
        overrides = self._select_overrides(record.spec, record.is_selected)
        return overrides.has_overrides and not record.driver_mode

    def _derive_overrides(self, recorded_spec: RecordedSpec, is_selected: bool) -> ConfigOverrides:
        overrides, name = self._overrides, recorded_spec.pipeline.name
        if overrides.pipeline is None:
            return overrides if is_selected else overrides.derive_concurrent_overrides(name)
        is_named = overrides.pipeline.casefold() == name.casefold()
        if overrides.config_path is None:
            return replace(overrides, pipeline=None) if is_named else ConfigOverrides()
        # A config's pipeline replaces its concurrent namesake, or else the selected pipeline.
        if not recorded_spec.camera.is_concurrent_pipeline(overrides.pipeline):
            is_named = is_selected
        return overrides if is_named else ConfigOverrides()

    def _create_processor(self, recorded_spec: RecordedSpec, is_selected: bool) -> Processor:
        overrides = self._select_overrides(recorded_spec, is_selected)
        try:
            # A model that is replaced is not read, so it may be corrupt.
            model_is_replaced = overrides.model is not None or overrides.config_path is not None
            sha256 = None if model_is_replaced else recorded_spec.model_sha256
            model = self._recording.read_model(sha256) if sha256 else None
            spec = PipelineSpec(
                recorded_spec.camera,
                parse_pipeline(recorded_spec.pipeline.model_dump()),
                recorded_spec.calibration,
                make_assets(model),
                recorded_spec.field_settings,
                recorded_spec.layout,
                recorded_spec.shares_color_decode,
            )
            return Processor(overrides.load_spec(spec) if overrides.has_overrides else spec)
        except WaldoError as error:
            context = f"{self._recording.path.name}, pipeline {recorded_spec.pipeline.name}"
            raise WaldoError(f"{context}: {error}") from error

    def _create_added_processors(self, recorded_spec: RecordedSpec) -> list[Processor]:
        """Load the config's concurrent pipelines that did not run when the recording was made."""
        selected_spec = self._get_processor(recorded_spec, True).spec
        return [
            Processor(spec)
            for spec in self._overrides.load_concurrent_specs(selected_spec)
            if not recorded_spec.camera.is_concurrent_pipeline(spec.pipeline.name)
        ]


def _detect_targets(plan: _Plan) -> list[tuple[RecordedResult, FrameRun | None]]:
    frame = plan[0][0].frame
    frame = frame and frame.with_shared_decode(len(plan) > 1)
    return [
        (record, FrameRun(processor, frame, record.robot_state) if processor and frame else None)
        for record, processor in plan
    ]


def _make_empty_record(record: RecordedResult, processor: Processor) -> RecordedResult:
    """Return the record of a pipeline that did not run on `record`'s frame."""
    size = record.result.width, record.result.height
    result = DetectionResult(make_empty_targets(), processor.classes, *size)
    return replace(
        record, result=result, tracker_state=None, is_selected=False, marks=(), other_results=()
    )


def _make_publishing_spec(recorded_spec: RecordedSpec) -> PipelineSpec:
    """Return a spec that suffices to publish a recorded result, without loading its detector."""
    camera, pipeline = recorded_spec.camera, recorded_spec.pipeline.parse_common_settings()
    field, layout = recorded_spec.field_settings, recorded_spec.layout
    return PipelineSpec(camera, pipeline, recorded_spec.calibration, {}, field, layout)
