"""Key-by-key comparison and merging of settings."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from pipeline.config.root import Config
from pipeline.settings.base import SettingsDict

KeyPath = tuple[str, ...]
"""The keys that lead to one value. A table in an array is identified by its `name`."""
FlatValues = dict[KeyPath, Any]


class TableNames(tuple[str, ...]):
    """The flat value of an array of tables: the name of each, in order."""

    __slots__ = ()


def flatten_values(values: SettingsDict) -> FlatValues:
    """Return every value of nested tables by its path."""
    return dict(_walk_values(values, ()))


def list_changed_paths(old: FlatValues, new: FlatValues) -> list[KeyPath]:
    """Return the paths whose values differ, or that only one side has."""
    return [path for path in old | new if old.get(path) != new.get(path)]


def copy_values(
    target: SettingsDict, source: SettingsDict, paths: Iterable[KeyPath]
) -> SettingsDict:
    """Return `target` with the values that `source` has at `paths`, or lacks there."""
    source_values = flatten_values(source)
    merged = flatten_values(target) | {path: source_values.get(path) for path in paths}
    return _unflatten_values({path: value for path, value in merged.items() if value is not None})


def format_flat_value(value: object) -> str:
    """Format a value for display. None is a key that is not set."""
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(format_flat_value, value))}]"
    if isinstance(value, bool):
        return json.dumps(value)
    return "not set" if value is None else str(value)


def describe_changes(old: Config, new: Config) -> list[str]:
    """Return one phrase for each changed value, and for each added or removed table."""
    old_values, new_values = flatten_values(old.to_dict()), flatten_values(new.to_dict())
    phrases: list[str] = []
    listed_tables: set[KeyPath] = set()
    for array_name in ("camera", "pipeline"):
        old_names, new_names = (each.get((array_name,), ()) for each in (old_values, new_values))
        for name in (*old_names, *new_names):
            if (name in old_names) != (name in new_names):
                listed_tables.add((array_name, name))
                phrases.append(f"{array_name} {name} {'added' if name in new_names else 'removed'}")
    for path in list_changed_paths(old_values, new_values):
        if len(path) > 1 and path[:2] not in listed_tables:
            before, after = (format_flat_value(each.get(path)) for each in (old_values, new_values))
            # A camera's URL can contain a password.
            change = "changed" if path[-1] == "source" else f"from {before} to {after}"
            phrases.append(f"{'.'.join(path)} {change}")
    return phrases


def summarize_phrases(phrases: list[str], max_count: int = 6) -> str:
    """Join at most `max_count` phrases, and count the others."""
    remainder = [f"and {len(phrases) - max_count} more"] if len(phrases) > max_count else []
    return "; ".join(phrases[:max_count] + remainder)


def _walk_values(values: SettingsDict, prefix: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    for key, value in values.items():
        path = (*prefix, key)
        if isinstance(value, dict):
            yield from _walk_values(value, path)
        elif isinstance(value, list) and value and all(map(_is_named_table, value)):
            yield path, TableNames(table["name"] for table in value)
            for table in value:
                contents = {name: item for name, item in table.items() if name != "name"}
                yield from _walk_values(contents, (*path, table["name"]))
        else:
            yield path, value


def _is_named_table(value: object) -> bool:
    return isinstance(value, dict) and isinstance(value.get("name"), str)


def _unflatten_values(values: FlatValues) -> SettingsDict:
    """Invert `flatten_values`. A table that its array's `TableNames` omits is dropped."""
    table: SettingsDict = {}
    for key in dict.fromkeys(path[0] for path in values if path):
        children = {path[1:]: value for path, value in values.items() if path[:1] == (key,)}
        value, subtables = children.get(()), _unflatten_values(children)
        if isinstance(value, TableNames):
            table[key] = [{"name": name, **subtables.get(name, {})} for name in value]
        else:
            table[key] = subtables if value is None else value
    return table
