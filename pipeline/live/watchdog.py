"""Health monitoring: the systemd watchdog, supply voltage and unstable camera device paths."""

import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from pipeline.live.coprocessor import Coprocessor
from pipeline.sources.devices import check_distinct_devices, check_source_stability
from pipeline.system.sensors import UNDERVOLTAGE_FIX, read_undervoltage

_HARDWARE_CHECK_INTERVAL_S = 1.0


@contextmanager
def monitor_health(coprocessor: Coprocessor) -> Iterator[None]:
    """Register the hardware checks and, under systemd, the watchdog. Add the cameras first."""
    coprocessor.add_tick_callback(_HardwareMonitor(coprocessor).update_alerts)
    # Removed from the environment, so that no child process can notify systemd for this one.
    notify_socket = os.environ.pop("NOTIFY_SOCKET", None)
    if notify_socket is None:
        yield
        return
    address = "\0" + notify_socket[1:] if notify_socket.startswith("@") else notify_socket
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd_socket:
        systemd_socket.setblocking(False)

        def notify_systemd() -> None:
            with suppress(OSError):  # If the socket's buffer is full, the next tick retries.
                systemd_socket.sendto(b"READY=1\nWATCHDOG=1", address)

        coprocessor.add_tick_callback(_Watchdog(coprocessor, notify_systemd).check_heartbeats)
        yield


class _Watchdog:
    """Notifies only after every camera loop has advanced, so one blocked loop causes a timeout.

    A loop whose camera is disconnected still advances and publishes, so it causes no timeout.
    """

    def __init__(self, coprocessor: Coprocessor, notify_systemd: Callable[[], None]) -> None:
        self._coprocessor, self._notify_systemd = coprocessor, notify_systemd
        self._last_heartbeats_us = coprocessor.get_heartbeats_us()

    def check_heartbeats(self) -> None:
        heartbeats_us = self._coprocessor.get_heartbeats_us()
        pairs = zip(heartbeats_us, self._last_heartbeats_us, strict=True)
        if all(current not in (None, last) for current, last in pairs):
            self._last_heartbeats_us = heartbeats_us
            self._notify_systemd()


class _HardwareMonitor:
    """Raises the alerts that require reading /sys and /dev."""

    def __init__(self, coprocessor: Coprocessor) -> None:
        self._coprocessor = coprocessor
        self._next_check_s = 0.0

    def update_alerts(self) -> None:
        if time.monotonic() < self._next_check_s:
            return
        self._next_check_s = time.monotonic() + _HARDWARE_CHECK_INTERVAL_S
        alerts = self._coprocessor.alerts
        if read_undervoltage():  # Never cleared, so that it is still visible after the match.
            alerts.set_alert("supply", f"the supply voltage dipped; {UNDERVOLTAGE_FIX}", "warning")
        cameras = self._coprocessor.get_status().cameras
        settings = (camera.settings for camera in cameras.values())
        alerts.set_alert("devices", check_distinct_devices(settings))
        for camera_name, camera in cameras.items():
            message = check_source_stability(camera.settings)
            alerts.set_alert(f"{camera_name}/source", message, "warning")
