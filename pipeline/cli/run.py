"""`waldo run`."""

from pathlib import Path

import click

from pipeline.cli.application import open_application
from pipeline.cli.options import add_detector_options, add_seconds_option
from pipeline.config.overrides import ConfigOverrides
from pipeline.errors import WaldoError
from pipeline.live.validation import validate_config_files
from pipeline.settings.camera import CameraSettings


@click.command()
@click.option(
    "--source",
    metavar="SOURCE",
    help="A webcam's number, a device, an MJPEG URL, `demo`, or a video, directory or recording.",
)
@add_detector_options
@add_seconds_option
def command(overrides: ConfigOverrides, source: str | None, seconds: float | None) -> None:
    """Run the cameras through their pipelines, and publish the results to NetworkTables.

    Give it a config, or just a source: `waldo run --source 0` uses a laptop's webcam, as a
    camera named `front`.
    """
    if overrides.config_path is None and source is None:
        raise WaldoError("give --config FILE, or --source with a camera or a file")
    if source and CameraSettings.parse({"name": "camera", "source": source}).source_type == "file":
        source = str(Path(source).absolute())
    config = overrides.load_config(source)
    if overrides.config_path is None:
        # A bad file argument is fatal. With a config it is an alert, so that a robot's other
        # cameras and pipelines still run.
        validate_config_files(config)
    with open_application(config) as coprocessor:
        coprocessor.run(seconds)
