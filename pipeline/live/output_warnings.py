"""Settings with which an output to the robot omits part of a result."""

from pipeline.config.root import Config
from pipeline.networktables.client import NT3_MAX_TARGET_COUNT
from pipeline.settings.camera import CameraSettings


def find_output_warnings(config: Config, camera: CameraSettings) -> list[str]:
    """Return a message with the effect and the fix for each such setting."""
    messages = [
        f"pipeline {pipeline.name} has target.max_count = {pipeline.target.max_count}, but NT3 "
        f'carries only the best {NT3_MAX_TARGET_COUNT} targets; use protocol = "nt4", or lower it'
        for pipeline in config.pipelines
        if config.networktables.protocol == "nt3"
        and pipeline.target.max_count > NT3_MAX_TARGET_COUNT
    ]
    has_tag_pipeline = any(pipeline.detects_tags for pipeline in config.pipelines)
    if camera.photonlib and has_tag_pipeline and not camera.calibration:
        messages.append(
            f"camera {camera.name} has no calibration, so PhotonLib gets no poses and every "
            "fiducial id is -1; set calibration"
        )
    return messages
