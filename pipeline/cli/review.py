"""`waldo review`."""

from contextlib import closing
from pathlib import Path

import click

from pipeline.cli.local_server import add_port_option, serve_locally
from pipeline.cli.options import PATH_TYPE
from pipeline.web.label.routes import LabelRoutes
from pipeline.web.review.mount_routes import make_mount_route
from pipeline.web.review.recording_index import RecordingIndex
from pipeline.web.review.routes import ReviewRoutes


@click.command()
@click.argument("recordings_path", metavar="DIR", type=PATH_TYPE)
@click.option(
    "--config",
    "config_path",
    type=PATH_TYPE,
    default="waldo.toml",
    help="The default config for saving settings.",
)
@click.option(
    "--labels",
    "dataset_path",
    metavar="DATA",
    type=PATH_TYPE,
    help="The data set for frames sent to labelling: DIR/dataset by default.",
)
@add_port_option
def command(recordings_path: Path, config_path: Path, dataset_path: Path | None, port: int) -> None:
    """Scrub through the recordings in DIR in a browser, and try other settings on them."""
    index = RecordingIndex(recordings_path)
    with (
        closing(LabelRoutes(dataset_path or index.directory / "dataset")) as label_routes,
        closing(ReviewRoutes(index, config_path, label_routes)) as review_routes,
    ):
        routes = [*review_routes.get_routes(), make_mount_route(index), *label_routes.get_routes()]
        serve_locally(routes, "/", port)
