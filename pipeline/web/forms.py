"""Conversion between settings and the text in their forms."""

import re
from collections.abc import Callable
from typing import Any

from pipeline.config.operations import copy_detector
from pipeline.settings.base import Settings, SettingsDict, SettingsError, suggest_choice
from pipeline.settings.pipeline import PipelineSettings
from pipeline.web.fields import (
    FieldDescription,
    FieldType,
    FormField,
    describe_fields,
    format_value,
)


def build_form(settings: Settings) -> list[FormField]:
    """Return each field of `settings` with its current value.

    A list of tables, such as colour classes, becomes one field of names and one group per table.
    """
    values = settings.to_dict()
    fields: list[FieldDescription] = []
    for field in describe_fields(type(settings)):
        fields.append(field)
        tables = _get_nested_value(values, field["key"]) if field["inner"] else None
        for index, table in enumerate(tables or []):
            fields += (
                {**inner, "key": f"{field['key']}.{index}.{inner['key']}", "group": table["name"]}
                for inner in field["inner"]
                if inner["key"] != "name"
            )
    return [
        {**field, "text": format_value(_get_nested_value(values, field["key"]))} for field in fields
    ]


def apply_form_texts(
    settings: Settings,
    texts: dict[str, str],
    find_previous_values: Callable[[str], SettingsDict | None] = lambda _: None,
) -> SettingsDict:
    """Return the unvalidated values of `settings` with `texts`, keyed by dotted key, applied.

    `find_previous_values(detector)` returns a pipeline's values from when it last used `detector`,
    so that changing the detector and back restores its tuning.
    """
    fields = {field["key"]: field for field in build_form(settings)}
    values = settings.to_dict()
    # Reverse order edits a list's items before the list itself, while their indices are valid.
    for key in sorted(texts, reverse=True):
        if key not in fields:
            raise SettingsError(key, f"unknown key; {suggest_choice(key, fields)}")
        value = _parse_text(texts[key].strip(), fields[key]["kind"])
        if value and fields[key]["kind"] == "tables":
            # The first table inherits the values that it supersedes, such as a colour's range.
            inner_keys = {inner["key"] for inner in fields[key]["inner"]} & values.keys()
            first_table = {inner_key: values[inner_key] for inner_key in inner_keys} | {"name": ""}
            value = _match_tables_to_names(value, _get_nested_value(values, key) or [first_table])
        _set_nested_value(values, key, value)
    if isinstance(settings, PipelineSettings) and values.get("detector") != settings.detector:
        detector = str(values.get("detector", ""))
        if previous_values := find_previous_values(detector):
            return copy_detector(values, previous_values)
        return replace_detector(values, detector)
    return values


def replace_detector(values: SettingsDict, detector: str) -> SettingsDict:
    """Return a pipeline's values for another detector, without the detector-specific settings."""
    return copy_detector(values, {"detector": detector})


def _match_tables_to_names(names: list[str], tables: list[SettingsDict]) -> list[SettingsDict]:
    """Return one table per name. New names take over the tables of removed names, in order."""
    tables_by_name = {table["name"]: table for table in tables}
    unmatched_tables = (table for table in tables if table["name"] not in names)
    return [
        (tables_by_name.get(name) or next(unmatched_tables, {})) | {"name": name} for name in names
    ]


def _parse_text(text: str, field_type: FieldType) -> Any:
    """Split `text` into lists. Numbers remain strings, for validation to convert or report."""
    if not text:
        return None
    if field_type == "rows":  # Also accepts TOML's nested brackets.
        return [row for part in re.split(r"[;\]]", text) if (row := _parse_text(part, "numbers"))]
    if field_type == "numbers":
        return re.findall(r"[^\s,\[\]]+", text)
    if field_type in ("names", "tables"):
        return [name.strip() for name in text.split(",") if name.strip()]
    return int(text) if field_type == "choice" and text.isdecimal() and len(text) < 9 else text


def _get_nested_value(values: Any, dotted_key: str) -> Any:
    for key in dotted_key.split("."):
        values = values[int(key)] if isinstance(values, list) else (values or {}).get(key)
    return values


def _set_nested_value(values: Any, dotted_key: str, value: Any) -> None:
    """Set a value. None removes the key, and any table that becomes empty."""
    key, _, remaining_key = dotted_key.partition(".")
    if isinstance(values, list):
        _set_nested_value(values[int(key)], remaining_key, value)
        return
    if remaining_key:
        child = values.get(key, {}).copy()
        _set_nested_value(child, remaining_key, value)
        value = child or None
    if value is None:
        values.pop(key, None)
    else:
        values[key] = value
