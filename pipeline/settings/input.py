"""`[pipeline.input]`: preprocessing of the detector's input."""

import re
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, Field

from pipeline.settings.base import Settings, suggest_choice


def _check_region(region: tuple[float, ...]) -> tuple[float, ...]:
    match region:
        case (left, top, right, bottom) if 0 <= left < right <= 1 and 0 <= top < bottom <= 1:
            return region
    raise ValueError(
        "should be [left, top, right, bottom] in fractions of the frame from 0 to 1, "
        f"such as [0, 0.5, 1, 1] for the lower half (got {list(region[:8])})"
    )


Region = Annotated[tuple[float, ...], AfterValidator(_check_region)]


class ReferenceColor(NamedTuple):
    """An RGB colour, and the range of hues on each side of it that count as the same."""

    red: int
    green: int
    blue: int
    tolerance_deg: int = 0


# The tolerances cover lighting and white balance. Green is wide because its name spans lime to
# the near cyan into which a green LED saturates a sensor.
_NAMED_COLORS = {
    "red": ReferenceColor(255, 16, 16, 8),
    "orange": ReferenceColor(255, 90, 0, 8),
    "yellow": ReferenceColor(255, 216, 0, 8),
    "green": ReferenceColor(0, 255, 48, 38),
    "teal": ReferenceColor(0, 224, 200, 12),
    "blue": ReferenceColor(0, 96, 255, 16),
    "purple": ReferenceColor(80, 0, 255, 12),
    "pink": ReferenceColor(255, 0, 144, 12),
}
_MIN_CHROMA = 16


def parse_color(color: str) -> ReferenceColor:
    """Return the reference of a colour name, or of a hex code such as `#ff8000`."""
    return _NAMED_COLORS.get(color) or ReferenceColor(*bytes.fromhex(color[1:]))


def _normalize_channel(value: str) -> str:
    channel = value.strip().lower().replace("grey", "gray")
    if channel == "gray" or channel in _NAMED_COLORS:
        return channel
    if not re.fullmatch("#?[0-9a-f]{6}", channel):
        hint = suggest_choice(channel, ["gray", *_NAMED_COLORS])
        raise ValueError(f'{value[:40]!r} is not a colour name or a code like "#ff8000"; {hint}')
    channel = "#" + channel[-6:]
    rgb = parse_color(channel)[:3]
    if max(rgb) - min(rgb) < _MIN_CHROMA:
        raise ValueError(f'{channel} has no hue to look for; use "gray" for white or black targets')
    return channel


Channel = Annotated[str, AfterValidator(_normalize_channel)]


class InputSettings(Settings):
    """Preprocessing of the detector's input."""

    crop: Region = (0, 0, 1, 1)
    """The region to search: left, top, right and bottom, in fractions of the upright frame."""
    reduce: Literal["auto"] | Annotated[int, Field(ge=1, le=64)] = "auto"
    """The downsampling factor. 1 finds the smallest targets, and is the slowest."""
    channel: Channel = "gray"
    """Brightness ("gray"), or similarity to a colour: red, orange, yellow, green, teal, blue,
    purple, pink, or a hex code like "#ff8000". Detectors that use all RGB channels ignore it."""
    prefilter: Literal["none", "blur", "sharpen"] = "none"
    """A 3x3 filter to apply before detection."""
    ignore: Annotated[tuple[Region, ...], Field(max_length=64)] = ()
    """Regions in the format of `crop` whose targets are dropped, such as the robot's bumper."""
