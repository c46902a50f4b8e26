"""Mount calibration from a live camera's tag results."""

from collections import deque
from dataclasses import dataclass

from pipeline.calibration.mount import MountFit, fit_mount
from pipeline.calibration.mount_observation import MountObservation, make_mount_observation
from pipeline.messages.localization import PoseStatus
from pipeline.messages.result import Snapshot

_MAX_OBSERVATION_COUNT = 3000
_OBSERVATIONS_PER_FIT = 10
_PREREQUISITES = {
    PoseStatus.NO_CALIBRATION: "Calibrate the lens first.",
    PoseStatus.NO_LAYOUT: "Choose the field's layout on the live page first.",
}


@dataclass(frozen=True, slots=True)
class MountProgress:
    instruction: str = "Run an apriltag pipeline on this camera."
    fit: MountFit | None = None


class MountSession:
    """Call `add_snapshot` from one thread. Any thread may read `progress`."""

    def __init__(self) -> None:
        self.progress = MountProgress()
        self._observations: deque[MountObservation] = deque(maxlen=_MAX_OBSERVATION_COUNT)
        self._count = 0
        self._geometry: object = None

    def add_snapshot(self, snapshot: Snapshot) -> None:
        spec, localization, fit = snapshot.spec, snapshot.result.localization, self.progress.fit
        if (geometry := (spec.calibration, spec.layout, spec.field_settings)) != self._geometry:
            self._geometry, self._count, fit = geometry, 0, None
            self._observations.clear()
        time_s, odometry = snapshot.capture_time_us / 1e6, snapshot.robot_state.odometry
        if observation := make_mount_observation(localization, time_s, odometry):
            self._observations.append(observation)
            self._count += 1
            if self._count % _OBSERVATIONS_PER_FIT == 0:
                fit = fit_mount([list(self._observations)], spec.camera.mount)
            instruction = (fit.advice or "Every value is determined.") if fit else "Measuring."
        elif localization and localization.status in _PREREQUISITES:
            instruction = _PREREQUISITES[localization.status]
        else:
            instruction = "Show the camera two or more of the field's tags."
        self.progress = MountProgress(instruction, fit)
