"""`yolo`: an Ultralytics detection model, exported to ONNX."""

import math
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pipeline.detectors.base import Detector
from pipeline.detectors.preprocess import preprocess_frame
from pipeline.errors import WaldoError
from pipeline.imaging.frame import Frame, ImageRegion
from pipeline.models.yolo import YoloSession
from pipeline.settings.base import FilePath
from pipeline.settings.pipeline import PipelineSettings
from pipeline.targets import BOX_COLUMNS, Targets
from pipeline.targets import Field as TargetField

_MIN_DISPLAYED_SCORE = 0.05


class YoloDetectorSettings(PipelineSettings):
    """Detects and classifies objects with an Ultralytics model: YOLOv5, v8, 11 or 26."""

    model: FilePath
    """The .onnx file from `yolo export format=onnx`."""
    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.25
    """The minimum score, between 0 and 1."""
    max_iou: Annotated[float, Field(gt=0, le=1)] | None = None
    """A box whose intersection over union with a stronger one of its class exceeds this is dropped.
    Defaults to 0.7, or 0.45 for YOLOv5. An end-to-end model, such as YOLO26, ignores it."""


class YoloDetector(Detector[YoloDetectorSettings]):
    settings_class = YoloDetectorSettings

    def __init__(self, settings: YoloDetectorSettings, model: bytes | None = None) -> None:
        super().__init__(settings)
        try:
            self._session = YoloSession(model or b"")
        except WaldoError as error:
            raise WaldoError(f"{settings.model}: {error}") from error
        self.classes = self._session.metadata.classes

    def detect(self, frame: Frame) -> Targets:
        region, settings = self._preprocess(frame), self.settings
        targets = self._session.detect_targets(region.pixels, settings.threshold, settings.max_iou)
        return region.map_targets_to_frame(targets)

    def feature_map(self, frame: Frame) -> NDArray[np.float32]:
        """The model has no heatmap, so fill each box with its score, including the weak ones."""
        pixels = self._preprocess(frame).pixels
        scores = np.zeros(pixels.shape[:2], np.float32)
        min_score = min(_MIN_DISPLAYED_SCORE, self.settings.threshold)
        for target in self._session.detect_targets(pixels, min_score, self.settings.max_iou)[::-1]:
            x, y, width, height = target[BOX_COLUMNS] + (0.5, 0.5, 0, 0)
            rows = slice(round(y - height / 2), round(y + height / 2))
            scores[rows, round(x - width / 2) : round(x + width / 2)] = target[TargetField.SCORE]
        return scores

    def _preprocess(self, frame: Frame) -> ImageRegion:
        """Automatic reduction takes the largest power of two that still fills the model's input."""
        settings = self.settings.input
        channel_count, input_height, input_width = self._session.metadata.input_shape
        if settings.reduce == "auto":
            left, top, right, bottom = settings.crop
            width, height = frame.width * (right - left), frame.height * (bottom - top)
            ratio = max(width / input_width, height / input_height, 1)
            settings = settings.model_copy(update={"reduce": 2 ** int(math.log2(ratio))})
        return preprocess_frame(frame, settings, color=channel_count == 3)
