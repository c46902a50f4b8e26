"""Read a YOLO, COCO or Pascal VOC data set. Every image and label file is used, or is named."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TypeVar

from pipeline.errors import BadFrameError, WaldoError
from pipeline.imaging.frame import Frame
from pipeline.sources.images import is_image, read_image
from pipeline.sources.inputs import InputGroup, InputReport, read_input_frames
from pipeline.system.files import format_names
from pipeline.training.data.class_names import validate_class_names
from pipeline.training.data.coco import find_coco_files, read_coco_dataset
from pipeline.training.data.directory_tree import (
    PROPOSALS_DIRECTORY,
    SPLIT_ALIASES,
    list_entries,
    walk_directories,
)
from pipeline.training.data.example import Dataset, Example
from pipeline.training.data.label_files import (
    contains_labels,
    get_label_path,
    pair_label_files,
    read_label_file,
)
from pipeline.training.data.labels import make_empty_boxes
from pipeline.training.data.layout import DatasetLayout, list_split_images, read_layout
from pipeline.training.data.pascal_voc import read_voc_class_names

__all__ = ["Dataset", "Example", "apply_to_frame", "filter_readable_examples", "read_dataset"]

T = TypeVar("T")

_STRUCTURE_DIRECTORY_NAMES = {"images", "labels", "annotations"}.union(*SPLIT_ALIASES.values())
_logger = logging.getLogger(__name__)


def read_dataset(path: Path) -> Dataset:
    """Read all the labels, given a directory, a YAML file or a COCO file. Log the warnings."""
    dataset = _read_any_format(path)
    # An image belongs to its first split only, so training data never leaks into `val`.
    seen_paths: set[Path] = set()
    splits: list[list[Example]] = []
    for examples in (dataset.train, dataset.val, dataset.test):
        splits.append([])
        for example in examples:
            if (resolved_path := example.image_path.resolve()) not in seen_paths:
                seen_paths.add(resolved_path)
                splits[-1].append(example)
    if not seen_paths:
        fix = "add labelled frames"
        if (dataset.root / PROPOSALS_DIRECTORY).is_dir():
            fix = "accept some of its proposals in `waldo label`"
        raise WaldoError(f"{dataset.root} has no labelled images; {fix}")
    image_paths = filter(is_image, _list_files(dataset.root))
    warnings = list(dataset.warnings)
    if unused_paths := [path for path in image_paths if path.resolve() not in seen_paths]:
        names = _format_paths(unused_paths, dataset.root)
        warnings.append(f"Images that belong to no split are not used: {names}")
    for warning in warnings:
        _logger.warning(warning)
    return replace(dataset, train=splits[0], val=splits[1], test=splits[2], warnings=warnings)


def filter_readable_examples(examples: list[Example], report: InputReport) -> list[Example]:
    """Drop the examples whose image cannot be decoded, and name each in `report`."""
    if not examples:
        return []
    group = InputGroup("data set", tuple(example.image_path for example in examples))
    readable_paths = {input_frame.path for input_frame in read_input_frames([group], report)}
    if not readable_paths:
        raise WaldoError(f"no image of a split can be read: {format_names(report.errors)}")
    return [example for example in examples if example.image_path in readable_paths]


def apply_to_frame(example: Example, function: Callable[[Frame], T]) -> T:
    """Call `function` on the example's frame, adding the image path to any decoding error."""
    frame = read_image(example.image_path)
    try:
        return function(frame)
    except BadFrameError as error:
        raise WaldoError(f"{example.image_path}: {error}; replace or remove it") from error


def _read_any_format(path: Path, may_descend: bool = True) -> Dataset:
    if path.suffix.lower() == ".json" and path.is_file():
        directory = path.absolute().parent
        is_nested = directory.name.lower() == "annotations"
        return read_coco_dataset(directory.parent if is_nested else directory, [path.absolute()])
    layout = read_layout(path)
    if not layout.classes:
        if json_paths := find_coco_files(layout.root):
            return read_coco_dataset(layout.root, json_paths)
        if may_descend and (inner_directory := _find_sole_subdirectory(layout.root)):
            return _read_any_format(inner_directory, may_descend=False)
    return _read_label_files(layout)


def _find_sole_subdirectory(root: Path) -> Path | None:
    """Return the extra directory level that unzipping adds, if `root` has one."""
    entries = list_entries(root)
    if len(entries) != 1 or entries[0].name.lower() in _STRUCTURE_DIRECTORY_NAMES:
        return None
    return entries[0] if entries[0].is_dir() else None


def _read_label_files(layout: DatasetLayout) -> Dataset:
    """By YOLO's convention, an image with no label file has no objects."""
    root, pair_files = layout.root, cache(pair_label_files)
    label_paths: dict[Path, Path | None] = {}
    split_images: dict[str, list[Path]] = {split: [] for split in layout.split_paths}
    for split, split_paths in layout.split_paths.items():
        for split_path in split_paths:
            image_paths = list(list_split_images(split_path))
            for path in image_paths:
                label_paths[path] = pair_files(path.parent).label_paths.get(path.name)
            split_images[split] += image_paths
    classes = layout.classes or _collect_voc_classes(root, list(filter(None, label_paths.values())))
    pairings = [pair_files(directory) for directory in dict.fromkeys(p.parent for p in label_paths)]
    unlabelled_paths = [path for path, label_path in label_paths.items() if label_path is None]
    all_files = _list_files(root)
    image_directories = {path.parent for path in [*filter(is_image, all_files), *label_paths]}
    paired_paths = {
        path.absolute()
        for pairing in map(pair_files, image_directories)
        for path in (*pairing.label_paths.values(), *pairing.shadowed_paths)
    }
    adjacent_paths = {path.absolute() for pairing in pairings for path in pairing.unpaired_paths}
    unpaired_paths = sorted(
        filter(contains_labels, {*adjacent_paths, *map(Path.absolute, all_files)} - paired_paths)
    )
    unpaired_names = _format_paths(unpaired_paths, root)
    if unpaired_paths and not label_paths:
        raise WaldoError(_describe_missing_images(root))
    if unlabelled_paths and adjacent_paths.intersection(unpaired_paths):
        raise WaldoError(
            f"{root} has label files that match no image ({unpaired_names}), and images with no "
            f"label file ({_format_paths(unlabelled_paths, root)}); rename or remove the former"
        )
    for image_paths in split_images.values():
        if image_paths and not any(label_paths[path] for path in image_paths):
            raise WaldoError(
                f"no image in {image_paths[0].parent} has a label file, such as "
                f"{get_label_path(image_paths[0])}; create empty ones if they show no objects"
            )
    shadowed_paths = [path for pairing in pairings for path in pairing.shadowed_paths]
    warnings = [
        f"{description}: {_format_paths(paths, root)}"
        for description, paths in (
            ("Label files that match no image are not used", unpaired_paths),
            ("Second label files of an image are not used", shadowed_paths),
            ("Images with no label file count as background", unlabelled_paths),
        )
        if paths
    ]
    train, val, test = (
        [_read_example(path, label_paths[path], classes) for path in image_paths]
        for image_paths in split_images.values()
    )
    return Dataset(root, classes, train, val, test, warnings)


def _read_example(image_path: Path, label_path: Path | None, classes: tuple[str, ...]) -> Example:
    boxes = read_label_file(label_path, classes, image_path) if label_path else make_empty_boxes()
    return Example(image_path, boxes, label_path is not None)


def _collect_voc_classes(root: Path, label_paths: list[Path]) -> tuple[str, ...]:
    """Return the sorted class names of a data set that has no class list."""
    if yolo_path := next((path for path in label_paths if path.suffix.lower() == ".txt"), None):
        raise WaldoError(
            f"{root} has no data.yaml or classes.txt to name the classes of {yolo_path.name}; "
            "create classes.txt, with one name on each line"
        )
    if xml_paths := [path for path in label_paths if path.suffix.lower() == ".xml"]:
        return validate_class_names(
            sorted(set().union(*map(read_voc_class_names, xml_paths))), root
        )
    all_files = _list_files(root)
    if any(map(contains_labels, all_files)) and not any(map(is_image, all_files)):
        raise WaldoError(_describe_missing_images(root))
    other_paths = [path for path in all_files if not is_image(path)]
    contents = f" (it has {_format_paths(other_paths, root)})" if other_paths else ""
    raise WaldoError(
        f"{root} is not a YOLO, COCO or Pascal VOC data set{contents}; export it as one of those"
    )


def _describe_missing_images(root: Path) -> str:
    return (
        f"{root} has label files but no images; export the data set with its images, "
        f"or copy them to {root / 'images'}"
    )


def _list_files(root: Path) -> list[Path]:
    return [path for _, paths in walk_directories(root) for path in paths]


def _format_paths(paths: Iterable[Path], root: Path) -> str:
    prefix = f"{root.absolute().as_posix()}/"
    return format_names([path.absolute().as_posix().removeprefix(prefix) for path in paths])
