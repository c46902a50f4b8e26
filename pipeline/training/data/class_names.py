"""A data set's class names: validation, class list files, and appending to either format."""

import json
from collections.abc import Sequence
from pathlib import Path

import yaml

from pipeline.errors import WaldoError
from pipeline.system.files import read_text, write_atomically
from pipeline.training.data.directory_tree import find_entry, infer_split, list_entries

MAX_CLASSES = 1000
MAX_DESCRIPTION_BYTES = 256_000
"""The size limit of a YAML file or a class list."""
_MAX_CLASS_NAME_LENGTH = 64
_CLASS_LIST_NAMES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")


def validate_class_names(names: Sequence[object], source: str | Path) -> tuple[str, ...]:
    """Return `names` stripped of whitespace, or raise an error that starts with `source`."""
    if not 0 < len(names) <= MAX_CLASSES:
        raise WaldoError(f"{source}: expected 1 to {MAX_CLASSES} class names (got {len(names)})")
    classes = tuple(_validate_class_name(name, source) for name in names)
    if duplicate := next((name for name in classes if classes.count(name) > 1), None):
        raise WaldoError(f"{source}: two classes are named {duplicate!r}; rename one")
    return classes


def find_class_lists(root: Path) -> list[Path]:
    """Find the files with one name per line, in the root or else in each split's directories."""
    children = [path for path in list_entries(root) if path.is_dir()]
    parents = [path for path in children if path.name.lower() in ("labels", "images")]
    splits = [path for path in children if infer_split(path.name)]
    nested = [path for parent in parents + splits for path in list_entries(parent) if path.is_dir()]
    for directories in ([root], parents, splits + nested):
        paths = (find_entry(path, name) for path in directories for name in _CLASS_LIST_NAMES)
        if class_lists := [path for path in paths if path]:
            return class_lists
    return []


def read_class_lists(paths: Sequence[Path]) -> tuple[str, ...]:
    """Return the longest list. The others must be prefixes of it, or class IDs are ambiguous."""
    class_lists = {
        path: validate_class_names(
            read_text(path, MAX_DESCRIPTION_BYTES).strip().splitlines(), path
        )
        for path in paths
    }
    longest_path, classes = max(class_lists.items(), key=lambda item: len(item[1]))
    for path, other_classes in class_lists.items():
        if other_classes != classes[: len(other_classes)]:
            raise WaldoError(f"{path} and {longest_path} list different classes; correct one")
    return classes


def append_class_name(path: Path, classes: Sequence[str], name: str) -> None:
    """Append `name` to a YAML file or class list that defines `classes`, preserving the rest."""
    *_, name = validate_class_names([*classes, name], "the new class")
    text = read_text(path, MAX_DESCRIPTION_BYTES)
    newline = "\r\n" if "\r\n" in text else "\n"
    if path.suffix.lower() in (".yaml", ".yml"):
        text = _append_to_yaml(text, name, newline)
    else:
        text = newline.join([*classes, name, ""])
    write_atomically(path, text.encode())


def _append_to_yaml(text: str, name: str, newline: str) -> str:
    document = yaml.compose(text, yaml.BaseLoader)
    assert document is not None  # `read_layout` has parsed it.
    nodes = {key.value.strip().lower(): value for key, value in document.value}
    names_node = nodes["names"]
    class_id, item = len(names_node.value), json.dumps(name, ensure_ascii=False)
    last_node = names_node.value[-1]
    if is_mapping := isinstance(names_node, yaml.MappingNode):
        (first_node, last_node), item = last_node, f"{class_id}: {item}"
    else:
        first_node = last_node
    index = last_node.end_mark.index
    if names_node.flow_style:
        insertion = f", {item}"
    else:
        start = first_node.start_mark
        prefix = (
            " " * start.column if is_mapping else text[start.index - start.column : start.index]
        )
        index += len(text[index:].partition(newline)[0])
        insertion = f"{newline}{prefix}{item}"
    edits = [(index, index, insertion)]
    if (count_node := nodes.get("nc")) and count_node.value.isdecimal():
        edits.append((count_node.start_mark.index, count_node.end_mark.index, str(class_id + 1)))
    for start_index, end_index, replacement in sorted(edits, reverse=True):
        text = text[:start_index] + replacement + text[end_index:]
    return text


def _validate_class_name(name: object, source: str | Path) -> str:
    if not isinstance(name, str):
        raise WaldoError(f"{source}: a class name should be a string (got {type(name).__name__})")
    if not (0 < len(name.strip()) <= _MAX_CLASS_NAME_LENGTH and name.strip().isprintable()):
        raise WaldoError(
            f"{source}: a class name should be 1 to {_MAX_CLASS_NAME_LENGTH} printable "
            f"characters (got {name[:80]!r})"
        )
    return name.strip()
