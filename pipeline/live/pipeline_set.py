"""Loads and warms up a camera's pipelines, outside the camera thread."""

from dataclasses import dataclass, replace
from itertools import product

from pipeline.config.loader import load_pipeline_spec
from pipeline.config.root import Config
from pipeline.errors import WaldoError
from pipeline.localization.layout_files import load_layout
from pipeline.messages.pipeline_spec import PipelineSpec
from pipeline.processor.frame_processor import Processor
from pipeline.settings.camera import CameraSettings
from pipeline.settings.pipeline import PipelineSettings
from pipeline.sources import synthetic
from pipeline.system.cores import count_usable_cores


@dataclass(frozen=True, slots=True)
class DisabledPipeline:
    """A pipeline that failed to load, such as one with a missing model. Its results are empty."""

    spec: PipelineSpec
    reason: str

    @property
    def classes(self) -> tuple[str, ...]:
        """The pipeline's name, as for a detector without classes."""
        return (self.spec.pipeline.name,)


@dataclass(frozen=True, slots=True)
class PipelineSet:
    """A camera's pipelines, by the index with which robot code selects them."""

    camera: CameraSettings
    pipelines: dict[int, Processor | DisabledPipeline]
    initial_index: int
    concurrent_indexes: tuple[int, ...] = ()
    layout_error: str | None = None
    """Why the field layout could not be loaded. The pipelines run without it."""

    @property
    def error_messages(self) -> list[str]:
        """The distinct reasons of the disabled pipelines, and the layout's error."""
        reasons = (
            pipeline.reason
            for pipeline in self.pipelines.values()
            if isinstance(pipeline, DisabledPipeline)
        )
        return list(filter(None, dict.fromkeys((*reasons, self.layout_error))))

    def describe_control_conflict(self, selected_index: int) -> str | None:
        """Describe a concurrent pipeline's exposure or gain that the selected pipeline prevents."""
        selected = self.pipelines[selected_index].spec.pipeline
        for index, key in product(self.concurrent_indexes, ("exposure", "gain")):
            concurrent = self.pipelines[index].spec.pipeline
            requested, override = getattr(concurrent, key), getattr(selected, key)
            applied = getattr(self.camera, key) if override is None else override
            if requested not in (None, applied):
                return (
                    f"camera {self.camera.name}: concurrent pipeline {concurrent.name} sets {key} "
                    f"to {requested}, but the selected pipeline {selected.name} decides it "
                    f"({'unset' if applied is None else applied}); "
                    f"set {key} on the camera or on {selected.name}, and remove the other value"
                )
        return None


def load_pipeline_set(
    config: Config, camera: CameraSettings, previous: PipelineSet | None = None
) -> PipelineSet:
    """Load every pipeline's files and compiled code, reusing unchanged ones from `previous`."""
    initial_pipeline = config.get_pipeline(camera.pipeline)
    previous_pipelines = previous.pipelines if previous else {}
    pipelines: dict[int, Processor | DisabledPipeline]
    layout = layout_error = None
    try:
        layout = load_layout(config.field, config.directory)
    except WaldoError as error:
        layout_error = f"no pose is solved, because of field.layout: {error}"
    try:
        camera_spec = _load_camera_spec(config, camera, initial_pipeline, previous)
        field = config.field if layout else config.field.model_copy(update={"layout": None})
        shares_color = config.can_share_color_decode(camera) and _has_more_pipelines_than_cores(
            config
        )
        camera_spec = replace(
            camera_spec, field_settings=field, layout=layout, shares_color_decode=shares_color
        )
    except WaldoError as error:
        reason = f"camera {camera.name} cannot detect targets: {error}"
        pipelines = {
            pipeline.index: DisabledPipeline(PipelineSpec(camera, pipeline), reason)
            for pipeline in config.pipelines
        }
    else:
        pipelines = {
            pipeline.index: _load_processor(
                config, camera_spec, pipeline, previous_pipelines.get(pipeline.index)
            )
            for pipeline in config.pipelines
        }
    concurrent_indexes = tuple(each.index for each in config.get_concurrent_pipelines(camera))
    return PipelineSet(camera, pipelines, initial_pipeline.index, concurrent_indexes, layout_error)


def _has_more_pipelines_than_cores(config: Config) -> bool:
    """One shared decode takes less CPU time, but on a core each, separate ones finish sooner."""
    pipeline_count = sum(len(config.list_initial_pipelines(camera)) for camera in config.cameras)
    return pipeline_count > count_usable_cores()


def _load_camera_spec(
    config: Config, camera: CameraSettings, pipeline: PipelineSettings, previous: PipelineSet | None
) -> PipelineSpec:
    """Return a spec without a model, to share a calibration whose file can be megabytes."""
    placeholder = PipelineSettings(name=pipeline.name, detector=pipeline.detector)
    cached = previous.pipelines[previous.initial_index].spec if previous else None
    if camera.source_type == "demo" and not camera.has_lens_model:
        camera = camera.model_copy(update={"fov_deg": synthetic.FOV_DEG})
    spec = load_pipeline_spec(camera, placeholder, config.directory, cached=cached)
    if spec.calibration and camera.width and camera.height:
        spec.calibration.scale_to_frame(camera.width, camera.height)  # Validates the aspect ratio.
    return spec


def _load_processor(
    config: Config,
    camera_spec: PipelineSpec,
    pipeline: PipelineSettings,
    previous: Processor | DisabledPipeline | None,
) -> Processor | DisabledPipeline:
    try:
        spec = load_pipeline_spec(camera_spec.camera, pipeline, config.directory, camera_spec)
        if isinstance(previous, Processor) and previous.spec == spec:
            return previous
        processor = Processor(spec)
        processor.warm_up()
    except WaldoError as error:
        spec = replace(camera_spec, pipeline=pipeline)
        return DisabledPipeline(spec, f"pipeline {pipeline.name} is disabled: {error}")
    return processor
