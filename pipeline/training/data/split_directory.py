"""The confirmed frames of a data set, addressed by name."""

import os
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from pipeline.system.files import read_text, write_atomically
from pipeline.training.data.directory_tree import resolve_path
from pipeline.training.data.layout import MAX_IMAGE_LIST_BYTES, DatasetLayout, list_split_images


@dataclass(frozen=True, slots=True)
class SplitDirectory:
    """A directory of a split's images. If a text file lists them, that list is kept up to date."""

    directory: Path
    list_path: Path | None = None

    def list_images(self) -> list[Path]:
        path = self.list_path or self.directory
        return list(list_split_images(path)) if path.exists() else []

    def set_listed(self, image_path: Path, is_listed: bool) -> None:
        """Add or remove the line of an image that exists."""
        if self.list_path is None:
            return
        root = self.list_path.parent
        lines = read_text(self.list_path, MAX_IMAGE_LIST_BYTES).splitlines()
        lines = [
            line
            for line in lines
            if not (image_path.name in line and resolve_path(root, line) == image_path)
        ]
        if is_listed:
            lines.append(f"./{Path(os.path.relpath(image_path, root)).as_posix()}")
        write_atomically(self.list_path, "".join(f"{line}\n" for line in lines).encode())


def open_split_directories(layout: DatasetLayout) -> dict[str, SplitDirectory]:
    """Return the directories by key: `train`, which always exists, `train-2`, `val` and so on."""
    directories = {"train": SplitDirectory(layout.root / "train" / "images")}
    for split, paths in layout.split_paths.items():
        for number, path in zip(count(1), paths, strict=False):
            key = split if number == 1 else f"{split}-{number}"
            directories[key] = _open_image_list(path) if path.is_file() else SplitDirectory(path)
    return directories


def _open_image_list(list_path: Path) -> SplitDirectory:
    parents = {path.parent for path in list_split_images(list_path)}
    directory = Path(os.path.commonpath(parents)) if parents else list_path.parent / "images"
    return SplitDirectory(directory, list_path)
