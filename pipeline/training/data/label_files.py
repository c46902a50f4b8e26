"""Pair the images of a directory with their YOLO or Pascal VOC label files."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from pipeline.errors import WaldoError
from pipeline.sources.images import is_image
from pipeline.training.data.directory_tree import find_entry, list_entries
from pipeline.training.data.labels import Boxes, read_labels
from pipeline.training.data.pascal_voc import read_voc_boxes

# In order of precedence. A JSON file is paired only so that reading it can name its format.
_LABEL_SUFFIXES = (".txt", ".xml", ".json")
_IMAGE_DIRECTORY_NAMES = ("images", "jpegimages")
_UPLOAD_PREFIX_PATTERN = re.compile(r"^(?:[0-9a-f]{8}(?:-|__))+")  # Label Studio adds it.
_LABEL_CONTENT_PATTERN = re.compile(
    rb"\A(?:\xef\xbb\xbf)?(?:\s|#.*\n)*+\d+(?:\.0*)?[ \t]+[\d.]+[ \t]|<annotation[\s>]"
)


@dataclass(frozen=True, slots=True)
class LabelPairing:
    label_paths: dict[str, Path]
    """By the image's file name."""
    shadowed_paths: list[Path]
    """Further label files of images that already have one."""
    unpaired_paths: list[Path]
    """The other files with a label suffix in the label directories."""


def get_label_path(image_path: Path) -> Path:
    """Return the path for a new label file: in the parallel `labels` tree, or beside the image."""
    directory, name = image_path.parent, f"{image_path.stem}.txt"
    if (directory / name).is_file() and not any(
        (parallel / name).is_file() for parallel in _list_parallel_directories(directory, "labels")
    ):
        return directory / name
    return next(_list_parallel_directories(directory, "labels"), directory) / name


def pair_label_files(image_directory: Path) -> LabelPairing:
    """Pair by stem. Files that remain are paired by `make_pairing_key`, if the key is unique."""
    image_paths = [path for path in list_entries(image_directory) if is_image(path)]
    directories = [
        *_list_parallel_directories(image_directory, "labels"),
        *_list_parallel_directories(image_directory, "annotations"),
        image_directory,
        *filter(None, [find_entry(image_directory, "labels")]),  # Ultralytics' predictions.
    ]
    entries = [path for directory in dict.fromkeys(directories) for path in list_entries(directory)]
    remaining = [
        path for suffix in _LABEL_SUFFIXES for path in entries if path.suffix.lower() == suffix
    ]
    label_paths: dict[str, Path] = {}
    shadowed_paths: list[Path] = []
    labels_by_stem = _group_paths(remaining, lambda path: path.stem)
    for image_path in image_paths:
        if matches := labels_by_stem.get(image_path.stem):
            label_paths[image_path.name] = matches[0]
            shadowed_paths += matches[1:]
    image_stems = {path.stem for path in image_paths}
    labels_by_key = _group_paths(
        [p for p in remaining if p.stem not in image_stems], make_pairing_key
    )
    unlabelled_paths = [path for path in image_paths if path.name not in label_paths]
    for key, images in _group_paths(unlabelled_paths, make_pairing_key).items():
        labels = labels_by_key.get(key, [])
        if len(images) == len(labels) == 1 and not has_other_prefix(images[0], labels[0]):
            label_paths[images[0].name] = labels_by_key.pop(key)[0]
    unpaired_paths = [path for paths in labels_by_key.values() for path in paths]
    return LabelPairing(label_paths, shadowed_paths, unpaired_paths)


def make_pairing_key(path: Path) -> str:
    """Return the stem without case, URL encoding, an upload prefix or a second image suffix."""
    stem = Path(path.stem).stem if is_image(Path(path.stem)) else path.stem
    return _UPLOAD_PREFIX_PATTERN.sub("", unicodedata.normalize("NFC", unquote(stem)).casefold())


def has_other_prefix(first: Path, second: Path) -> bool:
    """Whether both names have a prefix, and they differ: two uploads, or two dates."""
    matches = (_UPLOAD_PREFIX_PATTERN.match(path.name.lower()) for path in (first, second))
    return len({match[0][:8] for match in matches if match}) > 1


def contains_labels(path: Path) -> bool:
    """Tell a label file from a README, a class list or an image list, by its first bytes."""
    if path.suffix.lower() in (".txt", ".xml"):
        with suppress(OSError), path.open("rb") as file:
            return bool(_LABEL_CONTENT_PATTERN.search(file.read(1000)))
    return False


def read_label_file(path: Path, classes: Sequence[str], image_path: Path) -> Boxes:
    if path.suffix.lower() == ".json":
        raise WaldoError(
            f"{path} is a JSON label file, as from LabelMe or CreateML; "
            "save its labels as YOLO or Pascal VOC"
        )
    if path.suffix.lower() == ".xml":
        return read_voc_boxes(path, classes, image_path)
    return read_labels(path, len(classes))


def _list_parallel_directories(image_directory: Path, name: str) -> Iterator[Path]:
    """Yield the directory with `name` in place of the last `images` component, if there is one."""
    parts = image_directory.absolute().parts
    for index in reversed(range(len(parts))):
        if parts[index].lower() in _IMAGE_DIRECTORY_NAMES:
            parent = Path(*parts[:index])
            yield (find_entry(parent, name) or parent / name).joinpath(*parts[index + 1 :])
            return


def _group_paths(paths: list[Path], get_key: Callable[[Path], str]) -> dict[str, list[Path]]:
    groups = defaultdict(list)
    for path in paths:
        groups[get_key(path)].append(path)
    return groups
