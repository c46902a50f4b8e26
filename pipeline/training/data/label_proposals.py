"""Importing frames from recordings, videos and images into a data set, with proposed labels."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from pipeline.errors import BadFrameError
from pipeline.imaging.frame import Frame
from pipeline.processor.frame_processor import Processor
from pipeline.sources.images import is_image, read_image
from pipeline.sources.inputs import InputFrame, InputReport
from pipeline.system.cores import count_usable_cores
from pipeline.system.parallel import map_in_order
from pipeline.targets import BOX_COLUMNS, Field
from pipeline.training.data.annotation_store import AnnotationState, AnnotationStore
from pipeline.training.data.frame_sampler import Thumbnail, make_thumbnail, select_diverse_frames
from pipeline.training.data.labels import Boxes, normalize_boxes
from pipeline.training.evaluation.evaluator import get_class_id, map_detector_classes

ProgressCallback = Callable[[float], None]
"""Receives the completed fraction, from 0 to 1."""

MIN_CANDIDATE_COUNT = 1200
"""A longer input need only be sampled. This is eight frames for each second of a match."""
_MAX_CANDIDATES = 4000
_MAX_PROPOSALS_PER_FRAME = 500


class LabelProposer:
    """Converts a detector's targets to normalized, axis-aligned boxes with a data set's IDs."""

    def __init__(
        self, processor: Processor, classes: Sequence[str], default_class: str | None = None
    ) -> None:
        """Map the detector's classes to `classes`.

        A detector with at most one class proposes `default_class`. Without that, it proposes the
        class that has its own label's name, or else the first class.
        """
        self._processor, self._class_count = processor, len(classes)
        if len(processor.detector.classes) > 1:
            self._class_ids = map_detector_classes(processor.classes, list(classes))
        else:
            label = processor.classes[0].casefold()
            matching_class = next(
                (name for name in classes if name.casefold() == label), classes[0]
            )
            self._class_ids = [get_class_id(default_class or matching_class, classes)]

    def __call__(self, frame: Frame) -> Boxes:
        targets = self._processor.detect_without_geometry(frame)[:_MAX_PROPOSALS_PER_FRAME]
        class_ids = np.take(self._class_ids, targets[:, Field.CLASS].astype(int))
        tilt_rad = np.radians(np.nan_to_num(targets[:, Field.TILT_DEG]))
        cos, sin = np.abs(np.cos(tilt_rad)), np.abs(np.sin(tilt_rad))
        x, y, width, height = targets[:, BOX_COLUMNS].T
        aligned_size = width * cos + height * sin, width * sin + height * cos
        boxes_px = np.column_stack([class_ids, x, y, *aligned_size])[class_ids < self._class_count]
        return normalize_boxes(boxes_px, frame.width, frame.height)


@dataclass(frozen=True, slots=True)
class ImportResult:
    added_names: list[str]
    input_frame_count: int
    has_skipped_duplicates: bool

    def format_summary(self) -> str:
        text = f"Added {len(self.added_names)} of {self.input_frame_count} frames."
        return text + " The rest are near-duplicates." * self.has_skipped_duplicates


def import_frames(
    store: AnnotationStore,
    read_frames: Callable[[], Iterable[InputFrame]],
    propose_boxes: Callable[[InputFrame], Boxes],
    max_count: int,
    report: InputReport,
    on_progress: ProgressCallback = lambda _: None,
) -> ImportResult:
    """Add the `max_count` frames that differ most from each other and from those in `store`.

    `read_frames` is called twice: once for thumbnails, and once for the selected frames.
    """

    def summarize_frame(input_frame: InputFrame) -> Thumbnail | None:
        with report.catch_errors(input_frame.path):
            return make_thumbnail(input_frame.frame)
        return None

    thumbnails: dict[int, Thumbnail] = {}
    stride, frame_count = 1, 0
    summaries = map_in_order(summarize_frame, read_frames(), count_usable_cores())
    for index, thumbnail in enumerate(summaries):
        frame_count = index + 1
        # The frame count is unknown until this pass ends, so its progress is asymptotic.
        on_progress(0.6 * frame_count / (frame_count + MIN_CANDIDATE_COUNT))
        if index % stride == 0 and thumbnail is not None:
            thumbnails[index] = thumbnail
        if len(thumbnails) > _MAX_CANDIDATES:
            stride *= 2
            thumbnails = {key: value for key, value in thumbnails.items() if key % stride == 0}
    if not thumbnails:
        raise report.make_fatal_error()
    frame_indices = list(thumbnails)
    selection = select_diverse_frames(list(thumbnails.values()), _load_thumbnails(store), max_count)
    selected_indices = {frame_indices[index] for index in selection}
    frames = islice(read_frames(), max(selected_indices, default=-1) + 1)
    added_names = []
    for index, input_frame in enumerate(frames):
        on_progress(0.6 + 0.4 * index / frame_count)
        if index in selected_indices:
            stem = input_frame.path.stem
            if not is_image(input_frame.path):
                stem += f"_{input_frame.frame_number:06d}"  # The names sort in time order.
            added_names.append(store.add_frame(input_frame.frame, stem, propose_boxes(input_frame)))
    return ImportResult(added_names, frame_count, len(selection) < min(max_count, len(thumbnails)))


def refresh_proposals(
    store: AnnotationStore,
    propose_boxes: Callable[[Frame], Boxes],
    on_progress: ProgressCallback = lambda _: None,
    report: InputReport | None = None,
) -> int:
    """Replace the boxes of the unedited pending frames, and return the count of those frames."""
    states = store.get_states()
    names = [name for name, state in states.items() if state is AnnotationState.PROPOSED]
    updated_count, report = 0, report or InputReport()
    for index, name in enumerate(names):
        on_progress(index / len(names))
        with report.catch_errors(Path(name)):
            boxes = propose_boxes(read_image(store.get_image_path(name)))
            updated_count += store.propose_boxes(name, boxes)
    return updated_count


def _load_thumbnails(store: AnnotationStore) -> list[Thumbnail]:
    thumbnails = []
    for image_path in store.list_all_images():
        with suppress(BadFrameError):
            thumbnails.append(make_thumbnail(read_image(image_path)))
    return thumbnails
