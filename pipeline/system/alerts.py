"""The registry of active alerts, which feeds the log, the dashboard and the web page."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

AlertLevel = Literal["error", "warning", "info"]

_logger = logging.getLogger(__name__)
_LOG_LEVELS = {"error": logging.ERROR, "warning": logging.WARNING, "info": logging.INFO}
_MIN_LOG_INTERVAL_S = 10.0
"""An alert that flaps, or whose message contains a counter, is logged at most this often."""


@dataclass(frozen=True, slots=True)
class Alert:
    """A condition to report to the user."""

    level: AlertLevel
    message: str


class AlertRegistry:
    """Active alerts by key, such as `front/connection`. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._active: dict[str, Alert] = {}
        self._logged: dict[str, tuple[Alert | None, float]] = {}

    def set_alert(self, key: str, message: str | None, level: AlertLevel = "error") -> None:
        """Set the alert for `key`, or clear it if `message` is None."""
        if message is None and key not in self._active:
            return
        with self._lock:
            if message is None:
                self._active.pop(key, None)
            else:
                self._active[key] = Alert(level, message)

    def get_alerts(self) -> list[Alert]:
        """Return the active alerts without duplicates, most severe first."""
        with self._lock:
            alerts = dict.fromkeys(self._active.values())
        return sorted(alerts, key=lambda alert: -_LOG_LEVELS[alert.level])

    def log_changes(self, clock: Callable[[], float] = time.monotonic) -> None:
        """Log new and resolved alerts. Logging can block, so camera threads must not call this."""
        with self._lock:
            active = dict(self._active)
        for key in dict.fromkeys([*self._logged, *active]):
            alert = active.get(key)
            logged, next_log_time_s = self._logged.get(key, (None, 0.0))
            if alert is None and logged is not None:
                _logger.info("resolved: %s", logged.message)
                self._logged[key] = (None, next_log_time_s)
            elif alert is not None and alert != logged and clock() >= next_log_time_s:
                _logger.log(_LOG_LEVELS[alert.level], "%s", alert.message)
                self._logged[key] = (alert, clock() + _MIN_LOG_INTERVAL_S)
