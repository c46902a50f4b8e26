"""`waldo replay`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import click

from pipeline.cli.input_report import open_input_report
from pipeline.cli.options import (
    PATH_TYPE,
    add_detector_options,
    add_overwrite_option,
    add_range_options,
)
from pipeline.cli.terminal import console, show_fraction_progress
from pipeline.config.overrides import ConfigOverrides
from pipeline.errors import WaldoError
from pipeline.recordings.store import is_recording
from pipeline.replay.job import ReplayJob, ReplayReport
from pipeline.replay.pool import run_jobs_in_parallel
from pipeline.settings.networktables import NetworkTablesSettings
from pipeline.sources.images import is_image
from pipeline.sources.inputs import expand_inputs
from pipeline.system.files import format_names
from pipeline.system.outputs import check_output, open_output


@click.command()
@click.argument("inputs", metavar="INPUT...", type=PATH_TYPE, nargs=-1, required=True)
@add_detector_options
@click.option(
    "--jsonl",
    "jsonl_path",
    type=PATH_TYPE,
    help="Write a JSON line for each frame; - is standard output.",
)
@click.option("--video", "video_path", type=PATH_TYPE, help="Write an .mp4 with the targets drawn.")
@add_range_options
@click.option("--publish", is_flag=True, help="Play in real time to a NetworkTables server.")
@click.option("--server", metavar="HOST[:PORT]", help="For --publish.  [default: 127.0.0.1]")
@add_overwrite_option
def command(
    inputs: tuple[Path, ...],
    overrides: ConfigOverrides,
    jsonl_path: Path | None,
    video_path: Path | None,
    start_s: float,
    end_s: float,
    publish: bool,
    server: str | None,
    overwrite: bool,
) -> None:
    """Find targets in recordings, videos, images, or directories of them.

    Without detector options, a recording is checked against its recorded targets. With other
    settings or another model, the summary lists when targets were gained, lost and moved.
    """
    if server and not publish:
        raise WaldoError("--server requires --publish")
    if jsonl_path and video_path and jsonl_path.resolve() == video_path.resolve():
        raise WaldoError(f"--jsonl and --video name the same file, {video_path}")
    with open_input_report() as input_report:
        groups = expand_inputs(inputs, input_report)
        if len(groups) > 1 and (video_path or publish):
            names = format_names([group.name for group in groups])
            raise WaldoError(f"--video and --publish take one input (got {len(groups)}: {names})")
        input_paths = [path for group in groups for path in group.paths]
        for output_path in filter(None, (jsonl_path, video_path)):
            _check_output_path(output_path, overwrite, input_paths + overrides.list_input_files())
        publish_to = _resolve_server_settings(server, overrides) if publish else None
        jobs = [
            ReplayJob(group.paths, overrides, start_s, end_s, video_path, publish_to, group.name)
            for group in groups
        ]
        failed = has_results = False
        with _open_jsonl_output(jsonl_path, overwrite) as jsonl_file:
            for report in _run_jobs(jobs, jsonl_file):
                if report.has_results:
                    console.print("\n".join(report.lines))
                input_report.errors += report.errors
                failed, has_results = failed or report.failed, has_results or report.has_results
            if not has_results:
                raise input_report.make_fatal_error()
    sys.exit(int(failed))


def _check_output_path(output_path: Path, overwrite: bool, input_paths: list[Path]) -> None:
    if str(output_path) != "-":
        check_output(output_path, overwrite, input_paths)
    if is_recording(output_path) or is_image(output_path):
        raise WaldoError(f"{output_path} names a recording or an image; choose another output")


def _resolve_server_settings(
    server: str | None, overrides: ConfigOverrides
) -> NetworkTablesSettings:
    """Ignore the config's `team`, so that a replay cannot reach a real robot by accident."""
    configured = overrides.load_config().networktables
    settings = NetworkTablesSettings.from_address(server or configured.server or "127.0.0.1")
    return settings.model_copy(
        update={"port": settings.port or configured.port, "protocol": configured.protocol}
    )


@contextmanager
def _open_jsonl_output(path: Path | None, overwrite: bool) -> Iterator[BinaryIO | None]:
    if path is None:
        yield None
    elif str(path) == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    else:
        with open_output(path, overwrite) as temporary_path, temporary_path.open("wb") as file:
            yield file


def _run_jobs(jobs: list[ReplayJob], jsonl_file: BinaryIO | None) -> Iterator[ReplayReport]:
    with show_fraction_progress("replaying") as on_progress:
        if len(jobs) == 1:
            yield jobs[0].run(jsonl_file, on_progress)
            return
        for completed_count, report in enumerate(run_jobs_in_parallel(jobs, jsonl_file), 1):
            on_progress(completed_count / len(jobs))
            yield report
