"""Set and verify a USB camera's controls through cscore."""

import math
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cscore

from pipeline.settings.camera import CameraSettings
from pipeline.sources.v4l2 import query_control_value


@dataclass(frozen=True, slots=True)
class Control:
    """A camera control."""

    label: str
    property_names: tuple[str, ...]
    """Its cscore names on recent Linux kernels, on older kernels and macOS, and on Windows."""
    v4l2_id: int


# cscore scales some controls to percentages, and exposes the unscaled values under `raw_`.
EXPOSURE = Control(
    "exposure",
    ("raw_exposure_time_absolute", "raw_exposure_absolute", "raw_Exposure", "Exposure"),
    0x9A0902,
)
AUTO_EXPOSURE = Control("automatic exposure", ("auto_exposure", "exposure_auto"), 0x9A0901)
DYNAMIC_FRAME_RATE = Control(
    "dynamic frame rate", ("exposure_dynamic_framerate", "exposure_auto_priority"), 0x9A0903
)
GAIN = Control("gain", ("raw_gain", "gain", "raw_Gain", "Gain"), 0x980913)
WHITE_BALANCE = Control("white_balance", ("white_balance_temperature", "WhiteBalance"), 0x98091A)
AUTO_WHITE_BALANCE = Control(
    "automatic white balance",
    ("white_balance_automatic", "white_balance_temperature_auto"),
    0x98090C,
)
FOCUS = Control("focus", ("focus_absolute", "Focus"), 0x9A090A)
AUTO_FOCUS = Control("autofocus", ("focus_automatic_continuous", "focus_auto"), 0x9A090C)

_AUTOMATIC_MODES = (AUTO_EXPOSURE, AUTO_WHITE_BALANCE, AUTO_FOCUS)
_EXPOSURE_MODES = (1, 3)
"""V4L2's manual mode, and aperture priority, which is the automatic mode of UVC cameras."""
_EXPOSURE_MODE_SETTLING_S = 0.05
_ARDUCAM_REPORTED_MAX_EXPOSURE = 5000
_MAX_EXPOSURE_BY_SENSOR = {"OV9281": 75, "OV9782": 60}


def get_usable_maximum(camera_name: str, control_name: str, reported_maximum: int) -> int:
    """Correct the maximum exposure that Arducam's firmware reports."""
    if reported_maximum == _ARDUCAM_REPORTED_MAX_EXPOSURE and "exposure" in control_name.lower():
        for sensor, maximum in _MAX_EXPOSURE_BY_SENSOR.items():
            if sensor in camera_name.upper():
                return maximum
    return reported_maximum


class CameraControls:
    """The controls of one connection to a camera. Each call can block in the driver."""

    def __init__(
        self, camera: cscore.VideoSource, device_path: Path, platform: str = sys.platform
    ) -> None:
        # No reference to `camera` is kept: its `CameraHandle` must hold the last one.
        self._properties = {prop.getName(): prop for prop in camera.enumerateProperties()}
        self._camera_name = camera.getDescription()
        self._device_path, self._platform = device_path, platform
        self._original_values: dict[Control, int] = {}
        """The value of each overwritten control before its first write."""
        self._has_cycled_exposure_mode = False

    def apply_settings(self, settings: CameraSettings) -> list[str]:
        """Set the controls in `settings`, and return a message for each that failed.

        A control that only earlier settings had, such as another pipeline's exposure, is restored
        on Linux, where its original value is known.
        """
        requests = list(self._generate_requests(settings))
        requested_controls = {control for control, _, _ in requests}
        for control in reversed(list(self._original_values)):  # A value before its automatic mode.
            if control not in requested_controls and self._platform == "linux":
                self._write_value(control, self._original_values[control])
                del self._original_values[control]
        if isinstance(settings.exposure, int):
            self._cycle_exposure_mode()
        messages = (self._apply_request(*request) for request in requests)
        return [message for message in messages if message]

    def _generate_requests(self, settings: CameraSettings) -> Iterator[tuple[Control, int, bool]]:
        """Yield (control, value, is_required). An automatic mode is disabled before its value."""
        yield DYNAMIC_FRAME_RATE, 0, False
        focus = settings.focus
        if focus is None:  # A calibration holds for one focus only.
            if prop := self._find_property(FOCUS):
                focus = prop.getDefault()
            else:
                yield AUTO_FOCUS, 0, False
        for value, control, mode_control, (manual_mode, automatic_mode) in (
            (settings.exposure, EXPOSURE, AUTO_EXPOSURE, _EXPOSURE_MODES),
            (settings.white_balance, WHITE_BALANCE, AUTO_WHITE_BALANCE, (0, 1)),
            (focus, FOCUS, AUTO_FOCUS, (0, 1)),
        ):
            if isinstance(value, int):
                yield mode_control, manual_mode, False
                yield control, value, True
            elif value == "auto":
                # On Windows cscore has no automatic modes, and each write makes a control manual.
                # One that was never written is still automatic.
                is_required = self._platform != "win32" or control in self._original_values
                yield mode_control, automatic_mode, is_required
        if settings.gain is not None:
            yield GAIN, settings.gain, True

    def _cycle_exposure_mode(self) -> None:
        """After a cold boot, Arducam's cameras can ignore the exposure until the mode is cycled.

        Teams rename those cameras, so this is done for every camera.
        """
        if not self._has_cycled_exposure_mode and self._find_property(AUTO_EXPOSURE):
            self._has_cycled_exposure_mode = True
            for mode in _EXPOSURE_MODES:
                self._write_value(AUTO_EXPOSURE, mode)
                time.sleep(_EXPOSURE_MODE_SETTLING_S)

    def _apply_request(self, control: Control, value: int, is_required: bool) -> str | None:
        prop = self._find_property(control)
        if prop is None:
            reason = "the camera has no such control"
            if self._platform == "win32" and control in _AUTOMATIC_MODES:
                reason = "on Windows, only reconnecting the camera restores it"
            return f"{control.label} cannot be set: {reason}" if is_required else None
        minimum, step = prop.getMin(), max(prop.getStep(), 1)
        maximum = get_usable_maximum(self._camera_name, control.label, prop.getMax())
        written_value = self._write_value(control, value)
        # cscore reports the value that it last wrote. Only Linux lets the driver be queried.
        driver_value = query_control_value(self._device_path, control.v4l2_id)
        if driver_value is None:
            is_applied = prop.get() == written_value and (value - minimum) % step == 0
        else:
            is_applied = driver_value == value
        if is_applied and (control in _AUTOMATIC_MODES or minimum <= value <= maximum):
            return None
        reported = "" if driver_value in (None, value) else f"reports {driver_value}, and "
        return (
            f"{control.label} = {value} was not applied: the camera {reported}"
            f"allows {minimum} to {maximum} in steps of {step}"
        )

    def _write_value(self, control: Control, value: int) -> int:
        """Write a value in the camera's units, and return the number that cscore was given."""
        prop = self._find_property(control)
        assert prop is not None
        self._original_values.setdefault(control, prop.get())
        if self._platform == "darwin" and control is GAIN:  # cscore takes a percentage.
            value = math.ceil(100 * (value - prop.getMin()) / max(prop.getMax() - prop.getMin(), 1))
        # On Windows cscore writes the previous value to the camera, and then stores the new one.
        for _ in range(2 if self._platform == "win32" else 1):
            prop.set(value)
        return value

    def _find_property(self, control: Control) -> cscore.VideoProperty | None:
        names = (name for name in control.property_names if name in self._properties)
        return self._properties.get(next(names, ""))
