"""From views of a board to a lens calibration, or to the reason why they do not determine one."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from pipeline.calibration.board_detector import BoardView
from pipeline.calibration.coverage import Coverage, measure_coverage, select_views
from pipeline.calibration.lens_fit import (
    DISTORTION_MODELS,
    STANDARD_MODEL,
    LensFit,
    fit_lens,
    remove_outliers,
    select_model,
)
from pipeline.calibration.lens_uncertainty import estimate_ray_uncertainty
from pipeline.calibration.robust_regression import Float64Array
from pipeline.errors import WaldoError
from pipeline.geometry.intrinsics import CameraIntrinsics

MIN_VIEW_COUNT = 8
MAX_VIEW_COUNT = 60
MAX_MEDIAN_UNCERTAINTY_DEG = 1.0
# Without tilt, a near board through a wide lens looks like a far one through a narrow lens.
_MIN_TILT_DEG = 10
# As a fraction of the image's long side: 2 px in 1280.
_MAX_RELATIVE_ERROR = 0.0016


class UndeterminedLensError(WaldoError):
    """The message says which views to add."""


@dataclass(frozen=True, slots=True)
class LensCalibration:
    intrinsics: CameraIntrinsics
    size: tuple[int, int]
    model_name: str
    view_count: int
    held_out_error_px: float
    uncertainty_deg: Float64Array
    """The RMS error of a ray's direction, on a grid over the image. It may be infinite."""
    coverage: Coverage

    def summarize(self) -> list[str]:
        """Return the result in a few sentences."""
        lens, grid = self.intrinsics, self.uncertainty_deg
        center_deg = grid[len(grid) // 2, grid.shape[1] // 2]
        worst = f"{grid.max():.2f}" if np.isfinite(grid.max()) else "unknown"
        lines = [
            f"{self.size[0]}x{self.size[1]}: focal length {lens.fx:.1f} px, principal point "
            f"({lens.cx:.1f}, {lens.cy:.1f}), distortion model {self.model_name}.",
            f"{self.view_count} views, with an error of {self.held_out_error_px:.2f} px when "
            "held out.",
            f"Uncertainty in degrees: {center_deg:.2f} at the centre, {np.median(grid):.2f} in a "
            f"typical direction, {worst} at worst.",
        ]
        if instructions := self.coverage.list_instructions():
            lines.append(f"To improve it: {'; '.join(instructions)}.")
        return lines

    def to_json(self) -> bytes:
        """Return the calibration file."""
        lens = self.intrinsics
        document = {
            "width": self.size[0],
            "height": self.size[1],
            "camera_matrix": [[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]],
            "distortion": lens.distortion if any(lens.distortion[5:]) else lens.distortion[:5],
            "view_count": self.view_count,
            "held_out_error_px": round(self.held_out_error_px, 3),
            "uncertainty_deg": [
                [round(value, 4) if np.isfinite(value) else None for value in row]
                for row in self.uncertainty_deg.tolist()
            ],
        }
        lines = (f'  "{key}": {json.dumps(value)}' for key, value in document.items())
        return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def calibrate_lens(views: Sequence[BoardView], size: tuple[int, int]) -> LensCalibration:
    """Fit a lens to views from images of that width and height."""
    views = select_views(views, size, MAX_VIEW_COUNT)
    _check_views(views, size)
    try:
        initial = fit_lens(views, size, STANDARD_MODEL)
        # The richest model judges the outliers, so that a wide lens keeps its outer corners.
        views = remove_outliers(fit_lens(views, size, DISTORTION_MODELS[-1], initial))
        coverage = _check_views(views, size)
        fits = [fit_lens(views, size, model, initial) for model in DISTORTION_MODELS]
        fit, error_px = select_model(fits)
        uncertainty_deg = estimate_ray_uncertainty(fit, _get_next_fit(fits, fit))
    except (cv2.error, np.linalg.LinAlgError) as error:
        raise _make_error("the fit is degenerate", measure_coverage(views, size)) from error
    if not error_px < _MAX_RELATIVE_ERROR * max(size):
        raise UndeterminedLensError(
            f"no single lens explains these views: the error on held-out views is {error_px:.1f} "
            "px. Use one camera with a fixed focus, and a flat board"
        )
    if not (median_deg := np.median(uncertainty_deg)) < MAX_MEDIAN_UNCERTAINTY_DEG:
        raise _make_error(f"a typical ray is uncertain by {median_deg:.1f} degrees", coverage)
    return LensCalibration(
        fit.to_intrinsics(), size, fit.model.name, len(views), error_px, uncertainty_deg, coverage
    )


def _get_next_fit(fits: Sequence[LensFit], fit: LensFit) -> LensFit:
    """Return the fit of the next richer model, or for the richest, of the one before it."""
    index = DISTORTION_MODELS.index(fit.model)
    return fits[index + 1 if index + 1 < len(fits) else index - 1]


def _check_views(views: Sequence[BoardView], size: tuple[int, int]) -> Coverage:
    coverage = measure_coverage(views, size)
    if (tilt_deg := max(coverage.max_tilts_deg)) < _MIN_TILT_DEG:
        raise _make_error(f"the board is tilted by at most {tilt_deg:.0f} degrees", coverage)
    if len(views) < MIN_VIEW_COUNT:
        reason = f"only {len(views)} are sharp and distinct, and {MIN_VIEW_COUNT} are the minimum"
        raise _make_error(reason, coverage)
    return coverage


def _make_error(reason: str, coverage: Coverage) -> UndeterminedLensError:
    instructions = coverage.list_instructions() or ["hold the board nearer, at other tilts"]
    return UndeterminedLensError(
        f"the views do not determine the lens: {reason}. Add views: {'; '.join(instructions)}"
    )
