"""Controls on each platform. A `cscore.CvSource` with properties substitutes for the camera."""

from pathlib import Path

import cscore
import pytest

from pipeline.settings.camera import CameraSettings
from pipeline.sources.controls import CameraControls, get_usable_maximum

NO_DEVICE = Path("/nonexistent")


def make_camera(**ranges):
    camera = cscore.CvSource("usb", cscore.VideoMode.PixelFormat.kBGR, 64, 48, 30)
    for name, (minimum, maximum) in ranges.items():
        camera.createIntegerProperty(name, minimum, maximum, 1, minimum, minimum)
    return camera


def make_settings(**settings):
    return CameraSettings(name="front", source="0", **settings)


class WindowsCamera:
    """As in cscore on Windows, `set` writes the previous value, and `get` reads a cache."""

    def __init__(self):
        self._camera = make_camera(raw_Exposure=(-11, -2))
        self._property, self.device_exposure = self._camera.getProperty("raw_Exposure"), "auto"
        self.enumerateProperties = lambda: [self]
        self.getDescription = self._camera.getDescription

    def __getattr__(self, name):
        return getattr(self._property, name)

    def set(self, value):
        self.device_exposure = self._property.get()
        self._property.set(value)


@pytest.mark.parametrize(
    "names",
    [
        ("auto_exposure", "raw_exposure_time_absolute", "focus_automatic_continuous"),
        ("exposure_auto", "raw_exposure_absolute", "focus_auto"),
    ],
)
def test_controls_are_set_under_old_and_new_kernel_names(names):
    camera = make_camera(**dict.fromkeys((*names, "raw_gain"), (0, 100)))
    camera.getProperty(names[2]).set(1)
    settings = make_settings(exposure=20, gain=500, white_balance=4000)
    assert CameraControls(camera, NO_DEVICE, "linux").apply_settings(settings) == [
        "white_balance cannot be set: the camera has no such control",
        "gain = 500 was not applied: the camera allows 0 to 100 in steps of 1",
    ]
    assert [camera.getProperty(name).get() for name in names] == [1, 20, 0]


def test_windows_camera_gets_the_current_value_and_stays_automatic_until_then():
    camera = WindowsCamera()
    controls = CameraControls(camera, NO_DEVICE, "win32")
    assert controls.apply_settings(make_settings(exposure="auto", white_balance="auto")) == []
    assert camera.device_exposure == "auto"
    assert controls.apply_settings(make_settings(exposure=-7)) == []
    assert camera.device_exposure == -7
    assert "allows -11 to -2" in controls.apply_settings(make_settings(exposure=50))[0]
    assert "reconnecting" in controls.apply_settings(make_settings(exposure="auto"))[0]


def test_macos_gain_is_converted_from_the_units_of_the_camera_to_a_percentage():
    camera = make_camera(gain=(0, 255))
    assert CameraControls(camera, NO_DEVICE, "darwin").apply_settings(make_settings(gain=51)) == []
    assert camera.getProperty("gain").get() == 20


@pytest.mark.parametrize(
    ("camera_name", "expected"),
    [("Arducam OV9281 USB Camera", 75), ("Arducam OV9782 USB Camera", 60), ("C920", 5000)],
)
def test_exposure_range_is_corrected_for_known_sensors(camera_name, expected):
    assert get_usable_maximum(camera_name, "Exposure Time, Absolute", 5000) == expected
