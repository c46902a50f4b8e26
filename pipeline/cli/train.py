"""`waldo train`."""

import math
from pathlib import Path

import click

from pipeline.cli.input_report import open_input_report
from pipeline.cli.options import PATH_TYPE, add_overwrite_option
from pipeline.cli.terminal import console, create_progress_bar
from pipeline.cli.training_progress import ProgressReporter, StopRequest, print_event
from pipeline.errors import WaldoError
from pipeline.models.network import InputMode
from pipeline.sources.inputs import InputReport
from pipeline.system.outputs import check_output
from pipeline.training.kernel.train import train_kernel
from pipeline.training.network.loop import TrainingState
from pipeline.training.network.train import TrainingOptions, train_network

_SUFFIXES = {"network": ".onnx", "kernel": ".json"}
_DEFAULT_MINUTES = {"network": 10.0, "kernel": 1.0}


@click.command()
@click.argument("data_path", metavar="DATA", type=PATH_TYPE)
# A click option takes a fixed number of values, so those after the first arrive as arguments.
@click.argument("extra_paths", metavar="", nargs=-1, type=PATH_TYPE)
@click.option(
    "--out",
    "output_path",
    type=PATH_TYPE,
    required=True,
    help="The model file: .onnx, or .json for a kernel.",
)
@click.option(
    "--kind",
    "model_type",
    type=click.Choice(list(_SUFFIXES), case_sensitive=False),
    default="network",
    help="A convolutional network (the default), or a single 3x3 kernel.",
)
@click.option(
    "--input",
    "input_mode",
    type=click.Choice(["color", "gray"], case_sensitive=False),
    help="The model's input. Defaults to that of the images.",
)
@click.option(
    "--minutes",
    type=click.FloatRange(0, 10_000, min_open=True),
    help="The time limit: 10 by default, or 1 for a kernel.",
)
@click.option(
    "--steps", type=click.IntRange(1), help="A fixed step count, which makes the run reproducible."
)
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="0 by default.")
@click.option("--from", "pretrained_path", type=PATH_TYPE, help="Fine-tune this network.")
@click.option(
    "--unlabelled",
    "--unlabeled",
    "unlabelled_paths",
    metavar="INPUT...",
    multiple=True,
    type=PATH_TYPE,
    help="Also learn from these recordings, videos and images, which need no labels.",
)
@click.option("--json", "as_json", is_flag=True, help="Print progress and result as JSON lines.")
@add_overwrite_option
def command(
    data_path: Path,
    extra_paths: tuple[Path, ...],
    output_path: Path,
    model_type: str,
    input_mode: InputMode | None,
    minutes: float | None,
    steps: int | None,
    seed: int,
    pretrained_path: Path | None,
    unlabelled_paths: tuple[Path, ...],
    as_json: bool,
    overwrite: bool,
) -> None:
    """Train a detector on DATA, a YOLO, COCO or Pascal VOC data set.

    A kernel also trains on a directory with blob/ and bar/, or positive/ and negative/.
    Ctrl-C stops a network's training early, and saves the best model so far.
    """
    if minutes is not None and (steps is not None or math.isnan(minutes)):
        raise WaldoError("give a number for --minutes or for --steps, not both")
    if output_path.suffix.lower() != _SUFFIXES[model_type]:
        raise WaldoError(
            f"--out {output_path} should end in .onnx for a network, or in .json with --kind kernel"
        )
    if extra_paths and not unlabelled_paths:
        raise WaldoError(f"give one DATA; if {extra_paths[0]} has no labels, use --unlabelled")
    if unlabelled_paths and model_type == "kernel":
        raise WaldoError("--kind kernel learns only from labels; omit --unlabelled")
    check_output(output_path, overwrite)
    if model_type == "network":
        check_output(output_path.with_suffix(".report.html"), overwrite)
    options = TrainingOptions(
        minutes or _DEFAULT_MINUTES[model_type],
        steps,
        seed,
        input_mode,
        pretrained_path,
        unlabelled_paths=unlabelled_paths + extra_paths,
    )
    with open_input_report() as report:
        with create_progress_bar() as progress_bar:
            arguments = data_path, output_path, options, ProgressReporter(progress_bar, as_json)
            if model_type == "kernel":
                lines, json_fields = _run_kernel_training(*arguments, report)
            else:
                lines, json_fields = _run_network_training(*arguments, report)
        if as_json:
            print_event("done", kind=model_type, model=str(output_path), lines=lines, **json_fields)
        else:
            console.print("\n".join(lines))


def _run_network_training(
    data_path: Path,
    output_path: Path,
    options: TrainingOptions,
    reporter: ProgressReporter,
    input_report: InputReport,
) -> tuple[list[str], dict[str, object]]:
    """Return the summary's lines, and the additional fields of the `done` event."""
    stop_request = StopRequest()

    def report_status(status: str) -> None:
        reporter.report_progress(0.0, status)

    def should_continue(state: TrainingState) -> bool:
        # Before the first step there is nothing to save, so Ctrl-C exits immediately.
        stop_request.install_handlers()
        reporter.report_progress(
            state.completed_fraction,
            state.format_status(),
            step=state.step_count,
            loss=state.loss,
            f1=state.latest_f1,
        )
        return not stop_request.is_set

    result = train_network(data_path, output_path, options, report_status, should_continue)
    input_report.errors += result.input_report.errors
    input_report.notices += result.input_report.notices
    return result.format_summary(), result.to_dict()


def _run_kernel_training(
    data_path: Path,
    output_path: Path,
    options: TrainingOptions,
    reporter: ProgressReporter,
    input_report: InputReport,
) -> tuple[list[str], dict[str, object]]:
    if options.pretrained_path:
        raise WaldoError("--kind kernel always trains from scratch; omit --from")
    result = train_kernel(
        data_path,
        output_path,
        minutes=options.minutes,
        steps=options.steps,
        seed=options.seed,
        use_color=options.input_mode != "gray",
        on_progress=reporter.report_progress,
        input_report=input_report,
    )
    return result.format_summary(), {}
