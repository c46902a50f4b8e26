"""Reading field layouts: WPILib's built-in ones, and files in its 2026 or 2027 schema."""

import json
import math
from functools import cache
from pathlib import Path, PurePath
from typing import Any

from pipeline.errors import WaldoError
from pipeline.geometry.field_layout import FieldLayout, LayoutTag
from pipeline.settings.field import BUILT_IN_LAYOUTS, FieldSettings
from pipeline.system.files import decode_text, read_bytes

MAX_LAYOUT_BYTES = 2_000_000
MAX_TAG_COUNT = 587  # The size of the 36h11 family.
_MAX_FIELD_SIDE_M = 100.0
_MAX_COORDINATE_M = 100.0
_QUATERNION_NORM_TOLERANCE = 0.05  # Admits values that were typed with two decimals.


def load_layout(field: FieldSettings, directory: Path) -> FieldLayout | None:
    """Return the configured layout, if any. A file's path is relative to `directory`."""
    if field.layout_path:
        path = directory / field.layout_path
        return parse_layout(read_bytes(path, MAX_LAYOUT_BYTES), str(path))
    return load_built_in_layout(field.layout) if field.layout else None


@cache
def load_built_in_layout(name: str) -> FieldLayout:
    """Return the layout that WPILib ships, for a key of `BUILT_IN_LAYOUTS`."""
    from robotpy_apriltag import AprilTagField, AprilTagFieldLayout

    layout = AprilTagFieldLayout.loadField(getattr(AprilTagField, BUILT_IN_LAYOUTS[name]))
    tags = []
    for tag in layout.getTags():
        pose = tag.pose
        q = pose.rotation().getQuaternion()
        tags.append((tag.ID, pose.X(), pose.Y(), pose.Z(), q.W(), q.X(), q.Y(), q.Z()))
    length_m, width_m = layout.getFieldLength(), layout.getFieldWidth()
    return FieldLayout(name=name, length_m=length_m, width_m=width_m, tags=tuple(sorted(tags)))


def parse_layout(data: bytes, source_name: str) -> FieldLayout:
    """Parse a layout file. Error messages start with `source_name`."""
    if len(data) > MAX_LAYOUT_BYTES:
        raise WaldoError(f"{source_name} is larger than the limit of {MAX_LAYOUT_BYTES / 1e6:g} MB")
    text = decode_text(data, source_name)
    try:
        return _parse_document(json.loads(text), PurePath(source_name).stem)
    except (json.JSONDecodeError, RecursionError) as error:
        raise WaldoError(f"{source_name} is not valid JSON: {error}") from error
    except ValueError as error:
        raise WaldoError(f"{source_name} is not a valid field layout: {error}") from error


def _parse_document(document: Any, name: str) -> FieldLayout:
    is_2027_schema = _find_value(document, "field-tags") is not None
    size_key, tags_key = ("field-dimensions", "field-tags") if is_2027_schema else ("field", "tags")
    entries = _find_value(document, tags_key)
    if not isinstance(entries, list) or not entries:
        raise ValueError('it should be an object with a list of "tags" or "field-tags"')
    if len(entries) > MAX_TAG_COUNT:
        raise ValueError(f"it has {len(entries)} tags, and the limit is {MAX_TAG_COUNT}")
    length_m, width_m = (_read_number(document, f"{size_key}.{key}") for key in ("length", "width"))
    if not 0 < min(length_m, width_m) <= max(length_m, width_m) <= _MAX_FIELD_SIDE_M:
        raise ValueError(
            f"its size is {length_m:g} by {width_m:g}; give it in metres, "
            f"above 0 and at most {_MAX_FIELD_SIDE_M:g}"
        )
    tags: dict[int, LayoutTag] = {}
    for index, entry in enumerate(entries):
        try:
            tag = _parse_tag(entry)
        except ValueError as error:
            raise ValueError(f"{tags_key}[{index}]: {error}") from error
        if tags.setdefault(tag[0], tag) != tag:
            raise ValueError(f"tag {tag[0]} is listed twice, with different poses")
    return FieldLayout(
        name=name.encode(errors="replace").decode()[:64],
        length_m=length_m,
        width_m=width_m,
        tags=tuple(sorted(tags.values())),
    )


def _parse_tag(entry: Any) -> LayoutTag:
    tag_id = _read_number(entry, "ID")
    if not (tag_id.is_integer() and 0 <= tag_id < MAX_TAG_COUNT):
        raise ValueError(f"ID {tag_id:g} is not an integer from 0 to {MAX_TAG_COUNT - 1}")
    x, y, z = (_read_number(entry, f"pose.translation.{axis}") for axis in "xyz")
    if max(abs(x), abs(y), abs(z)) > _MAX_COORDINATE_M:
        raise ValueError(f"its position ({x:g}, {y:g}, {z:g}) should be in metres")
    qw, qx, qy, qz = (_read_number(entry, f"pose.rotation.quaternion.{axis}") for axis in "WXYZ")
    norm = math.hypot(qw, qx, qy, qz)
    if abs(norm - 1) > _QUATERNION_NORM_TOLERANCE:
        raise ValueError(f"its quaternion has a length of {norm:.3g}, not 1")
    return int(tag_id), x, y, z, qw, qx, qy, qz


def _read_number(table: Any, dotted_key: str) -> float:
    value = table
    for key in dotted_key.split("."):
        value = _find_value(value, key)
    if value is None:
        raise ValueError(f"it has no {dotted_key}")
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"{dotted_key} should be a number (got {value!r:.40})")
    return number


def _find_value(table: Any, key: str) -> Any:
    """Return the value of `key`, ignoring case, or None if `table` has none."""
    items = table.items() if isinstance(table, dict) else ()
    return next((value for name, value in items if name.strip().lower() == key.lower()), None)
