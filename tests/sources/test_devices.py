import sys

import pytest

from pipeline.config.loader import read_config
from pipeline.errors import WaldoError
from pipeline.live.validation import validate_config_files
from pipeline.settings.camera import CameraSettings
from pipeline.sources.devices import check_source_stability, list_usb_cameras
from tests.support.robot import write_config

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="by-path symlinks exist only on Linux"
)
LEFT = "platform-xhci-hcd.0-usb-0:1:1.0-video-index0"
RIGHT = "platform-xhci-hcd.1-usb-0:2:1.0-video-index0"


@pytest.fixture
def by_path_directory(tmp_path):
    """The symlinks of a Raspberry Pi 5 with two identical cameras."""
    device_numbers = {
        LEFT: 202,
        LEFT.replace("usb", "usbv2"): 202,
        LEFT.replace("index0", "index1"): 203,
        RIGHT: 200,
        "platform-1000880000.pisp_be-video-index0": 220,
    }
    for name, number in device_numbers.items():
        (tmp_path / name).symlink_to(f"/dev/video{number}")
    return tmp_path


def test_each_camera_is_listed_once_in_port_order(by_path_directory):
    assert list_usb_cameras(by_path_directory) == [
        by_path_directory / LEFT,
        by_path_directory / RIGHT,
    ]


@pytest.mark.parametrize("source", ["/dev/video200", "200"])
def test_device_number_warning_suggests_the_by_path_name(by_path_directory, source):
    warning = check_source_stability(CameraSettings(name="front", source=source), by_path_directory)
    assert warning.endswith(f'write source = "{by_path_directory / RIGHT}"')


def test_by_id_name_warns_because_identical_cameras_share_it(by_path_directory):
    camera = CameraSettings(name="front", source="/dev/v4l/by-id/usb-Arducam-video-index0")
    assert "by-path name" in check_source_stability(camera, by_path_directory)


@pytest.mark.parametrize("source", [f"/dev/v4l/by-path/{LEFT}", "demo", "http://127.0.0.1/a"])
def test_stable_source_has_no_warning(by_path_directory, source):
    assert (
        check_source_stability(CameraSettings(name="front", source=source), by_path_directory)
        is None
    )


@pytest.mark.parametrize(
    "sources",
    [
        ("0", "/dev/video0"),
        (
            "/dev/v4l/by-path/pci-usb-0:1-video-index0",
            "/dev/v4l/by-path/pci-usbv2-0:1-video-index0",
        ),
    ],
)
def test_two_cameras_on_one_device_are_invalid(tmp_path, sources):
    cameras = [{"source": sources[0]}, {"name": "rear", "source": sources[1]}]
    with pytest.raises(WaldoError, match="cameras front and rear both use /dev/"):
        validate_config_files(read_config(write_config(tmp_path, {}, cameras)))
