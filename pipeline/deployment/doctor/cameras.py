"""List the connected cameras, and check the configured ones."""

import os
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import cscore

from pipeline.config.root import Config
from pipeline.deployment.doctor import Finding
from pipeline.errors import BadFrameError
from pipeline.imaging.frame import Frame
from pipeline.live.missing_settings import find_missing_lens, find_missing_pose_input
from pipeline.settings.camera import CameraSettings
from pipeline.sources import v4l2
from pipeline.sources.controls import get_usable_maximum
from pipeline.sources.cscore_camera import pump_camera_events
from pipeline.sources.devices import (
    BY_PATH_DIRECTORY,
    check_source_stability,
    get_device_path,
    list_usb_cameras,
)
from pipeline.sources.factory import open_source
from pipeline.sources.video_modes import get_format_name

_CONNECT_TIMEOUT_S = 2.0
_FIRST_FRAME_TIMEOUT_S = 4.0
_CSI_DRIVERS = ("unicam", "rp1-cfe", "rkcif")
_V4L2_SYSFS_DIRECTORY = Path("/sys/class/video4linux")


def list_connected_cameras(
    by_path_directory: Path = BY_PATH_DIRECTORY, sysfs_directory: Path = _V4L2_SYSFS_DIRECTORY
) -> Iterator[Finding]:
    """Describe each USB camera, with the value to use as its `source`."""
    if sys.platform == "linux":
        findings = [_probe_v4l2_camera(device) for device in list_usb_cameras(by_path_directory)]
    else:
        findings = [
            _probe_cscore_camera(info.dev) for info in cscore.UsbCamera.enumerateUsbCameras()
        ]
    yield from findings or [Finding("no USB camera is plugged in")]
    device_names = (path.read_text() for path in sysfs_directory.glob("*/name"))
    if any(driver in name for name in device_names for driver in _CSI_DRIVERS):
        yield Finding("a CSI (ribbon) port is enabled, but Waldo reads only USB and HTTP cameras")


def _probe_v4l2_camera(device: Path) -> Finding:
    if not os.access(device, os.R_OK | os.W_OK):
        return Finding(f"{device}: permission denied", "use sudo, or join the group video")
    if (name := v4l2.query_name(device)) is None:
        return Finding(f"{device} does not respond", "reconnect it, or try another USB port")
    return describe_camera(device, name, v4l2.query_modes(device), v4l2.query_controls(device))


def _probe_cscore_camera(device_index: int) -> Finding:
    camera = cscore.UsbCamera("doctor", device_index)
    camera.setConnectionStrategy(cscore.VideoSource.ConnectionStrategy.kConnectionKeepOpen)
    deadline_s = time.monotonic() + _CONNECT_TIMEOUT_S
    while not camera.isConnected() and time.monotonic() < deadline_s:
        pump_camera_events(0.02)
    if not camera.isConnected():
        return Finding(f"camera {device_index} does not respond", "close any program that uses it")
    modes = [
        (get_format_name(mode), mode.width, mode.height, mode.fps)
        for mode in camera.enumerateVideoModes()
    ]
    controls = [
        (control.getName(), control.get(), control.getMin(), control.getMax())
        for control in camera.enumerateProperties()
        if control.isInteger()
    ]
    return describe_camera(device_index, camera.getDescription(), modes, controls)


def describe_camera(
    source: Path | int,
    name: str,
    modes: Iterable[tuple[str, int, int, int]],
    controls: Iterable[tuple[str, int | None, int, int]],
) -> Finding:
    """List a camera's frame rates per format and resolution, and its controls with their ranges.

    Args:
        modes: (format name, width, height, fps) tuples.
        controls: (name, value, minimum, maximum) tuples.
    """
    rates_by_format: dict[str, set[int]] = {}
    for format_name, width, height, fps in sorted(modes):
        rates_by_format.setdefault(f"{format_name} {width}x{height}", set()).add(fps)
    mode_lines = (
        f"{label} at {', '.join(map(str, sorted(rates)))} fps"
        for label, rates in rates_by_format.items()
    )
    control_lines = (
        f"{control_name} = {value} ({minimum} to {get_usable_maximum(name, control_name, maximum)})"
        for control_name, value, minimum, maximum in controls
    )
    return Finding(f'source = "{source}" is {name}', details=(*mode_lines, *control_lines))


def capture_test_frame(
    camera: CameraSettings, config: Config, service_active: bool
) -> tuple[Finding, Frame | None]:
    """Read one frame from a configured camera, unless it is a USB camera that the service holds."""
    is_usb, label = camera.source_type == "usb", f"camera {camera.name}"
    if is_usb and sys.platform == "linux" and not get_device_path(camera).exists():
        fix = "plug it into its configured USB port, or use a source that is listed above"
        return Finding(f"{label}: {camera.source} is not plugged in", fix), None
    if is_usb and service_active:
        return Finding(f"{label} is plugged in, and in use by the service"), None
    source = open_source(camera, config.directory)
    deadline_s = time.monotonic() + _FIRST_FRAME_TIMEOUT_S
    try:
        while time.monotonic() < deadline_s:
            pump_camera_events(0.001)
            try:
                if frame := source.read_frame(0.1):
                    return Finding(f"{label} sends {frame.width}x{frame.height} frames"), frame
            except BadFrameError as error:
                source.failure_reason = str(error)
        return Finding(f"{label} sends no frames", source.failure_reason), None
    finally:
        source.close()


def check_camera_settings(camera: CameraSettings, config: Config) -> Iterator[Finding]:
    """Report settings that give incorrect or unknown results without causing an error."""
    missing = find_missing_lens(camera) or find_missing_pose_input(config, camera)
    for warning in (check_source_stability(camera), missing.message if missing else None):
        if warning:
            text, _, fix = warning.partition("; ")
            yield Finding(text, fix)
