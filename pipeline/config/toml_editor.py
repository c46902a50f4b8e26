"""Editing a config's TOML text while preserving its comments, order and key spelling."""

import re
from collections.abc import MutableMapping, MutableSequence
from typing import Any

import tomlkit

from pipeline.config.root import Config
from pipeline.settings.base import SettingsDict, normalize_key

Table = MutableMapping[str, Any]

_HEADER_PATTERN = r"[ \t]*\[\[?[ \t]*[A-Za-z][\w. \t-]*\]\]?[ \t]*(?:#.*)?\n"
_MOVED_COMMENT_MARKER = "#\u2191"


def edit_config_text(text: str, old: Config, new: Config) -> str:
    """Apply the differences between `old` and `new`, and no others, to a valid config's text.

    `text` need not match `old`, so a concurrent edit of the file is preserved.
    """
    newline = "\r\n" if "\r\n" in text else "\n"
    text = text.replace("\r\n", "\n").rstrip("\n") + "\n"
    document = tomlkit.parse(_move_comments_below_headers(text))
    tables = _get_table_array(document, "pipeline")
    if _may_move_pipelines(len(tables), old, new):
        # A pipeline's default index is its position, and robot code relies on the index.
        for index, table in enumerate(tables):
            table.setdefault(_find_key_spelling(table, "index"), index)
    apply_changes(document, old.to_dict(), new.to_dict())
    original_header_count = len(re.findall(f"(?m)^{_HEADER_PATTERN}", text))
    text = _move_comments_above_headers(tomlkit.dumps(document))
    if len(re.findall(f"(?m)^{_HEADER_PATTERN}", text)) != original_header_count:
        line_above_header = rf"(?m)^([^#\n].*\n)(?=(?:#.*\n)*{_HEADER_PATTERN})"
        text = re.sub(line_above_header, _append_blank_line, text)
    return text.lstrip("\n").replace("\n", newline)


def apply_changes(document: Table, old: SettingsDict, new: SettingsDict) -> None:
    """Apply the differences between `old` and `new` to `document`, in place."""
    for key in {**old, **new}:
        before, after, raw_key = old.get(key), new.get(key), _find_key_spelling(document, key)
        if before == after:
            continue
        if raw_key in document and isinstance(after, list) and after and isinstance(after[0], dict):
            _apply_array_changes(document, key, before or [], after)
        elif isinstance(after, dict) and raw_key in document:
            apply_changes(document[raw_key], before or {}, after)
        elif isinstance(after, dict):
            table: SettingsDict = {}
            apply_changes(table, before or {}, after)
            document[raw_key] = table
        elif isinstance(before, dict) and after is None and raw_key in document:
            apply_changes(document[raw_key], before, {})
            if not document[raw_key]:  # It may have keys that `old` lacks.
                del document[raw_key]
        elif after is None:
            document.pop(raw_key, None)
        else:
            document[raw_key] = after


def _may_move_pipelines(table_count: int, old: Config, new: Config) -> bool:
    """Whether the edit can shift one of a document's `table_count` pipelines."""
    old_tables, new_tables = (config.to_dict()["pipeline"] for config in (old, new))
    matches = _match_tables(old_tables, new_tables)
    is_order_preserved = all(matches.get(index) == index for index in range(len(old_tables)))
    return not is_order_preserved or (table_count != len(old_tables) and old_tables != new_tables)


def _apply_array_changes(
    document: Table, array_name: str, old: list[SettingsDict], new: list[SettingsDict]
) -> None:
    """Apply changes to an array of tables. A `position` is an index in the document's array."""
    tables, new_indexes = _get_table_array(document, array_name), _match_tables(old, new)
    positions = {_get_table_name(table): position for position, table in enumerate(tables)}
    removed_positions, added_indexes = set(), set(range(len(new)))
    for old_index, old_table in enumerate(old):
        position = positions.pop(_get_table_name(old_table), None)
        new_index = new_indexes.get(old_index)
        if new_index is None:
            removed_positions.add(position)
        elif position is not None or new[new_index] == old_table:
            added_indexes.remove(new_index)
            if position is not None:
                apply_changes(tables[position], old_table, new[new_index])
    removed_positions |= {positions.get(_get_table_name(new[index])) for index in added_indexes}
    for position in sorted((each for each in removed_positions if each is not None), reverse=True):
        del tables[position]
    for index in sorted(added_indexes):
        tables.insert(min(index, len(tables)), new[index])
    raw_key = _find_key_spelling(document, array_name)
    if (removed_positions - {None} or added_indexes) and tables is not document.get(raw_key):
        document[raw_key] = tomlkit.item(tables)


def _match_tables(old: list[SettingsDict], new: list[SettingsDict]) -> dict[int, int]:
    """Map indexes in `old` to indexes in `new`. A renamed or renumbered table still matches."""
    pairs: dict[int, int] = {}
    for identity in (("name", "index"), ("index",), ("name",)):
        unmatched = {
            tuple(map(table.get, identity)): index
            for index, table in enumerate(new)
            if index not in pairs.values()
        }
        for index, table in enumerate(old):
            if index not in pairs and (key := tuple(map(table.get, identity))) in unmatched:
                pairs[index] = unmatched.pop(key)
    return pairs


def _get_table_array(document: Table, array_name: str) -> MutableSequence[Any]:
    value = document.get(_find_key_spelling(document, array_name), [])
    return [value] if isinstance(value, MutableMapping) else value  # [camera] for [[camera]]


def _get_table_name(table: Table) -> str:
    return str(table[_find_key_spelling(table, "name")]).strip().casefold()


def _find_key_spelling(table: Table, key: str) -> str:
    return next((raw_key for raw_key in table if normalize_key(raw_key) == key), key)


def _move_comments_below_headers(text: str) -> str:
    """tomlkit attaches a comment above a header to the previous table, and moves it with that."""

    def move_comments(match: re.Match[str]) -> str:
        if not match[2]:
            return match[0]
        return match[2] + "".join(
            f"{_MOVED_COMMENT_MARKER}{line}\n" for line in match[1].split("\n")[:-1]
        )

    return re.sub(rf"(?m)((?:^[ \t]*#.*\n)+)({_HEADER_PATTERN})?", move_comments, text)


def _move_comments_above_headers(text: str) -> str:
    pattern = rf"(?m)^({_HEADER_PATTERN})((?:{_MOVED_COMMENT_MARKER}.*\n)+)"
    text = re.sub(pattern, lambda match: match[2] + match[1], text)
    return re.sub(f"(?m)^{_MOVED_COMMENT_MARKER}", "", text)


def _append_blank_line(match: re.Match[str]) -> str:
    return match[1] + "\n"
