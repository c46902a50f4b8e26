"""Print messages, logs and progress bars to standard error."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

_MIN_PROGRESS_STEP = 0.002

# Markup is disabled, so that file names and class names are printed verbatim.
console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def create_progress_bar() -> Progress:
    """Return a progress bar that is drawn only on a terminal, and erased when it finishes."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )


@contextmanager
def show_fraction_progress(description: str) -> Iterator[Callable[[float], None]]:
    """Yield a callback for progress from 0 to 1, throttled so that every frame can call it."""
    with create_progress_bar() as progress_bar:
        task_id, displayed_fraction = progress_bar.add_task(description, total=1), 0.0

        def update_progress(fraction: float) -> None:
            nonlocal displayed_fraction
            if fraction - displayed_fraction >= _MIN_PROGRESS_STEP:
                displayed_fraction = fraction
                progress_bar.update(task_id, completed=fraction)

        yield update_progress


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        console.print(self.format(record))


def configure_logging() -> None:
    """Print Waldo's log through `console`, above any live display."""
    handler = _ConsoleHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S"))
    logging.basicConfig(handlers=[handler], level=logging.ERROR)
    logging.getLogger("pipeline").setLevel(logging.INFO)
