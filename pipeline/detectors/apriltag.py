"""The `apriltag` detector: FRC field tags, with their ids and sub-pixel corners."""

from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from pydantic import Field

from pipeline.convolution.tags.contours import find_quads
from pipeline.convolution.tags.families import load_tag_family
from pipeline.convolution.tags.search import decode_quads
from pipeline.convolution.tags.threshold import DARK, binarize_image
from pipeline.detectors.base import Detector
from pipeline.detectors.preprocess import preprocess_frame
from pipeline.imaging.frame import Frame, ImageRegion
from pipeline.settings.pipeline import PipelineSettings
from pipeline.targets import Field as TargetField
from pipeline.targets import Targets

# Tags are decoded at full resolution. Only frames of 4K and above are downsampled.
_LONG_SIDE_PX = 2048
_SEED_ROW_SPACING_PX = 4
# A tag's edges have at least this contrast, as a fraction of its decision margin.
_CONTRAST_PER_MARGIN = 0.85
_MIN_CONTRAST = 5


class AprilTagSettings(PipelineSettings):
    """Detects AprilTags, with their ids and corners."""

    family: Literal["36h11", "16h5"] = "36h11"
    """The tag family. FRC has used 36h11 since 2024."""
    ids: tuple[Annotated[int, Field(ge=0, le=586)], ...] = ()
    """Report only these tag ids. An empty list reports all."""
    decimate: Annotated[int, Field(ge=1, le=8)] = 2
    """Tags smaller than 4 times this many pixels may be skipped. Higher is slightly faster."""
    min_margin: Annotated[float, Field(ge=0, le=255)] = 35.0
    """Minimum decision margin, the contrast of the decoded bits. The score is the margin / 255."""


class AprilTagDetector(Detector[AprilTagSettings]):
    settings_class = AprilTagSettings

    def __init__(self, settings: AprilTagSettings, model: bytes | None = None) -> None:
        super().__init__(settings)
        self._family = load_tag_family(settings.family)
        self._min_contrast = max(round(_CONTRAST_PER_MARGIN * settings.min_margin), _MIN_CONTRAST)

    def detect(self, frame: Frame) -> Targets:
        settings = self.settings
        region, _, quads = self._find_candidates(frame)
        tags = decode_quads(
            region.pixels, quads, *self._family, self._min_contrast, float(settings.min_margin)
        )
        if settings.ids:
            tags = tags[np.isin(tags[:, TargetField.TAG_ID], settings.ids)]
        order = np.argsort(-tags[:, TargetField.SCORE], kind="stable")
        return region.map_targets_to_frame(tags[order])

    def feature_map(self, frame: Frame) -> NDArray[np.float32]:
        """Return the candidate quads at 1, over the pixels below the threshold at 0.25."""
        region, labels, quads = self._find_candidates(frame)
        height, width = region.pixels.shape
        image = Image.fromarray((labels[1 : height + 1, 1 : width + 1] & DARK) * np.float32(0.25))
        draw = ImageDraw.Draw(image)
        for quad in quads:
            draw.polygon(quad.ravel().tolist(), fill=1)
        return np.array(image)

    def _find_candidates(
        self, frame: Frame
    ) -> tuple[ImageRegion, NDArray[np.uint8], NDArray[np.float64]]:
        region = preprocess_frame(frame, self.settings.input, long_side_px=_LONG_SIDE_PX)
        labels = binarize_image(region.pixels, self._min_contrast)
        return region, labels, find_quads(labels, _SEED_ROW_SPACING_PX * self.settings.decimate)
