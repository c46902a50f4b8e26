"""The detector interface."""

from abc import ABC, abstractmethod
from typing import ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from pipeline.geometry.floor_view import FloorGeometry
from pipeline.imaging.frame import Frame
from pipeline.messages.clusters import NO_POINTS, FloorPoints
from pipeline.settings.pipeline import PipelineSettings
from pipeline.targets import Targets

SettingsT = TypeVar("SettingsT", bound=PipelineSettings)


class Detections(NamedTuple):
    """A frame's targets, and samples of the piles that hold more pieces than were detected."""

    targets: Targets
    pile_points: FloorPoints = NO_POINTS


class Detector(ABC, Generic[SettingsT]):
    """Detects targets in a frame, without reading a clock, the network or the disk.

    A detector holds no state between frames, and must be thread-safe.
    """

    settings_class: ClassVar[type[PipelineSettings]]
    classes: tuple[str, ...] = ()
    """The name of each class id. Empty if the detector does not classify its targets."""

    def __init__(self, settings: SettingsT, model: bytes | None = None) -> None:
        """`model` is the content of the `settings.model` file. An invalid one raises WaldoError."""
        self.settings = settings

    @abstractmethod
    def detect(self, frame: Frame) -> Targets:
        """Return a new table, in pixels of the full rotated frame, by descending score (>= 0)."""

    def detect_on_floor(self, frame: Frame, floor: FloorGeometry) -> Detections:
        """Called instead of `detect` when the pieces' size in each row is known."""
        return Detections(self.detect(frame))

    def warm_up(self) -> None:
        """Call the compiled loops that a frame without targets would not reach."""

    @abstractmethod
    def feature_map(self, frame: Frame) -> NDArray[np.float32]:
        """Return the detector's 2-D response to the cropped frame, for display."""
