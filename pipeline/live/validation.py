"""Raises the config errors that a running coprocessor would only report as alerts."""

from itertools import islice

from pipeline.config.root import Config
from pipeline.errors import WaldoError
from pipeline.live.pipeline_set import load_pipeline_set
from pipeline.sources.devices import check_distinct_devices
from pipeline.sources.factory import open_camera_file_source


def require_camera(config: Config) -> None:
    """Raise WaldoError if `config` has no camera."""
    if not config.cameras:
        raise WaldoError(
            f"{config.path or 'the config'} has no camera; add a [[camera]] with name and source"
        )


def validate_config_files(config: Config) -> None:
    """Raise WaldoError for the first unusable model, calibration, source file or exposure.

    Cameras are not opened, so a robot's config can be validated on a laptop.
    """
    require_camera(config)
    prefix = f"{config.path}: " if config.path else ""
    if message := check_distinct_devices(config.cameras):
        raise WaldoError(prefix + message)
    for camera in config.cameras:
        pipeline_set = load_pipeline_set(config, camera)
        if pipeline_set.error_messages:
            raise WaldoError(prefix + pipeline_set.error_messages[0])
        if conflict := pipeline_set.describe_control_conflict(pipeline_set.initial_index):
            raise WaldoError(prefix + conflict)
        if camera.source_type == "file":
            calibration = pipeline_set.pipelines[pipeline_set.initial_index].spec.calibration
            try:
                file_source = open_camera_file_source(camera, config.directory)
                if calibration:
                    for _, frame in islice(file_source.read_frames(), 1):
                        calibration.scale_to_frame(frame.sensor_width, frame.sensor_height)
            except WaldoError as error:
                raise WaldoError(f"{prefix}camera {camera.name}: {error}") from error
