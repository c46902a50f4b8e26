"""Form field descriptions, derived from a settings model's JSON Schema."""

from collections.abc import Iterator
from functools import cache
from typing import Literal, TypedDict

from pydantic.json_schema import JsonSchemaValue

from pipeline.detectors import DETECTORS
from pipeline.settings.base import Settings
from pipeline.settings.pipeline import PipelineSettings

FieldType = Literal["text", "switch", "choice", "numbers", "rows", "names", "tables"]

_UNIT_LABELS = {
    "px": "px",
    "m": "m",
    "deg": "°",
    "gb": "GB",
    "mb_per_s": "MB/s",
    "mbit_per_s": "Mbit/s",
    "s": "s",  # Last, because other suffixes end with it.
}
_MAX_SLIDER_RANGE = 400
_LEADING_KEYS = ("name", "detector")


class SliderRange(TypedDict):
    min: float
    max: float
    step: float


class FieldDescription(TypedDict):
    """How a form renders one setting."""

    key: str
    """The dotted path within the settings table."""
    group: str
    label: str
    help: str
    default: str
    kind: FieldType
    inner: list["FieldDescription"]
    """The fields of each item, if the setting is a list of tables."""
    choices: list[str]
    slider: SliderRange | None


class FormField(FieldDescription):
    text: str
    """The current value. An empty string means the default."""


@cache
def describe_fields(settings_class: type[Settings]) -> tuple[FieldDescription, ...]:
    """Return the description of each setting, in display order."""
    schema = settings_class.model_json_schema()
    fields = {field["key"]: field for field in _walk_schema(schema, schema.get("$defs", {}), "")}
    if not issubclass(settings_class, PipelineSettings):
        return tuple(fields.values())
    fields["detector"].update(
        {"kind": "choice", "choices": list(DETECTORS), "help": schema["description"]}
    )

    def get_sort_key(key: str) -> tuple[bool, bool, bool]:
        return key not in _LEADING_KEYS, "." in key, key in PipelineSettings.model_fields

    return tuple(fields[key] for key in sorted(fields, key=get_sort_key))


def format_value(value: object) -> str:
    """Format a setting's value as form text. A table in a list is represented by its name."""
    if isinstance(value, dict):
        return str(value["name"])
    if isinstance(value, list):
        is_nested = bool(value) and isinstance(value[0], list)
        return ("; " if is_nested else ", ").join(map(format_value, value))
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "" if value is None else str(value)


def _walk_schema(
    schema: JsonSchemaValue, definitions: JsonSchemaValue, key_prefix: str
) -> Iterator[FieldDescription]:
    for name, property_schema in schema["properties"].items():
        variants = [
            variant
            for variant in property_schema.get("anyOf", [property_schema])
            if variant.get("type") != "null"
        ]
        value_schema = _resolve_reference(variants[-1], definitions)
        if "properties" in value_schema:
            yield from _walk_schema(value_schema, definitions, f"{key_prefix}{name}.")
            continue
        item_schema = _resolve_reference(value_schema.get("items", {}), definitions)
        is_table_list = "properties" in item_schema
        yield FieldDescription(
            key=key_prefix + name,
            group=key_prefix.rstrip(".").capitalize(),
            label=_format_label(name),
            help=property_schema.get("description", "").replace("`", ""),
            default=format_value(property_schema.get("default")),
            kind="tables" if is_table_list else _get_field_type(value_schema),
            inner=list(_walk_schema(item_schema, definitions, "")) if is_table_list else [],
            choices=[format_value(choice) for choice in value_schema.get("enum", [])],
            slider=_get_slider_range(value_schema) if len(variants) == 1 else None,
        )


def _resolve_reference(schema: JsonSchemaValue, definitions: JsonSchemaValue) -> JsonSchemaValue:
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    return schema


def _format_label(name: str) -> str:
    for suffix, unit in _UNIT_LABELS.items():
        if name.endswith(f"_{suffix}"):
            return f"{_format_label(name.removesuffix(f'_{suffix}'))} ({unit})"
    return name.replace("_", " ").capitalize()


def _get_field_type(schema: JsonSchemaValue) -> FieldType:
    if schema.get("type") == "array":
        item_type = (schema.get("items") or schema["prefixItems"][0]).get("type")
        return "rows" if item_type == "array" else "names" if item_type == "string" else "numbers"
    return "choice" if "enum" in schema else "switch" if schema.get("type") == "boolean" else "text"


def _get_slider_range(schema: JsonSchemaValue) -> SliderRange | None:
    minimum = schema.get("minimum", schema.get("exclusiveMinimum"))
    maximum = schema.get("maximum", schema.get("exclusiveMaximum"))
    if minimum is None or maximum is None or maximum - minimum > _MAX_SLIDER_RANGE:
        return None
    step = 1 if schema["type"] == "integer" or maximum - minimum > 50 else 0.01
    return SliderRange(
        min=minimum + step * ("exclusiveMinimum" in schema),
        max=maximum - step * ("exclusiveMaximum" in schema),
        step=step,
    )
