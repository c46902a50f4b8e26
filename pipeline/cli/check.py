"""`waldo check`."""

from pathlib import Path

import click

from pipeline.cli.options import PATH_TYPE
from pipeline.cli.terminal import console
from pipeline.config.loader import read_config
from pipeline.live.missing_settings import find_missing_lens, find_missing_pose_input
from pipeline.live.output_warnings import find_output_warnings
from pipeline.live.validation import validate_config_files


@click.command()
@click.option("--config", "path", type=PATH_TYPE, required=True, help="The config to check.")
def command(path: Path) -> None:
    """Validate a config, and the models, calibrations and files that it refers to.

    It opens no camera and no connection; `waldo doctor` does that.
    """
    config = read_config(path)
    validate_config_files(config)
    console.print(f"{path} is valid")
    for camera in config.cameras:
        initial_pipeline = config.get_pipeline(camera.pipeline)
        console.print(
            f"  camera {camera.name}: {camera.display_source}, "
            f"starting with {initial_pipeline.name}"
        )
        for pipeline in config.get_concurrent_pipelines(camera):
            console.print(f"    and always running {pipeline.name}")
        if missing := find_missing_lens(camera) or find_missing_pose_input(config, camera):
            console.print(f"  warning: {missing.message}")
        for message in find_output_warnings(config, camera):
            console.print(f"  warning: {message}")
    for pipeline in config.pipelines:
        console.print(f"  pipeline {pipeline.index}: {pipeline.name} ({pipeline.detector})")
