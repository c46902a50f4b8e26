"""Check the systemd service, disk, CPU temperature, supply voltage and radios."""

import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from pipeline.config.root import Config
from pipeline.deployment.doctor import Finding
from pipeline.system import sensors

INSTALLED_CONFIG_PATH = Path("/var/lib/waldo/waldo.toml")
_MATCH_DURATION_S = 180


def query_service_state() -> dict[str, str]:
    """Return systemd's properties of waldo.service, or {} if it is not installed."""
    if shutil.which("systemctl") is None:
        return {}
    command = ["systemctl", "show", "--property=LoadState,ActiveState,UnitFileState,NRestarts"]
    lines = subprocess.run([*command, "waldo"], capture_output=True, text=True).stdout.splitlines()
    state = dict(line.split("=", 1) for line in lines)
    return state if state.get("LoadState") == "loaded" else {}


def check_service(state: dict[str, str]) -> Iterator[Finding]:
    """Check that the service is active, has not restarted, and is enabled at boot."""
    if not state:
        return
    log_hint = "see `journalctl -b -u waldo` for the cause"
    if state["ActiveState"] != "active":
        yield Finding("the service is not running", f"run `sudo systemctl start waldo`; {log_hint}")
    elif state["NRestarts"] != "0":
        yield Finding(f"the service has restarted {state['NRestarts']} times", log_hint)
    else:
        yield Finding("the service is running")
    if state["UnitFileState"] != "enabled":
        yield Finding("the service does not start at boot", "run `sudo systemctl enable waldo`")


def check_disk(config: Config) -> Iterator[Finding]:
    """Check that the recording directory is persistent and has space for one match."""
    settings = config.recording
    if settings.when == "never":
        return
    directory = config.directory / settings.directory
    free_gb = sensors.get_free_disk_gb(directory)
    if free_gb is None:
        fix = "plug that disk in, or change recording.directory"
        yield Finding(f"{directory.parent} is missing", fix)
    elif free_gb < settings.min_free_gb + settings.budget_mb_per_s * _MATCH_DURATION_S / 1000:
        fix = "delete recordings on the web page, or record to a USB drive"
        yield Finding(f"{directory} has {free_gb:.1f} GB free, too little for a match", fix)
    elif not sensors.is_persistent_storage(directory):
        fix = "make that disk writable, or set recording.directory to a writable disk"
        yield Finding(f"{directory} is read-only or in RAM, so recordings do not persist", fix)
    else:
        yield Finding(f"{directory} has {free_gb:.1f} GB free")


def check_hardware(sysfs_directory: Path = Path("/sys/class")) -> Iterator[Finding]:
    """Check the CPU temperature, supply voltage and radios, where sysfs reports them."""
    temperature_c = sensors.read_temperature_c(sysfs_directory / "thermal")
    if temperature_c is not None:
        is_throttling = temperature_c >= sensors.THROTTLE_TEMPERATURE_C
        fix = "add a heat sink and a fan" if is_throttling else None
        yield Finding(f"the CPU temperature is {temperature_c:.0f} C", fix)
    undervoltage = sensors.read_undervoltage(sysfs_directory / "hwmon")
    if undervoltage:
        yield Finding("the supply voltage is too low", sensors.UNDERVOLTAGE_FIX)
    elif undervoltage is not None:
        yield Finding("the supply voltage is sufficient")
    if radios := sensors.list_enabled_radios(sysfs_directory / "rfkill"):
        fix = "before an event, deploy with --radios off: FRC allows only the robot's own radio"
        yield Finding(f"radios are on: {', '.join(radios)}", fix)
    elif any((sysfs_directory / "rfkill").glob("rfkill*")):
        yield Finding("Wi-Fi and Bluetooth are off")
