"""The `blob` detector: balls and other discs, at any scale."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pipeline.convolution.colors import compute_shaded_similarity, extract_green, is_monochrome
from pipeline.convolution.disc_table import DISC_SCORE
from pipeline.convolution.discs import DiscThresholds, compute_disc_responses, find_discs
from pipeline.detectors.base import Detections, Detector
from pipeline.detectors.duplicate_discs import find_duplicate_discs
from pipeline.detectors.piles import find_pile_points
from pipeline.detectors.preprocess import (
    Polarity,
    choose_reduction,
    crop_region,
    filter_pixels,
    includes_dark_targets,
    is_single_channel,
    merge_feature_maps,
)
from pipeline.detectors.shading import restore_unlit_sides
from pipeline.geometry.floor_view import (
    FLOOR_VIEW_LENGTH,
    FOCAL_PX,
    MIN_SIZE_RATIO,
    PIECE_SIZE_M,
    FloorGeometry,
)
from pipeline.imaging.frame import Frame, ImageRegion
from pipeline.settings.input import parse_color
from pipeline.settings.pipeline import PipelineSettings
from pipeline.system.jit import as_readonly_contiguous
from pipeline.targets import Field as TargetField
from pipeline.targets import Targets, make_empty_targets, make_targets

_DARK_SCORE_PENALTY = 0.15
# With `target.size_m`, frames are decoded so that a piece at this distance has at least these
# diameters. A JPEG stores colour at half resolution, so a hue channel gains little from more.
_MAX_DISTANCE_M = 10.0
_MIN_HUE_DIAMETER_PX, _MIN_GRAY_DIAMETER_PX = 6.0, 9.0


class BlobSettings(PipelineSettings):
    """Detects balls and other discs of any size, by their contrast with the background."""

    polarity: Polarity = "auto"
    """Whether targets are brighter or darker than the background. "auto" detects both, but requires
    a higher score of dark targets, because shadows and wheels are also dark."""
    min_contrast: Annotated[float, Field(ge=1, le=255)] = 16.0
    """Minimum brightness difference from the background, in gray levels (0 to 255)."""
    threshold: Annotated[float, Field(ge=0.05, le=1)] = 0.4
    """Minimum score. A fully visible ball scores 0.8 or more, and a half-occluded one about 0.5."""
    gray_fallback: bool = False
    """With a colour as `input.channel`, search by brightness in frames that have no colour, so that
    the pipeline also works on a monochrome camera."""


class BlobDetector(Detector[BlobSettings]):
    settings_class = BlobSettings

    def __init__(self, settings: BlobSettings, model: bytes | None = None) -> None:
        super().__init__(settings)
        polarity, threshold = settings.polarity, settings.threshold
        dark_penalty = _DARK_SCORE_PENALTY if polarity == "auto" else 0.0
        includes_dark = includes_dark_targets(polarity, settings.input)
        self._thresholds = DiscThresholds(
            min_contrast=settings.min_contrast,
            min_bright_score=threshold if polarity != "dark" else np.inf,
            min_dark_score=threshold + dark_penalty if includes_dark else np.inf,
            dark_penalty=dark_penalty,
        )

    def detect(self, frame: Frame) -> Targets:
        region, _ = self._preprocess_frame(frame)
        return self._find_targets(region)

    def detect_on_floor(self, frame: Frame, floor: FloorGeometry) -> Detections:
        """Search each row below the horizon, only at the scales that a piece can have there."""
        far_diameter_px = floor.view[FOCAL_PX] * floor.view[PIECE_SIZE_M] / _MAX_DISTANCE_M
        min_radius_px = MIN_SIZE_RATIO * far_diameter_px / 2
        region, is_hue = self._preprocess_frame(frame, floor.first_row, far_diameter_px)
        rows = floor.radius_limits[int(region.top_px + region.scale // 2) :: int(region.scale)]
        limits = np.maximum(rows[: len(region.pixels)], (min_radius_px, 0)) / region.scale
        targets = self._find_targets(region, as_readonly_contiguous(limits, np.float64))
        if self.settings.polarity == "dark":
            return Detections(targets)
        if not is_hue:
            floor.locate_pieces(targets)
            restore_unlit_sides(floor.view, targets)
        is_on_floor = floor.locate_pieces(targets)
        is_unique = ~find_duplicate_discs(targets, floor.view[PIECE_SIZE_M])
        targets, balls = targets[is_unique], targets[is_on_floor & is_unique]
        balls = balls.take((-balls[:, TargetField.Y]).argsort(kind="stable"), axis=0)
        placement = float(region.scale), float(region.left_px), float(region.top_px)
        return Detections(
            targets, find_pile_points(region.pixels, placement, balls, floor.view, is_hue)
        )

    def warm_up(self) -> None:
        rows, columns = np.ogrid[:48, :96]
        pixels = np.where(np.hypot(rows - 24, columns % 48 - 24) < 10, 220, 40).astype(np.uint8)
        find_discs(pixels, DiscThresholds(16.0, 0.4, np.inf, 0.0))
        restore_unlit_sides(np.zeros(FLOOR_VIEW_LENGTH), make_empty_targets())
        if self.settings.input.channel != "gray":
            rgb = as_readonly_contiguous(np.zeros((2, 2, 3)), np.uint8)
            compute_shaded_similarity(rgb, *parse_color(self.settings.input.channel))
            is_monochrome(rgb)
            extract_green(rgb)

    def feature_map(self, frame: Frame) -> NDArray[np.float32]:
        pixels = self._preprocess_frame(frame)[0].pixels
        responses = compute_disc_responses(pixels, self._thresholds)
        return merge_feature_maps(responses, pixels.shape) ** 3  # Cubed, to emphasize the peaks.

    def _find_targets(
        self, region: ImageRegion, radius_limits: NDArray[np.float64] | None = None
    ) -> Targets:
        discs = find_discs(region.pixels, self._thresholds, radius_limits)
        x, y, width, height, score = discs[:, : DISC_SCORE + 1].T
        return region.map_targets_to_frame(make_targets(x, y, width, height, score))

    def _preprocess_frame(
        self, frame: Frame, first_row: int = 0, min_diameter_px: float = np.inf
    ) -> tuple[ImageRegion, bool]:
        """Return the single-channel input from `first_row` down, and whether it is a hue channel.

        With `reduce = "auto"`, it is large enough for a disc of `min_diameter_px` in the frame.
        """
        settings, has_fallback = self.settings.input, self.settings.gray_fallback
        is_hue = settings.channel != "gray" and not (has_fallback and is_single_channel(frame))
        reduction = choose_reduction(frame, settings)
        required_px = _MIN_HUE_DIAMETER_PX if is_hue else _MIN_GRAY_DIAMETER_PX
        while settings.reduce == "auto" and 1 < reduction > min_diameter_px / required_px:
            reduction //= 2
        left, top, right, bottom = settings.crop
        needed_crop = left, min(max(top, first_row / frame.height), bottom), right, bottom
        if is_hue and has_fallback:
            needed_crop = 0, 0, 1, 1  # `is_monochrome` reads the whole frame.
        decoded = frame.decode(color=is_hue, reduction=reduction, crop=needed_crop)
        region = crop_region(decoded, settings.crop)
        skipped_row_count = int((first_row - region.top_px) // region.scale)
        skipped_row_count = min(max(skipped_row_count, 0), len(region.pixels) - 1)
        pixels = as_readonly_contiguous(region.pixels[skipped_row_count:], np.uint8)
        if is_hue:
            if has_fallback and is_monochrome(as_readonly_contiguous(decoded.pixels, np.uint8)):
                pixels, is_hue = extract_green(pixels), False
            else:
                pixels = compute_shaded_similarity(pixels, *parse_color(settings.channel))
        top_px = region.top_px + skipped_row_count * region.scale
        pixels = filter_pixels(pixels, settings)
        return ImageRegion(pixels, region.scale, region.left_px, top_px), is_hue
