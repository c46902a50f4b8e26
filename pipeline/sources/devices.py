"""Identify Linux cameras by USB port, which is stable across reboots."""

import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from pipeline.settings.camera import CameraSettings

BY_PATH_DIRECTORY = Path("/dev/v4l/by-path")


def list_usb_cameras(by_path_directory: Path = BY_PATH_DIRECTORY) -> list[Path]:
    """Return one by-path symlink for each USB camera, excluding a Pi's hardware codecs."""
    symlinks_by_device: dict[Path, Path] = {}
    # Recent udev adds a second symlink for each camera, with `usbv2` for `usb`. It sorts later.
    for symlink in sorted(by_path_directory.glob("*-usb*-video-index0")):
        symlinks_by_device.setdefault(symlink.resolve(), symlink)
    return list(symlinks_by_device.values())


def get_device_path(camera: CameraSettings) -> Path:
    """Return a USB camera's Linux device path."""
    return Path(f"/dev/video{int(camera.source)}" if camera.source.isdecimal() else camera.source)


def check_distinct_devices(cameras: Iterable[CameraSettings]) -> str | None:
    """Return an error message if two cameras name one USB device, which streams to only one."""
    names_by_device: dict[str, str] = {}
    for camera in cameras:
        if camera.source_type == "usb":
            # udev's two names for a port must also match while the camera is unplugged.
            device = re.sub(r"-usbv\d-", "-usb-", os.path.realpath(get_device_path(camera)))
            other_name = names_by_device.setdefault(device, camera.name)
            if other_name != camera.name:
                return (
                    f"cameras {other_name} and {camera.name} both use {device}; give each its own "
                    "source, or use one camera with concurrent_pipelines"
                )
    return None


def check_source_stability(
    camera: CameraSettings, by_path_directory: Path = BY_PATH_DIRECTORY
) -> str | None:
    """Return a warning if `camera.source` may refer to a different camera after a reboot."""
    if sys.platform != "linux" or camera.source_type != "usb" or "/by-path/" in camera.source:
        return None
    device_path = os.path.realpath(get_device_path(camera))
    symlinks = list_usb_cameras(by_path_directory)
    symlink = next((path for path in symlinks if os.path.realpath(path) == device_path), None)
    fix = (
        f'write source = "{symlink}"'
        if symlink
        else "use its by-path name, which `waldo doctor` lists"
    )
    return f"camera {camera.name}: {camera.source} may be another camera after a restart; {fix}"
