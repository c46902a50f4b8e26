"""`waldo label`."""

import sys
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from pipeline.cli.input_report import print_input_report
from pipeline.cli.local_server import add_port_option, is_interactive, serve_locally
from pipeline.cli.options import PATH_TYPE, add_detector_options
from pipeline.cli.terminal import console, show_fraction_progress
from pipeline.config.overrides import ConfigOverrides
from pipeline.errors import WaldoError
from pipeline.sources.inputs import (
    InputReport,
    count_input_frames,
    expand_inputs,
    read_input_frames,
)
from pipeline.training.data.annotation_store import AnnotationState, AnnotationStore
from pipeline.training.data.input_proposer import InputProposer
from pipeline.training.data.label_proposals import (
    MIN_CANDIDATE_COUNT,
    LabelProposer,
    import_frames,
    refresh_proposals,
)
from pipeline.training.network.pending_order import sort_pending_frames


@click.command()
@click.argument("input_paths", metavar="[INPUT]...", nargs=-1, type=PATH_TYPE)
@click.option(
    "--out",
    "dataset_path",
    metavar="DATA",
    type=PATH_TYPE,
    required=True,
    help="The data set to create or extend.",
)
@add_detector_options
@click.option(
    "--class",
    "classes",
    metavar="NAME",
    multiple=True,
    help="A class, added if it is new. Repeatable. A detector without classes proposes the first.",
)
@click.option(
    "--count",
    "max_count",
    type=click.IntRange(1, 2000),
    default=50,
    help="The maximum number of frames to add: 50 by default.",
)
@click.option("--again", "refresh", is_flag=True, help="Propose new labels for unedited frames.")
@click.option("--accept", is_flag=True, help="Confirm all proposals unchanged.")
@click.option(
    "--page/--no-page",
    "open_page",
    default=None,
    help="Open the labelling page. By default it opens in a terminal, except with --accept.",
)
@add_port_option
def command(
    input_paths: tuple[Path, ...],
    dataset_path: Path,
    overrides: ConfigOverrides,
    classes: tuple[str, ...],
    max_count: int,
    refresh: bool,
    accept: bool,
    open_page: bool | None,
    port: int,
) -> None:
    """Add varied frames from recordings, videos or images to a data set, with proposed labels.

    Then correct them in a browser, and train from there. With no INPUT, it only opens that page.
    """
    if refresh and not overrides.has_overrides:
        raise WaldoError("--again needs a detector to propose with, such as --model fuel.onnx")
    classes = tuple(name.strip() for argument in classes for name in argument.split(","))
    report = InputReport()
    try:
        store = _update_dataset(
            dataset_path, input_paths, overrides, classes, max_count, refresh, report
        )
    finally:
        print_input_report(report)
    if accept:
        console.print(f"Accepted {store.accept_pending_frames()} frames.")
    states = list(store.get_states().values())
    confirmed_count = states.count(AnnotationState.CONFIRMED)
    pending_count = sum(state.is_pending for state in states)
    console.print(
        f"{dataset_path} has {confirmed_count} confirmed and {pending_count} pending frames."
    )
    if open_page or (open_page is None and is_interactive() and not accept):
        _serve_label_page(dataset_path, port)
    elif pending_count:
        console.print("Training uses only confirmed frames. Confirm them with --page or --accept.")
    sys.exit(int(bool(report.errors)))


def _update_dataset(
    dataset_path: Path,
    input_paths: tuple[Path, ...],
    overrides: ConfigOverrides,
    classes: tuple[str, ...],
    max_count: int,
    refresh: bool,
    report: InputReport,
) -> AnnotationStore:
    """Open or create the data set, refresh its proposals, and add frames from `input_paths`."""
    proposer = InputProposer(expand_inputs(input_paths, report), overrides, report)
    read_frames = partial(read_input_frames, proposer.usable_groups, report)
    if input_paths and next(read_frames(), None) is None:
        raise report.make_fatal_error()
    if input_paths:
        store = AnnotationStore.open_or_create(dataset_path, classes or proposer.classes)
    else:
        store = AnnotationStore(dataset_path)
    required_classes = classes or (proposer.classes if proposer.has_distinct_pipelines else ())
    if added_classes := store.add_classes(required_classes):
        console.print(f"Added to the classes of {dataset_path}: {', '.join(added_classes)}")
    default_class = next(iter(classes), None)
    if refresh:
        default_proposer = LabelProposer(proposer.default_processor, store.classes, default_class)
        with show_fraction_progress("proposing") as on_progress:
            refreshed_count = refresh_proposals(store, default_proposer, on_progress, report)
            console.print(f"Proposed new labels for {refreshed_count} frames.")
    if input_paths:
        propose = partial(
            proposer.propose_boxes, classes=store.classes, default_class=default_class
        )
        frame_count = sum(map(count_input_frames, proposer.usable_groups))
        step = max(frame_count / max(MIN_CANDIDATE_COUNT, 4 * max_count), 1)
        read_sample = partial(read_frames, validate=False, step=step)
        with show_fraction_progress("selecting frames") as on_progress:
            result = import_frames(store, read_sample, propose, max_count, report, on_progress)
        result = replace(result, input_frame_count=frame_count) if step > 1 else result
        console.print(result.format_summary())
    with show_fraction_progress("sorting frames") as on_progress:
        if sort_pending_frames(store, proposer.default_processor.spec, on_progress):
            console.print("The frames on which the model is least certain come first.")
    return store


def _serve_label_page(dataset_path: Path, port: int) -> None:
    from pipeline.web.label.routes import LabelRoutes
    from pipeline.web.server import make_page_route

    with closing(LabelRoutes(dataset_path)) as label_routes:
        serve_locally([make_page_route("/", "label"), *label_routes.get_routes()], "/label", port)
