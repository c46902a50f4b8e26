"""What the tags in one frame determine: each tag's pose, the camera's and the robot's.

Transforms follow `geometry.transforms`. The camera's frame is the sensor's, before any rotation of
the image, so `robot_to_camera @ camera_to_tag` holds for every mount.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from pipeline.geometry.transforms import Transform


@dataclass(frozen=True, slots=True)
class TagPoses:
    """Both solutions for each target, in the order of `DetectionResult.targets`.

    A target whose corners have no solution has NaN in all its values.
    """

    camera_to_tag: NDArray[np.float64]
    """(target_count, 2, 4, 4): the best solution, then the alternate."""
    errors_px: NDArray[np.float64]
    """(target_count, 2): each solution's RMS distance between projected and detected corners."""

    @property
    def ambiguities(self) -> NDArray[np.float64]:
        """(target_count,): the best error over the alternate's, from 0 to 1."""
        return (self.errors_px[:, 0] + 1e-9) / (self.errors_px[:, 1] + 1e-9)


@dataclass(frozen=True, slots=True)
class PoseEstimate:
    """The pose of the robot, or of the camera, in the layout's frame."""

    transform: Transform
    """`field_to_robot` or `field_to_camera`."""
    covariance: NDArray[np.float64]
    """(6, 6): of x, y and z in metres, then of rotations about the field's axes in radians."""
    tag_ids: tuple[int, ...]
    """The tags that were used, in ascending order."""
    error_px: float
    """The RMS reprojection error of those tags' corners."""
    is_on_floor: bool = False
    """Whether the prior that the robot is flat on the floor was accepted."""
    uses_heading: bool = False
    """Whether the robot's heading was accepted."""

    @property
    def standard_deviations(self) -> tuple[float, float, float]:
        """Of x and y in metres, and of the yaw in degrees."""
        std_x_m, std_y_m, _, _, _, std_yaw_rad = np.sqrt(self.covariance.diagonal()).tolist()
        return std_x_m, std_y_m, float(np.degrees(std_yaw_rad))


class PoseStatus(IntEnum):
    """Why a frame has no robot pose. Robot code and recordings rely on these values."""

    SOLVED = 0
    NO_TAGS = 1
    """No tag of the layout is in view, or the robot's tag filter excludes them all."""
    AMBIGUOUS = 2
    """The view fits poses that are far apart."""
    INCONSISTENT = 3
    """The tags contradict the layout, the calibration or the mount."""
    NO_CALIBRATION = 4
    NO_LAYOUT = 5
    NO_MOUNT = 6


POSE_STATUS_DESCRIPTIONS = {
    PoseStatus.SOLVED: "solved",
    PoseStatus.NO_TAGS: "no tag of the layout is in view",
    PoseStatus.AMBIGUOUS: "the view is ambiguous",
    PoseStatus.INCONSISTENT: "the tags contradict the layout, the calibration or the mount",
    PoseStatus.NO_CALIBRATION: "the camera has no calibration",
    PoseStatus.NO_LAYOUT: "field.layout is not set",
    PoseStatus.NO_MOUNT: "the camera's mount has no z_m",
}


@dataclass(frozen=True, slots=True)
class Localization:
    """The poses from one frame of a tag pipeline. Whatever is unknown is None."""

    status: PoseStatus
    tag_poses: TagPoses | None = None
    """Needs a calibration."""
    camera_pose: PoseEstimate | None = None
    """From the tags alone, with no prior. Needs a calibration and a layout, but no mount."""
    vision_pose: PoseEstimate | None = None
    """The robot's pose without its heading as an input."""
    robot_pose: PoseEstimate | None = None
    """The robot's pose from all inputs."""
    robot_to_camera: Transform | None = None
    """The mount in effect: robot code's, or else the configured one."""
    rejected_tag_ids: tuple[int, ...] = ()
    """Tags in view that the layout lacks, or that are not where it puts them."""
