"""`waldo eval`."""

import json
from pathlib import Path

import click
from rich import box
from rich.console import Console
from rich.table import Column, Table

from pipeline.cli.input_report import open_input_report
from pipeline.cli.options import PATH_TYPE, add_detector_options, add_overwrite_option
from pipeline.cli.terminal import console, create_progress_bar
from pipeline.config.overrides import ConfigOverrides
from pipeline.errors import WaldoError
from pipeline.processor.frame_processor import Processor
from pipeline.system.outputs import check_output, open_output
from pipeline.training.data.dataset import Dataset, Example, filter_readable_examples, read_dataset
from pipeline.training.evaluation.error_sheet import render_error_sheet
from pipeline.training.evaluation.evaluator import EvaluationSummary, Metrics, evaluate_detector

# For each key of `Metrics`, the column's heading and format string.
_TABLE_COLUMNS = {
    "boxes": ("labels", "{}"),
    "targets": ("targets", "{}"),
    "right": ("correct", "{}"),
    "precision": ("precision", "{:.3f}"),
    "recall": ("recall", "{:.3f}"),
    "f1": ("F1", "{:.3f}"),
    "centre_error_px": ("centre error", "{:.1f} px"),
}


@click.command()
@click.argument("dataset_path", metavar="DATA", type=PATH_TYPE)
@add_detector_options
@click.option(
    "--part",
    "split",
    type=click.Choice(["val", "valid", "train", "test"], case_sensitive=False),
    help="The split to score. By default val, or train if there is no other.",
)
@click.option(
    "--only",
    "selected_classes",
    metavar="CLASS",
    multiple=True,
    help="Score only this class. Repeatable.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with a row for each frame.")
@click.option(
    "--sheet", "sheet_path", type=PATH_TYPE, help="Write the worst errors to this .jpg or .png."
)
@add_overwrite_option
def command(
    dataset_path: Path,
    overrides: ConfigOverrides,
    split: str | None,
    selected_classes: tuple[str, ...],
    as_json: bool,
    sheet_path: Path | None,
    overwrite: bool,
) -> None:
    """Score a detector against the labels of DATA, a YOLO, COCO or Pascal VOC data set."""
    if sheet_path and sheet_path.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise WaldoError(f"--sheet {sheet_path} should end in .jpg or .png")
    dataset = read_dataset(dataset_path)
    split, examples = _select_split(dataset, "val" if split == "valid" else split)
    if sheet_path:
        all_examples = dataset.train + dataset.val + dataset.test
        check_output(sheet_path, overwrite, [example.image_path for example in all_examples])
    processor = Processor(overrides.load_spec())
    # The report is printed, and sets the exit status, when the command returns.
    input_report = click.get_current_context().with_resource(open_input_report())
    examples = filter_readable_examples(examples, input_report)
    processor.warm_up()
    with create_progress_bar() as progress_bar:
        evaluation = evaluate_detector(
            processor.detect_without_geometry,
            processor.detector.classes,
            progress_bar.track(examples, description=f"Scoring {split}"),
            dataset.classes,
            selected_classes,
        )
    summary = evaluation.to_dict()
    if as_json:
        click.echo(json.dumps({"part": split, **summary}))
    else:
        _print_table(summary, split)
    if sheet_path:
        with open_output(sheet_path, overwrite) as temporary_path:
            render_error_sheet(evaluation).save(temporary_path, quality=90)
        console.print(f"The worst errors are in {sheet_path}")
    elif not as_json and evaluation.total_counts.f1 < 1:
        console.print("To see the worst errors, add --sheet errors.jpg")


def _select_split(dataset: Dataset, split: str | None) -> tuple[str, list[Example]]:
    splits = {"val": dataset.val, "test": dataset.test, "train": dataset.train}
    available = [name for name, examples in splits.items() if examples]
    if split is None:
        split = available[0]
        if split == "train":
            console.print("There is no validation split. A model trained on these will score high.")
    if split not in available:
        raise WaldoError(f"{dataset.root} has no {split} images; choose --part {available[0]}")
    return split, splits[split]


def _print_table(summary: EvaluationSummary, split: str) -> None:
    columns = (
        Column(heading, justify="right", no_wrap=True) for heading, _ in _TABLE_COLUMNS.values()
    )
    table = Table(Column("class", overflow="fold"), *columns, box=box.SIMPLE_HEAD, show_edge=False)
    for class_name, metrics in summary["classes"].items():
        table.add_row(class_name, *_format_metrics(metrics))
    if len(summary["classes"]) != 1:
        table.add_row("all", *_format_metrics(summary))
    output = Console(markup=False, emoji=False, highlight=False, width=max(console.width, 100))
    output.print(table)
    output.print(f"{summary['images']} {split} images, {summary['time_ms']:.2f} ms each")


def _format_metrics(metrics: Metrics) -> list[str]:
    return [
        "-" if (value := metrics.get(key)) is None else format_string.format(value)
        for key, (_, format_string) in _TABLE_COLUMNS.items()
    ]
