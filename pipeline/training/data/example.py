"""The values that every data set format is read into."""

from dataclasses import dataclass, field
from pathlib import Path

from pipeline.training.data.labels import Boxes


@dataclass(frozen=True, slots=True, eq=False)
class Example:
    """An image and the normalized bounding box of every object in it."""

    image_path: Path
    boxes: Boxes
    has_label_file: bool = True


@dataclass(frozen=True, slots=True)
class Dataset:
    """Each split is in natural sort order, and may be empty."""

    root: Path
    classes: tuple[str, ...]
    train: list[Example]
    val: list[Example]
    test: list[Example]
    warnings: list[str] = field(default_factory=list)
    """They name the files that are not used, and the images that have no label file."""
