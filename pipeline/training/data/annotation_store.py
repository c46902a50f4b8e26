"""A YOLO data set that is being labelled.

    data.yaml
    train/images, train/labels            confirmed frames: the only ones that training reads
    proposals/images, proposals/labels    pending frames, with a detector's proposed boxes
    proposals/edited                      the user's edits to pending frames
    proposals/discarded                   rejected frames, retained so that none is sampled twice
    proposals/order.txt                   optional: the order of the pending frames

The directory of a frame's image determines its state, so one rename commits each transition.
A frame of another split or of a subdirectory has a name such as `val/a.jpg`, which it keeps under
`proposals`, so that it returns to the same directory.
"""

import hashlib
import os
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import count
from pathlib import Path
from typing import Self

import yaml

from pipeline.errors import WaldoError
from pipeline.imaging.frame import Frame
from pipeline.imaging.jpeg import encode_jpeg
from pipeline.sources.images import is_image
from pipeline.system.files import read_text, sync_directory, write_atomically
from pipeline.training.data.class_names import append_class_name, validate_class_names
from pipeline.training.data.directory_tree import PROPOSALS_DIRECTORY
from pipeline.training.data.label_editing import apply_box_edits
from pipeline.training.data.label_files import get_label_path, pair_label_files, read_label_file
from pipeline.training.data.labels import (
    MAX_LABEL_FILE_BYTES,
    Boxes,
    format_labels,
    make_empty_boxes,
    parse_labels,
    write_labels,
)
from pipeline.training.data.layout import read_layout
from pipeline.training.data.split_directory import SplitDirectory, open_split_directories

_NAME_PATTERN = re.compile(r"(?:[^./\\:\0][^/\\:\0]{0,254}/){0,17}[^/\\:\0]{1,255}")


class AnnotationState(StrEnum):
    PROPOSED = "proposed"
    EDITED = "edited"
    CONFIRMED = "confirmed"
    DISCARDED = "discarded"

    @property
    def is_pending(self) -> bool:
        return self in (AnnotationState.PROPOSED, AnnotationState.EDITED)


@dataclass(frozen=True, slots=True)
class Annotation:
    """Everything that an edit can change about a frame."""

    state: AnnotationState
    text: str
    """The contents of its label file."""

    @property
    def revision(self) -> str:
        return hashlib.sha256(f"{self.state}{self.text}".encode()).hexdigest()[:16]


class AnnotationStore:
    """Frames are keyed by name. Each change is on disk when its call returns."""

    def __init__(self, path: Path) -> None:
        """Open an existing data set, whichever tool created it."""
        self._path = path
        self.lock = threading.RLock()
        """Hold it to make several calls atomic."""
        self.reload_layout()

    @classmethod
    def open_or_create(cls, path: Path, classes: Sequence[str]) -> Self:
        """Open a data set, first creating it with `classes` if `path` is missing or empty."""
        if not path.exists() or (path.is_dir() and not any(path.glob("[!.]*"))):
            names = validate_class_names(classes, "the new data set")
            text = yaml.safe_dump(
                {"train": "train/images", "names": list(names)}, allow_unicode=True
            )
            write_atomically(path / "data.yaml", text.encode())
            (path / "train" / "images").mkdir(parents=True, exist_ok=True)
        return cls(path)

    def reload_layout(self) -> None:
        """Read the classes and splits again, as another process may have changed them."""
        with self.lock:
            layout = read_layout(self._path)
            if not layout.classes:
                raise WaldoError(
                    f"{layout.root} has no data.yaml or classes.txt, so it is not a YOLO data set; "
                    "labelling edits only that format"
                )
            self.root, self.classes = layout.root, layout.classes
            self._class_paths = layout.class_paths
            self._splits = open_split_directories(layout)
            self._proposals_directory = self.root / PROPOSALS_DIRECTORY

    def add_classes(self, names: Sequence[str]) -> list[str]:
        """Append the names that the data set lacks in any letter case, and return those."""
        added_names = []
        with self.lock:
            self.reload_layout()
            for name in names:
                if name.strip().casefold() not in map(str.casefold, self.classes):
                    for path in self._class_paths:
                        append_class_name(path, self.classes, name)
                    self.reload_layout()
                    added_names.append(self.classes[-1])
        return added_names

    def get_states(self) -> dict[str, AnnotationState]:
        """Return every frame's state: confirmed, pending, then discarded.

        Each group is in natural order, except for the frames that `save_pending_order` has sorted.
        """
        with self.lock:
            states, seen_paths = {}, set()
            for key, split in self._splits.items():
                for path in split.list_images():
                    relative_path = path.relative_to(split.directory).as_posix()
                    is_bare = key == "train" and relative_path == path.name
                    if path not in seen_paths:
                        seen_paths.add(path)
                        name = relative_path if is_bare else f"{key}/{relative_path}"
                        states[name] = AnnotationState.CONFIRMED
            ranks = self._read_ranks()
            for directory_name in ("images", "discarded"):
                directory = self._proposals_directory / directory_name
                paths = SplitDirectory(directory).list_images()
                names = [path.relative_to(directory).as_posix() for path in paths]
                for name in sorted(names, key=lambda name: ranks.get(name, len(ranks))):
                    states[name] = self.get_state(name)
            return states

    def save_pending_order(self, names: Sequence[str]) -> None:
        """List these frames first, in this order."""
        write_atomically(self._order_path, os.fsencode("".join(f"{name}\n" for name in names)))

    @property
    def pending_directory(self) -> Path:
        """The directory of the pending images. Those of other splits are in its subdirectories."""
        return self._proposals_directory / "images"

    @property
    def _order_path(self) -> Path:
        return self._proposals_directory / "order.txt"

    def _read_ranks(self) -> dict[str, int]:
        """The order is only advice, so a missing or unreadable file leaves the natural order."""
        try:
            names = read_text(self._order_path, MAX_LABEL_FILE_BYTES).splitlines()
        except WaldoError:
            return {}
        return {name: rank for rank, name in enumerate(names)}

    def list_all_images(self) -> list[Path]:
        """Return every image, including those of the validation and test splits."""
        return [self.get_image_path(name) for name in self.get_states()]

    def get_state(self, name: str) -> AnnotationState:
        state, _ = self._locate_image(name)
        if state is AnnotationState.PROPOSED and self._get_edited_label_path(name).is_file():
            return AnnotationState.EDITED
        return state

    def get_image_path(self, name: str) -> Path:
        """Return a frame's image file. Raise for any other `name`, such as a relative path."""
        return self._locate_image(name)[1]

    def read_annotation(self, name: str) -> Annotation:
        with self.lock:
            path, text = self._find_label_path(name), ""
            if path and path.suffix.lower() == ".txt":
                text = read_text(path, MAX_LABEL_FILE_BYTES)
            elif path:
                text = format_labels(self.read_boxes(name), len(self.classes))
            return Annotation(self.get_state(name), text)

    def read_boxes(self, name: str) -> Boxes:
        with self.lock:
            if path := self._find_label_path(name):
                return read_label_file(path, self.classes, self.get_image_path(name))
            return make_empty_boxes()

    def find_frame(self, frame: Frame, stem: str) -> str | None:
        """Return the name of the identical image that `add_frame` stored for `stem`, if any."""
        stem, data = _sanitize_stem(stem), _encode_frame(frame)
        names = (name for name in self.get_states() if Path(name).name.startswith(stem))
        return next(
            (name for name in names if self.get_image_path(name).read_bytes() == data), None
        )

    def add_frame(self, frame: Frame, stem: str, proposed_boxes: Boxes) -> str:
        """Add an upright frame as pending, and return its unique name, derived from `stem`."""
        stem = _sanitize_stem(stem)
        with self.lock:
            used_stems = self._list_used_stems()
            stems = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
            name = next(stem for stem in stems if stem.casefold() not in used_stems) + ".jpg"
            write_labels(self._get_proposed_label_path(name), proposed_boxes, len(self.classes))
            write_atomically(self._proposals_directory / "images" / name, _encode_frame(frame))
            return name

    def propose_boxes(self, name: str, boxes: Boxes) -> bool:
        """Replace a frame's boxes only if its state is PROPOSED, and return whether it was."""
        with self.lock:
            if is_proposed := self.get_state(name) is AnnotationState.PROPOSED:
                write_labels(self._get_proposed_label_path(name), boxes, len(self.classes))
            return is_proposed

    def save_boxes(self, name: str, boxes: Boxes) -> None:
        """Store the user's boxes. A pending frame stays pending until `accept_frame`."""
        with self.lock:
            text = apply_box_edits(self.read_annotation(name).text, boxes, len(self.classes))
            self._write_label_text(name, text)

    def restore_annotation(self, name: str, annotation: Annotation) -> None:
        """Undo every edit since `read_annotation` returned `annotation`."""
        with self.lock:
            if self.read_annotation(name).text != annotation.text:
                parse_labels(annotation.text, len(self.classes), name)
                self._write_label_text(name, annotation.text)
            self.set_state(name, annotation.state)
            if annotation.state is AnnotationState.PROPOSED:
                write_atomically(self._get_proposed_label_path(name), annotation.text.encode())
                self._get_edited_label_path(name).unlink(missing_ok=True)

    def set_state(self, name: str, state: AnnotationState) -> None:
        """Accept, discard or reopen a frame. Its labels decide between the two pending states."""
        if state is AnnotationState.CONFIRMED:
            self.accept_frame(name)
        elif state is AnnotationState.DISCARDED:
            self.discard_frame(name)
        else:
            self.reopen_frame(name)

    def accept_frame(self, name: str) -> None:
        """Confirm a frame with its current labels, so that training uses it."""
        with self.lock:
            if not self._is_confirmed(name):
                self.read_boxes(name)  # Validate them.
                split, image_path = self._get_confirmed_location(name)
                text = self.read_annotation(name).text
                write_atomically(get_label_path(image_path), text.encode())
                _move_file(self.get_image_path(name), image_path)
                split.set_listed(image_path, True)
                self._get_proposed_label_path(name).unlink(missing_ok=True)
                self._get_edited_label_path(name).unlink(missing_ok=True)

    def accept_pending_frames(self) -> int:
        """Confirm every pending frame, and return their count."""
        names = [name for name, state in self.get_states().items() if state.is_pending]
        for name in names:
            self.accept_frame(name)
        return len(names)

    def reopen_frame(self, name: str) -> None:
        """Undo `accept_frame` or `discard_frame`: the frame is pending again, with its boxes."""
        self._move_to_proposals(name, "images")

    def discard_frame(self, name: str) -> None:
        """Exclude a frame from training, without deleting its image or its boxes."""
        self._move_to_proposals(name, "discarded")

    def _is_confirmed(self, name: str) -> bool:
        return self.get_state(name) is AnnotationState.CONFIRMED

    def _move_to_proposals(self, name: str, directory_name: str) -> None:
        with self.lock:
            image_path = self.get_image_path(name)
            destination = self._proposals_directory / directory_name / name
            if not self._is_confirmed(name):
                _move_file(image_path, destination)
                return
            label_paths = pair_label_files(image_path.parent).label_paths
            label_path = label_paths.pop(image_path.name, None)
            edited_path = self._get_edited_label_path(name)
            write_atomically(edited_path, self.read_annotation(name).text.encode())
            self._get_confirmed_location(name)[0].set_listed(image_path, False)
            _move_file(image_path, destination)
            if label_path and label_path not in label_paths.values():  # a.jpg and a.png share one.
                if label_path.suffix.lower() == ".txt":
                    label_path.unlink()
                else:
                    _move_file(label_path, edited_path.with_suffix(label_path.suffix))

    def _locate_image(self, name: str) -> tuple[AnnotationState, Path]:
        if _NAME_PATTERN.fullmatch(name) and is_image(Path(name)):
            candidates = {
                AnnotationState.CONFIRMED: self._get_confirmed_location(name)[1],
                AnnotationState.PROPOSED: self._proposals_directory / "images" / name,
                AnnotationState.DISCARDED: self._proposals_directory / "discarded" / name,
            }
            for state, path in candidates.items():
                if os.path.isfile(path):  # noqa: PTH113 (never raises)
                    return state, path
        raise WaldoError(f"{self.root} has no frame named {name[:200]!r}")

    def _get_confirmed_location(self, name: str) -> tuple[SplitDirectory, Path]:
        key, _, relative_path = name.partition("/")
        if not (relative_path and key in self._splits):
            key, relative_path = "train", name
        return self._splits[key], self._splits[key].directory / relative_path

    def _find_label_path(self, name: str) -> Path | None:
        state, image_path = self._locate_image(name)
        if state is not AnnotationState.CONFIRMED:
            paths = self._get_edited_label_path(name), self._get_proposed_label_path(name)
            return next(filter(Path.is_file, paths), None)
        if (path := get_label_path(image_path)).is_file():
            return path
        return pair_label_files(image_path.parent).label_paths.get(image_path.name)

    def _write_label_text(self, name: str, text: str) -> None:
        """A Pascal VOC file is left unchanged, and a YOLO file then takes precedence over it."""
        path = self._find_label_path(name)
        if not self._is_confirmed(name):
            path = self._get_edited_label_path(name)
        elif path is None or path.suffix.lower() != ".txt":
            path = get_label_path(self.get_image_path(name))
        write_atomically(path, text.encode())

    def _get_proposed_label_path(self, name: str) -> Path:
        return (self._proposals_directory / "labels" / name).with_suffix(".txt")

    def _get_edited_label_path(self, name: str) -> Path:
        return (self._proposals_directory / "edited" / name).with_suffix(".txt")

    def _list_used_stems(self) -> set[str]:
        """Names that differ only in suffix, or in case (Windows, macOS), share a label file."""
        train_directory = self._splits["train"].directory
        directories = [
            train_directory,
            get_label_path(train_directory / "any.jpg").parent,
            *(self._proposals_directory / name for name in ("images", "discarded")),
        ]
        return {path.stem.casefold() for directory in directories for path in directory.glob("*")}


def _sanitize_stem(stem: str) -> str:
    return re.sub(r"[^\w-]+", "_", stem)[-48:] or "frame"


def _move_file(source: Path, destination: Path) -> None:
    if source == destination:
        return
    if destination.exists():
        raise WaldoError(f"cannot move {source} to {destination}, which exists; remove one of them")
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        source.rename(destination)
        sync_directory(destination.parent)
    except OSError as error:
        raise WaldoError(f"cannot move {source} to {destination}: {error.strerror}") from error


def _encode_frame(frame: Frame) -> bytes:
    """Reuse the camera's JPEG, unless it needs rotation or has EXIF data such as a GPS position."""
    if isinstance(frame.data, bytes) and not frame.quarter_turns and b"Exif\0" not in frame.data:
        return frame.data
    return encode_jpeg(frame.decode(color=True).pixels)
