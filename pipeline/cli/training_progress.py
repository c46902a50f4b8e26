"""Progress output and signal handling for `waldo train`."""

import json
import signal
import time

import click
from rich.progress import Progress

from pipeline.cli.terminal import console

JSON_VERSION = 1
_JSON_INTERVAL_S, _LOG_INTERVAL_S = 0.5, 15.0


def print_event(event: str, **fields: object) -> None:
    """Print one line of `--json` output."""
    click.echo(json.dumps({"version": JSON_VERSION, "event": event, **fields}))


class ProgressReporter:
    """Reports progress as a bar on a terminal, as periodic lines in a log, or as JSON lines."""

    def __init__(self, progress_bar: Progress, as_json: bool) -> None:
        self._progress_bar, self._as_json = progress_bar, as_json
        self._task_id = progress_bar.add_task("", total=1)
        self._next_output_s = 0.0

    def report_progress(self, fraction: float, status: str, **metrics: float | None) -> None:
        self._progress_bar.update(self._task_id, completed=fraction, description=status)
        # A status from before the first step may stay current for long, so it is never throttled.
        is_preparing = self._as_json and fraction == 0
        if time.monotonic() < self._next_output_s and not is_preparing:
            return
        interval_s = _JSON_INTERVAL_S if self._as_json else _LOG_INTERVAL_S
        self._next_output_s = time.monotonic() + interval_s
        if self._as_json:
            print_event("progress", fraction=fraction, status=status, **metrics)
        elif not console.is_terminal:
            console.print(f"{fraction:4.0%} {status}")


class StopRequest:
    """Converts the first Ctrl-C or termination signal to a flag. A second Ctrl-C exits."""

    def __init__(self) -> None:
        self.is_set = False
        self._is_installed = False

    def install_handlers(self) -> None:
        """Idempotent."""
        if self._is_installed:
            return
        self._is_installed = True
        for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
            number = getattr(signal, name, None)
            # nohup ignores SIGHUP, so that training survives a closed terminal.
            if number and (name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN):
                signal.signal(number, self._handle_signal)

    def _handle_signal(self, *_: object) -> None:
        self.is_set = True
        signal.signal(signal.SIGINT, signal.default_int_handler)
