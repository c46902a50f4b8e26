"""Print the input files that a command did not use, and set its exit status."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from pipeline.errors import format_error_line
from pipeline.sources.inputs import InputReport


@contextmanager
def open_input_report() -> Iterator[InputReport]:
    """Yield a report and print it when the block ends. If it has errors, exit with status 1."""
    report = InputReport()
    try:
        yield report
    finally:
        print_input_report(report)
    if report.errors:
        sys.exit(1)


def print_input_report(report: InputReport) -> None:
    for message in (*report.notices, *report.errors):
        click.echo(format_error_line(message), err=True)
