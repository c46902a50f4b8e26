"""The state that the robot controller publishes."""

from dataclasses import dataclass
from typing import NamedTuple

from pipeline.settings.camera import Mount


@dataclass(frozen=True, slots=True)
class MatchState:
    """The robot's mode and the current match. Recordings store these field names."""

    enabled: bool = False
    autonomous: bool = False
    on_field: bool = False
    """Whether the Field Management System (FMS) is attached."""
    event: str = ""
    match_type: int = 0
    """0 for none, 1 practice, 2 qualification, 3 elimination."""
    match_number: int = 0
    replay_number: int = 0


class Pose2d(NamedTuple):
    """A pose on the floor in the layout's frame, with the values of WPILib's struct."""

    x_m: float
    y_m: float
    yaw_rad: float


@dataclass(frozen=True, slots=True)
class RobotState:
    """What robot code reported, at one frame's capture time. It is recorded with each result."""

    odometry: Pose2d | None = None
    """The robot's own pose estimate, or None unless it is fresh."""
    heading_rad: float | None = None
    """The yaw of `odometry`, or else a fresh heading from another topic."""
    yaw_rate_rad_per_s: float = 0.0
    """The rate of `heading_rad`. The faster it is, the more a timing error matters."""
    mount: Mount | None = None
    """The mount that robot code sent. It overrides the configured one."""
    tag_filter: tuple[int, ...] = ()
    """The only tag ids that the pose may use. Empty allows all."""
    priority_tag_id: int | None = None
    """The tag that is the best target whenever it is in view."""


NO_ROBOT_STATE = RobotState()
