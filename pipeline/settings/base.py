"""The base class of all settings: key normalization, and errors that name the key and the fix."""

import difflib
import re
from collections.abc import Iterable, Iterator
from pathlib import PureWindowsPath
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    StringConstraints,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails, PydanticCustomError

from pipeline.errors import WaldoError

SettingsDict = dict[str, Any]
"""Settings as a file stores them: only the keys that were set, with TOML's types."""

_MAX_NESTING_DEPTH = 8  # Deeper than any schema. It bounds the recursion on malformed input.
_PYDANTIC_MESSAGE_REPLACEMENTS = {
    "valid tuple": "list in [ ]",
    "Tuple": "the list",
    "valid number, unable to parse string as a number": "number",
    "a valid integer, unable to parse string as an integer": "an integer",
}


class SettingsError(WaldoError):
    """One invalid setting. `key` is dotted, such as `input.crop`, so a form can mark the field."""

    def __init__(self, key: str, reason: str) -> None:
        super().__init__(key, reason)
        self.key = key
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.key}: {self.reason}" if self.key else self.reason


def _check_printable(text: str) -> str:
    if any(character < " " for character in text):
        raise ValueError("contains a control character; in a path, write / instead of \\")
    return text


Name = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=64),
    AfterValidator(_check_printable),
]
Text = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=4096),
    AfterValidator(_check_printable),
]
# A config that was written on Windows is also read on the robot.
FilePath = Annotated[Text, AfterValidator(lambda path: PureWindowsPath(path).as_posix())]


class Settings(BaseModel):
    """A table of settings. Give each field a docstring: it is the help text that users see."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @classmethod
    def parse(cls, values: Any) -> Self:
        """Validate user input, raising `SettingsError` for the first invalid value."""
        try:
            return cls.model_validate(normalize_keys(values))
        except ValidationError as error:
            raise convert_validation_error(error) from error

    def to_dict(self) -> SettingsDict:
        """Return the keys that were set, in the form that `parse` accepts."""
        return self.model_dump(mode="json", exclude_unset=True, exclude_none=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys_and_choices(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        return {key: cls._normalize_value(key, value) for key, value in values.items()}

    @classmethod
    def _normalize_value(cls, key: str, value: Any) -> Any:
        """Lower-case a choice. Reject unknown keys, and booleans that pydantic would coerce."""
        if key not in cls.model_fields:
            subtable = _find_subtable_with_key(cls, key)
            hint = f"did you mean '{subtable}.{key}'?" if subtable else None
            hint = hint or suggest_choice(key, cls.model_fields)
            raise make_setting_error(key, f"unknown key; {hint}")
        allowed = list(_flatten_annotation(cls.model_fields[key].annotation))
        if isinstance(value, bool) and bool not in allowed:
            raise make_setting_error(key, "cannot be true or false")
        if isinstance(value, str) and value.strip().lower() in allowed:
            return value.strip().lower()
        if isinstance(value, str) and all(isinstance(choice, str | None) for choice in allowed):
            hint = suggest_choice(value, filter(None, allowed))
            raise make_setting_error(key, f"{value!r} is not a choice; {hint}")
        return value


def normalize_key(key: object) -> str:
    """Return a key in its documented spelling: `Max-Count` becomes `max_count`."""
    return str(key).strip().lower().replace("-", "_")


def normalize_keys(values: Any, parent_key: str = "", depth: int = 0) -> Any:
    """Return a copy of nested tables and lists, with `normalize_key` applied to every key."""
    if depth > _MAX_NESTING_DEPTH:
        return values
    if isinstance(values, list | tuple):
        return [normalize_keys(item, parent_key, depth + 1) for item in values]
    if not isinstance(values, dict):
        return values
    normalized: SettingsDict = {}
    for raw_key, value in values.items():
        key = normalize_key(raw_key)
        if key in normalized:
            reason = "is given twice, in different spellings"
            raise SettingsError(_join_keys(parent_key, str(raw_key)), reason)
        normalized[key] = normalize_keys(value, _join_keys(parent_key, key), depth + 1)
    return normalized


def suggest_choice(value: str, choices: Iterable[str]) -> str:
    """Return a hint that names the choice closest to `value`, or all of them if none is close."""
    choices_by_lowercase = {choice.lower(): choice for choice in choices}
    if matches := difflib.get_close_matches(value.lower()[:100], choices_by_lowercase, n=1):
        return f"did you mean {choices_by_lowercase[matches[0]]!r}?"
    return "choose from " + ", ".join(choices_by_lowercase.values())


def make_setting_error(key: str, reason: str) -> PydanticCustomError:
    """Return the error that a table's validator raises about one of the table's keys."""
    return PydanticCustomError("setting", "{reason}", {"key": key, "reason": reason})


def convert_validation_error(error: ValidationError) -> SettingsError:
    """Describe pydantic's first error in the terms of a config file."""
    errors = error.errors()
    first = errors[0]
    key = _get_error_key(first)
    match first["type"]:
        case "setting":
            return SettingsError(_join_keys(key, first["ctx"]["key"]), first["msg"])
        case "missing":
            is_list_item = isinstance(first["loc"][-1], int)
            return SettingsError(key, "is too short" if is_list_item else "is required")
        case "value_error":
            return SettingsError(key, str(first["ctx"]["error"]))
        case "model_type":
            return SettingsError(key, "should be a table of settings")
    # Each member of a union reports its own error for the same value.
    expectations = dict.fromkeys(
        details["msg"].removeprefix("Input should be ")
        for details in errors
        if _get_error_key(details) == key and details["input"] is first["input"]
    )
    reason = " or ".join(expectations)
    for original, replacement in _PYDANTIC_MESSAGE_REPLACEMENTS.items():
        reason = reason.replace(original, replacement)
    if re.fullmatch(r"-?\d+,\d+", str(first["input"])[:40]) and first["type"] == "float_parsing":
        reason += " with a decimal point"
    prefix = "should be " if first["msg"].startswith("Input should be ") else ""
    return SettingsError(key, f"{prefix}{reason} (got {repr(first['input'])[:60]})")


def _find_subtable_with_key(settings_class: type[Settings], key: str) -> str | None:
    for name, field in settings_class.model_fields.items():
        members = _flatten_annotation(field.annotation)
        if any(key in getattr(member, "model_fields", ()) for member in members):
            return name
    return None


def _flatten_annotation(annotation: Any) -> Iterator[Any]:
    """Yield the literal values and the types that an annotation allows."""
    if get_origin(annotation) is Literal:
        yield from get_args(annotation)
    elif get_origin(annotation) is Annotated:
        yield from _flatten_annotation(get_args(annotation)[0])
    elif get_args(annotation) and get_origin(annotation) not in (tuple, list):
        for member in get_args(annotation):
            yield from _flatten_annotation(member)
    else:
        yield None if annotation is type(None) else annotation


def _get_error_key(details: ErrorDetails) -> str:
    """Return the dotted key, without list indexes or union members such as `literal['auto']`."""
    names = (part for part in map(str, details["loc"]) if part.isidentifier())
    return ".".join(name for name in names if name not in ("int", "float", "str", "bool"))


def _join_keys(*keys: str) -> str:
    return ".".join(filter(None, keys))
