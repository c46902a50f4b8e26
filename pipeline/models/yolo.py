"""Inference with an Ultralytics ONNX export, and decoding of its three output layouts."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.imaging.frame import Pixels
from pipeline.models.letterbox import Placement, letterbox_pixels
from pipeline.models.runtime import create_session
from pipeline.models.yolo_format import make_export_error, read_yolo_metadata
from pipeline.system.jit import compiled
from pipeline.targets import Targets, make_targets

_MAX_CANDIDATES, _MAX_TARGETS = 4096, 300
_DEFAULT_MAX_IOU, _LEGACY_MAX_IOU = 0.7, 0.45  # The defaults of Ultralytics' own predictors.
_MAX_REASON_LENGTH = 200

Output = NDArray[np.floating[Any]]
"""The model's first output, without its batch axis."""
Candidates = NDArray[np.float64]
"""(count, 6): left, top, right and bottom in pixels of the network's input, score and class."""
_LEFT, _TOP, _RIGHT, _BOTTOM, _SCORE, _CLASS = range(6)


class YoloSession:
    """Runs a validated export. Thread-safe."""

    def __init__(self, data: bytes) -> None:
        self.metadata = read_yolo_metadata(data)
        dtype = np.float16 if self.metadata.is_float16 else np.float32
        try:
            self._session = create_session(data)
            outputs = self._run(np.zeros((1, *self.metadata.input_shape), dtype))
        except Exception as error:  # onnxruntime's exception types have no common base class.
            reason = " ".join(str(error).split())[:_MAX_REASON_LENGTH]
            raise make_export_error(f"does not run in onnxruntime ({reason})") from error
        self._decode = self._select_decoder(outputs)

    def detect_targets(self, pixels: Pixels, threshold: float, max_iou: float | None) -> Targets:
        """Return targets in the coordinates of `pixels`, in descending order of score.

        Args:
            max_iou: The limit of non-maximum suppression. None selects the exporter's default.
        """
        metadata = self.metadata
        planes, placement = letterbox_pixels(
            pixels, metadata.input_shape, is_float16=metadata.is_float16
        )
        candidates = self._decode(self._run(planes)[0][0], threshold)
        class_ids = candidates[:, _CLASS]
        is_valid = np.isfinite(candidates).all(axis=1)
        candidates = candidates[is_valid & (class_ids >= 0) & (class_ids < len(metadata.classes))]
        candidates = candidates[np.argsort(-candidates[:, _SCORE], kind="stable")[:_MAX_CANDIDATES]]
        if self._decode is not _decode_end_to_end:
            max_iou = max_iou or (_LEGACY_MAX_IOU if metadata.is_legacy else _DEFAULT_MAX_IOU)
            candidates = candidates[_compute_retained_mask(candidates, float(max_iou))]
        return _convert_to_targets(candidates[:_MAX_TARGETS], placement, *pixels.shape[:2])

    def _run(self, planes: Output) -> list[Output]:
        outputs: list[Output] = self._session.run(None, {self.metadata.input_name: planes})
        return outputs

    def _select_decoder(self, outputs: list[Output]) -> Callable[[Output, float], Candidates]:
        class_count = len(self.metadata.classes)
        is_float = len(outputs) > 0 and getattr(outputs[0], "dtype", None) in ("f2", "f4")
        match outputs[0].shape if is_float else ():
            case (1, _, 6) if not self.metadata.is_legacy:
                return _decode_end_to_end
            case (1, row_count, _) if row_count == 4 + class_count:
                return _decode_anchor_free
            case (1, _, column_count) if column_count == 5 + class_count:
                return _decode_with_objectness
            case shape:
                raise make_export_error(
                    f"has the output shape {shape}, which does not fit its {class_count} classes"
                )


def warm_up_yolo() -> None:
    """Compile the numba functions, which needs no model."""
    for is_float16 in (False, True):
        letterbox_pixels(np.zeros((2, 2), np.uint8), (1, 2, 2), is_float16=is_float16)
    _compute_retained_mask(np.zeros((2, 6)), _DEFAULT_MAX_IOU)


def _decode_end_to_end(output: Output, threshold: float) -> Candidates:
    """YOLO26, YOLOv10 and `nms=True`: rows of `Candidates`, with duplicates already removed."""
    return np.asarray(output[output[:, _SCORE] > threshold], np.float64)


def _decode_anchor_free(output: Output, threshold: float) -> Candidates:
    """YOLOv8 and YOLO11: (4 + class_count, anchor_count), with the centre, size and scores."""
    # Non-negative floats sort as their bit patterns do, and numpy's float16 maximum is slow.
    max_scores = output[4:].view(f"i{output.itemsize}").max(axis=0).view(output.dtype)
    rows = output[:, max_scores > threshold].T.astype(np.float64)
    return _build_candidates(rows[:, :4], rows[:, 4:])


def _decode_with_objectness(output: Output, threshold: float) -> Candidates:
    """YOLOv5: (anchor_count, 5 + class_count), with the centre, size, objectness and scores."""
    rows = output[output[:, 4] > threshold].astype(np.float64)
    candidates = _build_candidates(rows[:, :4], rows[:, 4:5] * rows[:, 5:])
    return candidates[candidates[:, _SCORE] > threshold]


def _build_candidates(boxes: NDArray[np.float64], scores: NDArray[np.float64]) -> Candidates:
    centres, half_sizes = boxes[:, :2], boxes[:, 2:] / 2
    return np.column_stack(
        [centres - half_sizes, centres + half_sizes, scores.max(axis=1), scores.argmax(axis=1)]
    )


def _convert_to_targets(
    candidates: Candidates, placement: Placement, height: int, width: int
) -> Targets:
    """Undo the letterbox, clip each box to the image, and drop those that lie outside it."""
    scales = (width / placement.width_px, height / placement.height_px)
    corners = candidates[:, :_SCORE].reshape(-1, 2, 2) - (placement.left_px, placement.top_px)
    corners = np.clip(corners * scales, 0, (width, height))
    # YOLO's origin is the top left pixel's corner, and Waldo's is that pixel's centre.
    centres, sizes = corners.mean(axis=1) - 0.5, corners[:, 1] - corners[:, 0]
    targets = make_targets(*centres.T, *sizes.T, *candidates[:, _SCORE:].T)
    return targets[(sizes > 0).all(axis=1)]


@compiled()
def _compute_retained_mask(candidates: Candidates, max_iou: float) -> NDArray[np.bool_]:
    """Greedy non-maximum suppression within each class. `candidates` is sorted by score."""
    is_retained, retained_count = np.ones(len(candidates), np.bool_), 0
    for index in range(len(candidates)):
        is_retained[index] &= retained_count < _MAX_TARGETS
        if not is_retained[index]:
            continue
        retained_count += 1
        box = candidates[index]
        area = (box[_RIGHT] - box[_LEFT]) * (box[_BOTTOM] - box[_TOP])
        for other_index in range(index + 1, len(candidates)):
            other = candidates[other_index]
            width = min(box[_RIGHT], other[_RIGHT]) - max(box[_LEFT], other[_LEFT])
            height = min(box[_BOTTOM], other[_BOTTOM]) - max(box[_TOP], other[_TOP])
            if other[_CLASS] == box[_CLASS] and width > 0 and height > 0:
                other_area = (other[_RIGHT] - other[_LEFT]) * (other[_BOTTOM] - other[_TOP])
                union = area + other_area - width * height
                is_retained[other_index] &= width * height <= max_iou * union
    return is_retained
