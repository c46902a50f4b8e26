"""The class names and splits of a data set with a label file for each image: YOLO or VOC."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path, PureWindowsPath

import yaml
from natsort import natsorted

from pipeline.errors import WaldoError
from pipeline.sources.images import is_image, sort_naturally
from pipeline.system.files import read_text
from pipeline.training.data.class_names import (
    MAX_DESCRIPTION_BYTES,
    find_class_lists,
    read_class_lists,
    validate_class_names,
)
from pipeline.training.data.directory_tree import (
    SPLIT_ALIASES,
    find_entry,
    infer_split,
    list_entries,
    resolve_path,
    walk_directories,
)

MAX_IMAGE_LIST_BYTES = 64_000_000
_NULL_LITERALS = ("", "~", "null", "None")
_DEFAULT_SPLIT_PATTERNS = (
    *("{}/images", "images/{}", "{}/JPEGImages", "{}", "obj_{}_data"),
    *("ImageSets/Main/{}.txt", "{}.txt"),
)


@dataclass(frozen=True, slots=True)
class DatasetLayout:
    root: Path
    classes: tuple[str, ...]
    """Empty if no file lists them, as in Pascal VOC."""
    class_paths: list[Path]
    """The YAML file, or the class lists."""
    split_paths: dict[str, list[Path]]
    """For each key of `SPLIT_ALIASES`, image directories or text files that list images."""


def read_layout(path: Path) -> DatasetLayout:
    """Read a data set's layout from its directory or YAML file, even if it has been moved."""
    if not os.path.exists(path):  # noqa: PTH110 (never raises)
        raise WaldoError(f"{path} does not exist; give a data set's directory or data.yaml")
    if path.suffix.lower() == ".zip" and path.is_file():
        raise WaldoError(f"{path} is a zip file; unzip it, and give the directory")
    yaml_path = _find_yaml(path) if path.is_dir() else path
    root = yaml_path.parent if yaml_path else path
    document = _read_yaml(yaml_path) if yaml_path else {}
    if yaml_path:
        class_paths, classes = [yaml_path], _parse_classes(document, yaml_path)
    else:
        class_paths = find_class_lists(root)
        classes = read_class_lists(class_paths) if class_paths else ()
    split_paths = {
        split: _resolve_split_paths(document, split, root, yaml_path) for split in SPLIT_ALIASES
    }
    if not yaml_path:
        split_paths["train"] += _list_other_cvat_subsets(root)
    if not any(split_paths.values()):
        split_paths["train"] = [find_entry(root, "images") or root]
    return DatasetLayout(root, classes, class_paths, split_paths)


def list_split_images(split_path: Path) -> Iterator[Path]:
    """Yield the images under a directory, or those that a text file lists."""
    if split_path.is_dir():
        for _, paths in walk_directories(split_path):
            yield from sort_naturally(filter(is_image, paths))
        return
    voc_images = None
    if split_path.parent.parent.name.lower() == "imagesets":  # Pascal VOC lists stems.
        root = split_path.parents[2]
        directory = find_entry(root, "JPEGImages") or root / "images"
        voc_images = {
            path.relative_to(directory).with_suffix("").as_posix(): path
            for path in (list_split_images(directory) if directory.is_dir() else ())
        }
    lines = filter(None, map(str.strip, read_text(split_path, MAX_IMAGE_LIST_BYTES).splitlines()))
    for line in natsorted(set(lines)):
        if voc_images is None:
            image_path = resolve_path(split_path.parent, line)
        else:
            image_path = voc_images.get(line.strip('"').replace("\\", "/"))
        if not image_path:
            raise WaldoError(
                f"{split_path} lists {line[:200]!r}, which is missing; export the data set with "
                "its images, or remove that line"
            )
        yield image_path


def _is_split_path(path: Path) -> bool:
    """Reject a `test.txt` that is the label file of `test.jpg`, and not a list of images."""
    return path.is_dir() or not any(
        is_image(other) and other.stem == path.stem for other in list_entries(path.parent)
    )


def _list_other_cvat_subsets(root: Path) -> list[Path]:
    """Return the subsets with names such as `default`. They are used for training."""
    paths = [path for path in root.glob("obj_*_data") if not infer_split(path.name)]
    if (directory := find_entry(root, "ImageSets/Main")) and find_entry(root, "labelmap.txt"):
        paths += [
            path
            for path in list_entries(directory)
            if not infer_split(path.stem) and "_" not in path.stem  # `ball_default` is per class.
        ]
    return sorted(paths)


def _find_yaml(directory: Path) -> Path | None:
    yaml_paths = sorted(
        path for path in directory.glob("[!.]*") if path.suffix.lower() in (".yaml", ".yml")
    )
    candidates = [path for path in yaml_paths if path.stem.lower() == "data"] or yaml_paths
    if len(candidates) > 1:
        raise WaldoError(f"{directory} has several YAML files; name one, such as {candidates[0]}")
    return candidates[0] if candidates else None


def _read_yaml(yaml_path: Path) -> dict[str, object]:
    try:
        # BaseLoader leaves every scalar as a string, so a class may be named `no` or `2024`.
        document = yaml.load(read_text(yaml_path, MAX_DESCRIPTION_BYTES), yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise WaldoError(f"{yaml_path}, line {line}: not valid YAML ({error.problem})") from error
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        raise WaldoError(f"{yaml_path} is not a data set's YAML file") from error
    if not isinstance(document, dict):
        raise WaldoError(f"{yaml_path} should have the keys `train` and `names`")
    document = {
        key.strip().lower(): value for key, value in document.items() if value not in _NULL_LITERALS
    }
    if "kpt_shape" in document:
        raise WaldoError(
            f"{yaml_path} describes keypoints; export the data set for object detection"
        )
    return document


def _parse_classes(document: dict[str, object], yaml_path: Path) -> tuple[str, ...]:
    names = document.get("names")
    if isinstance(names, dict):
        class_ids = [str(class_id) for class_id in range(len(names))]
        if set(names) != set(class_ids):
            raise WaldoError(f"{yaml_path}: `names` should be numbered from 0, with no gaps")
        names = [names[class_id] for class_id in class_ids]
    if not isinstance(names, list):
        raise WaldoError(f"{yaml_path} needs a list of class names, such as `names: [cone, cube]`")
    if document.get("nc", str(len(names))) != str(len(names)):
        raise WaldoError(f"{yaml_path}: `nc` should be {len(names)}, the length of `names`")
    return validate_class_names(names, yaml_path)


def _resolve_split_paths(
    document: dict[str, object], split: str, root: Path, yaml_path: Path | None
) -> list[Path]:
    aliases = SPLIT_ALIASES[split]
    value: object = next((document[alias] for alias in aliases if alias in document), [])
    values = value if isinstance(value, list) else [value]
    entries = [entry for entry in values if isinstance(entry, str)]
    base_path = document.get("path", "")
    if not isinstance(base_path, str) or len(entries) < len(values):
        raise WaldoError(f"{yaml_path}: `path` and `{split}` should be directory paths")
    resolved = [resolve_path(root, entry, base_path) for entry in entries]
    if split != "train" and value != document.get("train"):
        # Dropping the first component of a mistyped `vall/images` must not match `images`.
        resolved = [
            None if path == root / "images" and len(PureWindowsPath(entry).parts) > 1 else path
            for entry, path in zip(entries, resolved, strict=True)
        ]
    paths = [path for path in resolved if path]
    if len(set(paths)) == len(entries) > 0:
        return paths
    if len(entries) > 1:
        missing = repr(entries[resolved.index(None)]) if None in resolved else "one directory"
        raise WaldoError(f"{yaml_path}: cannot find {missing} of `{split}`; correct the path")
    entry = PureWindowsPath(entries[0] if entries else "")
    is_conventional = any(part.lower() in aliases for part in entry.parts)
    if not entries or is_conventional or entry.anchor:
        names: Iterator[str] = (
            pattern.format(alias) for pattern in _DEFAULT_SPLIT_PATTERNS for alias in aliases
        )
        names = chain(names, ["ImageSets/Main/trainval.txt"] if split == "train" else [])
        default_paths = filter(None, (find_entry(root, name) for name in names))
        if path := next(filter(_is_split_path, default_paths), None):
            return [path]
    # Roboflow lists `valid` even when it exports none, and templates list an unused `test`.
    is_optional = entry.parts[-2:] == ("valid", "images") or (split == "test" and is_conventional)
    if entries and not (is_optional and split != "train"):
        raise WaldoError(
            f"{yaml_path}: cannot find {entries[0]!r} of `{split}`; correct or remove that path"
        )
    return []
