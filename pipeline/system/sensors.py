"""Hardware status: temperature, supply voltage, disks and radios."""

import shutil
from pathlib import Path

import psutil

THROTTLE_TEMPERATURE_C = 80.0
"""A Raspberry Pi throttles its CPU from this temperature."""
UNDERVOLTAGE_FIX = "power it from a regulated 5.1 V, 5 A supply, through short, thick wires"


def read_temperature_c(thermal_directory: Path = Path("/sys/class/thermal")) -> float | None:
    """Return the CPU temperature, or None if sysfs does not report it."""
    try:
        return int(_read_attribute(thermal_directory / "thermal_zone0" / "temp")) / 1000
    except ValueError:
        return None


def get_free_disk_gb(directory: Path) -> float | None:
    """Return the free space of the disk of `directory`, or of its parent if it does not exist."""
    try:
        return shutil.disk_usage(directory if directory.exists() else directory.parent).free / 1e9
    except OSError:
        return None


def is_persistent_storage(directory: Path) -> bool:
    """Return whether writes survive a reboot: the mount is not read-only, overlay or tmpfs."""
    path = directory.resolve()
    disks = [d for d in psutil.disk_partitions(all=True) if path.is_relative_to(d.mountpoint)]
    # Of two mounts at the same mount point, the later one hides the earlier.
    disk = max(reversed(disks), key=lambda d: len(d.mountpoint), default=None)
    return disk is None or not {disk.fstype, *disk.opts.split(",")} & {"ro", "overlay", "tmpfs"}


def read_undervoltage(hwmon_directory: Path = Path("/sys/class/hwmon")) -> bool | None:
    """Return whether the supply voltage was low in the last 2 s. None except on a Raspberry Pi."""
    for monitor in hwmon_directory.glob("hwmon*"):
        if _read_attribute(monitor / "name") == "rpi_volt":
            return _read_attribute(monitor / "in0_lcrit_alarm") == "1"
    return None


def list_enabled_radios(rfkill_directory: Path = Path("/sys/class/rfkill")) -> list[str]:
    """Return the types of the radios that are not blocked, such as `wlan` and `bluetooth`."""
    enabled = (
        switch
        for switch in rfkill_directory.glob("rfkill*")
        if _read_attribute(switch / "soft") == _read_attribute(switch / "hard") == "0"
    )
    return sorted({_read_attribute(switch / "type") for switch in enabled})


def _read_attribute(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
