"""Options that several commands share."""

import functools
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from pipeline.config.overrides import ConfigOverrides
from pipeline.detectors import DETECTORS

PATH_TYPE = click.Path(path_type=Path)

_DETECTOR_OPTIONS = (
    click.option(
        "--config", "config_path", type=PATH_TYPE, help="Read the settings from this config."
    ),
    click.option("--camera", metavar="NAME", help="The config's camera to use."),
    click.option("--pipeline", metavar="NAME", help="The config's pipeline to use."),
    click.option("--detector", metavar="NAME", help=f"One of {', '.join(DETECTORS)}."),
    click.option("--model", type=PATH_TYPE, help="A model file from `waldo train`."),
    click.option(
        "--set",
        "assignments",
        metavar="KEY=VALUE",
        multiple=True,
        help="Override a setting, such as input.reduce=2 or camera.fov_deg=70. Repeatable.",
    ),
)

add_overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Replace an output file that already exists."
)

add_seconds_option = click.option(
    "--seconds", type=click.FloatRange(min=0, min_open=True), help="Stop after this many seconds."
)


def add_detector_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add the detector options, which the command receives as `overrides: ConfigOverrides`."""

    @functools.wraps(function)
    def call_with_overrides(**arguments: Any) -> None:
        overrides = ConfigOverrides(
            **{field.name: arguments.pop(field.name) for field in fields(ConfigOverrides)}
        )
        function(overrides=overrides, **arguments)

    decorated: Callable[..., None] = call_with_overrides
    for option in reversed(_DETECTOR_OPTIONS):
        decorated = option(decorated)
    return decorated


def _parse_time_s(value: object) -> float:
    """Parse SECONDS or MINUTES:SECONDS."""
    minutes, _, seconds = str(value).rpartition(":")
    with suppress(ValueError):
        if (time_s := 60 * float(minutes or 0) + float(seconds)) >= 0:
            return time_s
    raise click.BadParameter(f"{value!r} is not a time, such as 75.5 or 1:15")


def add_range_options(function: Callable[..., None]) -> Callable[..., None]:
    """Add --start and --end, which the command receives as `start_s` and `end_s`."""
    add_start_option = click.option(
        "--start",
        "start_s",
        type=_parse_time_s,
        default=0.0,
        metavar="SECONDS",
        help="Start at this time.",
    )
    add_end_option = click.option(
        "--end",
        "end_s",
        type=_parse_time_s,
        default=math.inf,
        metavar="SECONDS",
        help="Stop at this time.",
    )
    return add_start_option(add_end_option(function))
