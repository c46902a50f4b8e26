"""`waldo calibrate`."""

import json
from pathlib import Path

import click
from rich.table import Table

from pipeline.calibration.board import Board, BoardKind, parse_squares
from pipeline.calibration.board_image import BOARD_SUFFIXES, encode_board_page
from pipeline.calibration.lens import calibrate_lens
from pipeline.calibration.lens_inputs import collect_board_views
from pipeline.calibration.mount import MountFit, fit_mount
from pipeline.calibration.mount_inputs import collect_mount_observations, select_tag_pipeline
from pipeline.cli.input_report import open_input_report
from pipeline.cli.options import PATH_TYPE, add_overwrite_option
from pipeline.cli.terminal import console, show_fraction_progress
from pipeline.config.loader import load_pipeline_spec, read_config
from pipeline.config.root import Config
from pipeline.errors import WaldoError
from pipeline.recordings.reader import Recording
from pipeline.settings.camera import CameraSettings
from pipeline.sources.inputs import InputGroup, InputReport, expand_inputs
from pipeline.system.outputs import open_output

_add_inputs_argument = click.argument(
    "inputs", metavar="INPUT...", type=PATH_TYPE, nargs=-1, required=True
)
_add_board_option = click.option(
    "--board",
    "board_kind",
    type=click.Choice(["charuco", "chessboard"], case_sensitive=False),
    default="charuco",
    help="The board's type. ChArUco by default.",
)
_add_squares_option = click.option(
    "--squares", default="8x8", metavar="8x8", help="The squares across and down, not the corners."
)


@click.group()
def command() -> None:
    """Calibrate a camera's lens, and then its mount."""


@command.command("board")
@click.option("--out", "output_path", type=PATH_TYPE, required=True, help="A .pdf or a .png.")
@_add_board_option
@_add_squares_option
@add_overwrite_option
def write_board(output_path: Path, board_kind: BoardKind, squares: str, overwrite: bool) -> None:
    """Write a board that prints at its true size, on Letter or A4 paper."""
    if (suffix := output_path.suffix.lower()) not in BOARD_SUFFIXES:
        raise WaldoError(f"--out must end in {' or '.join(BOARD_SUFFIXES)} (got {output_path})")
    board = Board(board_kind, *parse_squares(squares))
    with open_output(output_path, overwrite) as path:
        page, square_mm = encode_board_page(board, suffix)
        path.write_bytes(page)
    console.print(f"Wrote {output_path}: a {board}, each {square_mm} mm when printed at 100%.")


@command.command("lens")
@_add_inputs_argument
@click.option("--out", "output_path", type=PATH_TYPE, required=True, help="The .json to write.")
@_add_board_option
@_add_squares_option
@add_overwrite_option
def write_lens_calibration(
    inputs: tuple[Path, ...],
    output_path: Path,
    board_kind: BoardKind,
    squares: str,
    overwrite: bool,
) -> None:
    """Fit a lens to recordings, videos or images of a board."""
    board = Board(board_kind, *parse_squares(squares))
    with open_input_report() as report:
        groups = expand_inputs(inputs, report)
        input_paths = [path for group in groups for path in group.paths]
        with open_output(output_path, overwrite, input_paths) as path:
            with show_fraction_progress("finding the board") as on_progress:
                views, size = collect_board_views(groups, board, report, on_progress)
            calibration = calibrate_lens(views, size)
            path.write_bytes(calibration.to_json())
        console.print("\n".join(calibration.summarize()))
        console.print(f"Wrote {output_path}. Name it as `calibration` in the config's [[camera]].")


@command.command("mount")
@_add_inputs_argument
@click.option(
    "--config",
    "config_path",
    type=PATH_TYPE,
    required=True,
    help="The config with the camera's calibration and the field's layout. It is not changed.",
)
@click.option("--camera", "camera_name", metavar="NAME", help="The config's camera to fit.")
@click.option("--json", "as_json", is_flag=True, help="Print the keys of [camera.mount] as JSON.")
def print_mount(
    inputs: tuple[Path, ...], config_path: Path, camera_name: str | None, as_json: bool
) -> None:
    """Fit a mount to frames that show field tags, taken with the robot level on the floor.

    Any frames give the height, pitch and roll. A recording with odometry, in which the robot
    drives and turns, also gives x, y and yaw.
    """
    config = read_config(config_path)
    with open_input_report() as report:
        camera, groups = _select_camera(config, camera_name, expand_inputs(inputs, report), report)
        running = config.list_initial_pipelines(camera)
        pipeline = select_tag_pipeline((*running, *config.pipelines))
        spec = load_pipeline_spec(camera, pipeline, config.directory, field=config.field)
        with show_fraction_progress("finding tags") as on_progress:
            sequences = collect_mount_observations(groups, spec, report, on_progress)
        fit = fit_mount(sequences, camera.mount)
        _print_mount_table(fit)
        if not fit.get_fitted_settings():
            raise WaldoError("these frames determine no value of the mount")
        values = {value.key: value.old for value in fit.values if value.old is not None}
        values |= fit.get_fitted_settings()
        lines = ["[camera.mount]", *(f"{key} = {value}" for key, value in values.items())]
        click.echo(json.dumps(values) if as_json else "\n".join(lines))


def _select_camera(
    config: Config, camera_name: str | None, groups: list[InputGroup], report: InputReport
) -> tuple[CameraSettings, list[InputGroup]]:
    """Return the camera to fit, and the groups without the recordings of other cameras."""
    recorded_names = {}
    for group in filter(lambda group: group.is_recording, groups):
        with report.catch_errors(group.paths[0]):
            if record := next(Recording(group.paths[0]).read_records(), None):
                recorded_names[group] = record.spec.camera.name
    configured_names = [camera.name for camera in config.cameras]
    if camera_name is None:
        candidates = set(recorded_names.values()).intersection(configured_names) or configured_names
        if len(candidates) != 1:
            choices = ", ".join(configured_names) or "it has none"
            raise WaldoError(f"choose one of the config's cameras with --camera: {choices}")
        (camera_name,) = candidates
    camera, selected = config.get_camera(camera_name), []
    # A recording of a camera that has since been renamed is used, unless the inputs are mixed.
    other_names = {*configured_names}
    if len(set(recorded_names.values())) > 1:
        other_names.update(recorded_names.values())
    for group in groups:
        if recorded_names.get(group) in other_names - {camera.name}:
            report.notices.append(f"skipped {group.name}: it is of camera {recorded_names[group]}")
        else:
            selected.append(group)
    return camera, selected


def _print_mount_table(fit: MountFit) -> None:
    table = Table("setting", "old", "new", "standard deviation", box=None)
    for value in fit.values:
        old = "unset" if value.old is None else f"{value.old:g}"
        new = ["not determined"] if value.new is None else [f"{value.new:g}", f"{value.std:.2g}"]
        table.add_row(value.key, old, *new)
    console.print(table)
    console.print(f"From {fit.frame_count} frames at {fit.view_count} positions. {fit.advice}")
