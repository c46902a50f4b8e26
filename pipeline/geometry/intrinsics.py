"""Camera intrinsics: the lens model of a camera at a frame size."""

import math
from typing import Annotated

from pydantic import Field

from pipeline.errors import WaldoError
from pipeline.settings.base import Settings
from pipeline.settings.camera import CameraSettings

_COMMON_FRAME_SIZES = (
    *((320, 180), (320, 200), (320, 240), (640, 360), (640, 400), (640, 480), (800, 600)),
    *((960, 720), (1024, 768), (1280, 720), (1280, 800), (1280, 960), (1280, 1024)),
    *((1600, 1200), (1600, 1304), (1920, 1080), (1920, 1200)),
)
_MAX_PRINCIPAL_POINT_OFFSET = 0.08
"""From the frame's centre, as a fraction of its size."""

Positive = Annotated[float, Field(gt=0)]


class CameraIntrinsics(Settings):
    """OpenCV's pinhole model with rational distortion, in pixels of the calibration images."""

    fx: Positive
    fy: Positive
    cx: float
    cy: float
    distortion: Annotated[tuple[float, ...], Field(min_length=8, max_length=8)] = (0.0,) * 8
    """k1, k2, p1, p2, k3, k4, k5, k6."""
    size: tuple[Positive, Positive] | None = None
    """The width and height of the calibration images, if known."""
    assumes_frame_size: bool = False
    """Without `size`, apply to any frame. Only a format 1 recording's calibration sets this."""

    def scale_to_frame(self, width: int, height: int) -> "CameraIntrinsics":
        """Return the intrinsics at another resolution, or raise if they cannot be derived."""
        if self.size is None:
            if not (self.assumes_frame_size or self._identifies_frame_size(width, height)):
                raise WaldoError(
                    f"the calibration has no image size, and its principal point ({self.cx:.0f}, "
                    f"{self.cy:.0f}) does not show that it is for {width}x{height} frames; add "
                    "the width and height of the calibration images to the file"
                )
            return self
        scale_x, scale_y = width / self.size[0], height / self.size[1]
        if abs(scale_x / scale_y - 1) > 0.01:
            raise WaldoError(
                f"calibration aspect ratio ({self.size[0]:g}x{self.size[1]:g}) differs from the "
                f"frame's ({width}x{height}); use a resolution with the same aspect ratio, "
                "or calibrate at this one"
            )
        return CameraIntrinsics(
            fx=self.fx * scale_x,
            fy=self.fy * scale_y,
            cx=(self.cx + 0.5) * scale_x - 0.5,
            cy=(self.cy + 0.5) * scale_y - 0.5,
            distortion=self.distortion,
            size=(width, height),
        )

    def _identifies_frame_size(self, width: int, height: int) -> bool:
        """Whether the principal point is near this frame's centre, and not near another size's.

        Towards each other common size's centre, it must be less than a third of the way.
        """
        offset_x, offset_y = self.cx - width / 2, self.cy - height / 2
        if max(abs(offset_x) / width, abs(offset_y) / height) > _MAX_PRINCIPAL_POINT_OFFSET:
            return False
        steps = [((other[0] - width) / 2, (other[1] - height) / 2) for other in _COMMON_FRAME_SIZES]
        return all(
            3 * (offset_x * x + offset_y * y) < x * x + y * y
            for x, y in steps
            if math.hypot(x, y) > 4  # 1600x1300 and 1600x1304 are the same mode.
        )


def compute_intrinsics(
    camera: CameraSettings, calibration: CameraIntrinsics | None, width: int, height: int
) -> CameraIntrinsics | None:
    """Return the lens model for unrotated frames of this size, or None if the camera has none.

    Raises:
        WaldoError: `calibration` does not apply to this size.
    """
    if calibration is not None:
        return calibration.scale_to_frame(width, height)
    if camera.fov_deg is None:
        return None
    focal_px = width / 2 / math.tan(math.radians(camera.fov_deg) / 2)
    return CameraIntrinsics(fx=focal_px, fy=focal_px, cx=(width - 1) / 2, cy=(height - 1) / 2)
