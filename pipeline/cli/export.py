"""`waldo export`."""

from pathlib import Path

import click

from pipeline.cli.input_report import open_input_report
from pipeline.cli.options import PATH_TYPE, add_overwrite_option, add_range_options
from pipeline.cli.terminal import console, show_fraction_progress
from pipeline.errors import WaldoError
from pipeline.recordings.reader import Recording
from pipeline.replay.export import check_export_path, export_recording
from pipeline.sources.inputs import expand_inputs


@click.command()
@click.argument("recordings", metavar="RECORDING...", type=PATH_TYPE, nargs=-1, required=True)
@click.option(
    "--to",
    "output_path",
    type=PATH_TYPE,
    required=True,
    help="A .wpilog, an .mp4, or a new directory.",
)
@add_range_options
@add_overwrite_option
def command(
    recordings: tuple[Path, ...], output_path: Path, start_s: float, end_s: float, overwrite: bool
) -> None:
    """Convert a recording to a log for AdvantageScope, a video, or a directory of frames.

    With several recordings, or a directory of them, each output's name ends in its recording's.
    """
    with open_input_report() as report:
        groups = expand_inputs(recordings, report, recordings_only=True)
        input_paths = [group.paths[0] for group in groups]
        output_paths = _make_output_paths(output_path, input_paths)
        for path in output_paths:
            check_export_path(path, overwrite, input_paths)
        exported_count = 0
        for input_path, path in zip(input_paths, output_paths, strict=True):
            with report.catch_errors(input_path):
                with show_fraction_progress("exporting") as on_progress:
                    summary = export_recording(
                        Recording(input_path), path, overwrite, start_s, end_s, on_progress
                    )
                console.print(summary)
                exported_count += 1
        if not exported_count:
            raise report.make_fatal_error()


def _make_output_paths(output_path: Path, input_paths: list[Path]) -> list[Path]:
    if not output_path.name:  # `.` has no stem to extend.
        output_path = output_path.absolute()
    output_paths = [output_path]
    if len(input_paths) > 1:
        stem = output_path.stem
        output_paths = [output_path.with_stem(f"{stem}-{path.stem}") for path in input_paths]
    if len({path.name.casefold() for path in output_paths}) < len(output_paths):
        raise WaldoError("two of the recordings have the same name; export them one at a time")
    return output_paths
