"""The camera settings without which angles or positions are unknown."""

from typing import NamedTuple

from pipeline.config.root import Config
from pipeline.settings.camera import CameraSettings


class MissingSetting(NamedTuple):
    """A setting's dotted key, a button's label, and a message with the effect and the fix."""

    key: str
    action: str
    message: str


def find_missing_lens(camera: CameraSettings) -> MissingSetting | None:
    """Report a camera without a lens model. The synthetic scene supplies its own."""
    if camera.has_lens_model or camera.source_type == "demo":
        return None
    return MissingSetting(
        "fov_deg",
        "Set the field of view",
        f"camera {camera.name} has no fov_deg or calibration, so its targets have no angles or "
        "positions, and its Limelight and PhotonLib outputs have no target; set fov_deg to the "
        "horizontal field of view in the camera's data sheet, or set calibration",
    )


def find_missing_height(camera: CameraSettings) -> MissingSetting | None:
    """Report a camera whose mount is missing or has no height."""
    if camera.measured_mount is not None:
        return None
    return MissingSetting(
        "mount.z_m",
        "Set the lens height",
        f"camera {camera.name} has no mount.z_m, so its targets have no positions in metres; "
        "set it to the height of the lens above the floor, and set mount.pitch_up_deg",
    )


def find_missing_pose_input(config: Config, camera: CameraSettings) -> MissingSetting | None:
    """Report a camera without a calibration, if there is a layout and it starts to detect tags.

    A missing mount is not reported, because robot code may send one.
    """
    pipelines = config.list_initial_pipelines(camera)
    detects_tags = any(pipeline.detects_tags for pipeline in pipelines)
    if camera.calibration or not (config.field.layout and detects_tags):
        return None
    return MissingSetting(
        "calibration",
        "Set the calibration",
        f"camera {camera.name} has no calibration, so it gives no robot pose; "
        "calibrate it on the Calibrate page, or set calibration",
    )
