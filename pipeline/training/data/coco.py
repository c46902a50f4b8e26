"""COCO: one JSON file for each split, as Roboflow, CVAT and Label Studio export it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import Annotated
from urllib.parse import unquote

from natsort import natsorted
from pydantic import BaseModel, ConfigDict, FailFast, ValidationError

from pipeline.errors import WaldoError
from pipeline.sources.images import is_image
from pipeline.system.files import format_names, read_text
from pipeline.training.data.class_names import validate_class_names
from pipeline.training.data.directory_tree import (
    SPLIT_ALIASES,
    infer_split,
    list_entries,
    resolve_path,
    walk_directories,
)
from pipeline.training.data.example import Dataset, Example
from pipeline.training.data.label_files import has_other_prefix, make_pairing_key
from pipeline.training.data.pixel_boxes import PixelBox, normalize_pixel_boxes

_MAX_FILE_BYTES = 256_000_000
# CVAT writes these beside `instances_*.json`, with the same images.
_OTHER_TASK_PREFIXES = (
    "person_keypoints",
    "captions",
    "labels_",
    "image_info",
    "stuff",
    "panoptic",
)


class _Record(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True)


class _Image(_Record):
    id: str
    file_name: str
    width: float | None = None
    height: float | None = None


class _Category(_Record):
    id: str
    name: str
    supercategory: str | None = None


class _Attributes(_Record):
    rotation: float = 0.0


class _Annotation(_Record):
    image_id: str
    category_id: str
    bbox: tuple[float, float, float, float]
    attributes: _Attributes | list[object] | None = None


class _Document(_Record):
    # Without `FailFast`, the errors of a file of invalid records take 800 times its size.
    images: Annotated[list[_Image], FailFast()]
    categories: Annotated[list[_Category], FailFast()]
    annotations: Annotated[list[_Annotation], FailFast()] = []

    def list_class_names(self) -> list[str]:
        """Omit the unused parent category that Roboflow adds, named after the project."""
        used_ids = {annotation.category_id for annotation in self.annotations}
        parents = {c.supercategory for c in self.categories if c.supercategory != c.name}
        return [c.name for c in self.categories if c.id in used_ids or c.name not in parents]


def find_coco_files(root: Path) -> list[Path]:
    """Return the COCO files in `root`, its subdirectories, and their `annotations` directories."""
    directories = [root, *filter(Path.is_dir, list_entries(root))]
    directories += [directory / "annotations" for directory in directories[1:]]
    paths = [
        path
        for directory in directories
        for path in list_entries(directory)
        if path.suffix.lower() == ".json" and _is_coco_file(path)
    ]
    return [p for p in paths if not p.name.lower().startswith(_OTHER_TASK_PREFIXES)] or paths


def read_coco_dataset(root: Path, json_paths: Sequence[Path]) -> Dataset:
    """A file's name, or else its directory's, gives its split. The default is `train`."""
    documents = {path: _read_document(path) for path in json_paths}
    names = (name for document in documents.values() for name in document.list_class_names())
    classes = validate_class_names(list(dict.fromkeys(names)), json_paths[0])
    image_paths = [path for _, paths in walk_directories(root) for path in paths if is_image(path)]
    images_by_key = defaultdict(list)
    for path in image_paths:
        images_by_key[make_pairing_key(path)].append(path)
    splits: dict[str, list[Example]] = {split: [] for split in SPLIT_ALIASES}
    warnings = []
    for json_path, document in documents.items():
        examples, missing_names = [], []
        for image, pixel_boxes in _group_boxes(document, json_path):
            image_path = _find_image(image.file_name, json_path, root, images_by_key)
            if image_path is None:
                missing_names.append(image.file_name)
                continue
            try:
                size = image.width or 0, image.height or 0
                boxes = normalize_pixel_boxes(pixel_boxes, classes, image_path, size)
            except ValueError as error:
                raise WaldoError(f"{json_path}: {error}") from error
            examples.append(Example(image_path, boxes))
        if missing_names:
            message = f"{json_path} lists images that are missing: {format_names(missing_names)}"
            if not examples:
                raise WaldoError(f"{message}; export the data set with its images")
            warnings.append(message)
        split = _infer_path_split(json_path, root) or "train"
        splits[split] += natsorted(examples, key=lambda example: str(example.image_path))
    return Dataset(root, classes, splits["train"], splits["val"], splits["test"], warnings)


def _infer_path_split(path: Path, root: Path) -> str | None:
    return next(filter(None, map(infer_split, reversed(path.relative_to(root).parts))), None)


def _is_coco_file(path: Path) -> bool:
    """A truncated file counts too, so that it raises an error instead of losing its split."""
    name = path.name.lower()
    if "coco" in name or name.startswith("instances"):
        return True
    text = read_text(path, _MAX_FILE_BYTES)
    return '"file_name"' in text and '"images"' in text


def _read_document(path: Path) -> _Document:
    try:
        return _Document.model_validate_json(read_text(path, _MAX_FILE_BYTES))
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"]))
        reason = f"{location}: {first_error['msg']}" if location else first_error["msg"]
        raise WaldoError(f"{path} is not a COCO file of bounding boxes ({reason})") from error


def _group_boxes(document: _Document, path: Path) -> Iterator[tuple[_Image, list[PixelBox]]]:
    class_names = {category.id: category.name for category in document.categories}
    boxes: dict[str, list[PixelBox]] = {image.id: [] for image in document.images}
    if len(boxes) < len(document.images) or len(class_names) < len(document.categories):
        raise WaldoError(f"{path}: two images or two categories have the same id")
    for index, annotation in enumerate(document.annotations):
        if annotation.image_id not in boxes or annotation.category_id not in class_names:
            raise WaldoError(
                f"{path}: annotations.{index} has an unknown image_id "
                f"({annotation.image_id:.40}) or category_id ({annotation.category_id:.40})"
            )
        left, top, width, height = annotation.bbox
        name = class_names[annotation.category_id]
        rotation_deg = getattr(annotation.attributes, "rotation", 0.0)
        box = PixelBox(name, left, top, left + width, top + height, rotation_deg)
        boxes[annotation.image_id].append(box)
    return ((image, boxes[image.id]) for image in document.images)


def _find_image(
    file_name: str, json_path: Path, root: Path, images_by_key: dict[str, list[Path]]
) -> Path | None:
    """Search where each tool writes images, and then for a unique match in no other split."""
    subset = json_path.stem.partition("_")[2] or json_path.stem  # `instances_Train` is `Train`.
    base = json_path.parent
    base = base.parent if base.name.lower() == "annotations" and base != root else base
    for directory in (base / "images" / subset, base / subset, base / "images", base):
        path = resolve_path(directory, file_name)
        # A data set must not make Waldo read an image outside its own directory.
        if path and ".." not in path.parts[len(root.parts) :] and path.is_relative_to(root):
            return path
    name = Path(PureWindowsPath(unquote(file_name)).name)
    matches = [
        path
        for path in images_by_key.get(make_pairing_key(name), [])
        if not has_other_prefix(path, name)
        and _infer_path_split(path.parent, root) in (None, _infer_path_split(json_path, root))
    ]
    return matches[0] if len(matches) == 1 else None
