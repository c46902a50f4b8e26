"""Conversion of the settings in older recordings to ones that reproduce their results."""

from pipeline.geometry.intrinsics import CameraIntrinsics
from pipeline.settings.camera import CameraSettings

_VERSION_1_DEFAULT_FOV_DEG = 70.0


def migrate_version_1_camera(
    camera: CameraSettings, calibration: CameraIntrinsics | None
) -> tuple[CameraSettings, CameraIntrinsics | None]:
    """Make explicit what format 1 assumed: the field of view, and a calibration's image size.

    Format 1 also kept a URL's query, which may contain credentials.
    """
    camera = camera.model_copy(update={"source": camera.display_source})
    if calibration is None and camera.fov_deg is None:
        camera = camera.model_copy(update={"fov_deg": _VERSION_1_DEFAULT_FOV_DEG})
    if calibration is not None and calibration.size is None:
        calibration = calibration.model_copy(update={"assumes_frame_size": True})
    return camera, calibration
