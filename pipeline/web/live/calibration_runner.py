"""The background thread that feeds one camera's snapshots to a calibration in progress."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from pipeline.errors import BadFrameError
from pipeline.messages.result import Snapshot

_MIN_PERIOD_S = 0.1
_MAX_DUTY_CYCLE = 0.4
"""The fraction of one core that it may use, so that no camera is delayed."""
_IDLE_TIMEOUT_S = 600


class CalibrationRunner:
    """Calls `add_snapshot` until it is stopped, or until no page has polled it for ten minutes."""

    def __init__(
        self,
        get_snapshot: Callable[[], Snapshot | None],
        add_snapshot: Callable[[Snapshot], None],
        is_paused: Callable[[], bool],
    ) -> None:
        self._get_snapshot, self._add_snapshot = get_snapshot, add_snapshot
        self.is_paused = is_paused
        self._stop_event = threading.Event()
        self._last_poll_s = time.monotonic()
        self._thread = threading.Thread(target=self._run, name="calibration", daemon=True)
        self._thread.start()

    def poll(self) -> bool:
        """Reset the idle timeout, and return whether the thread is still running."""
        self._last_poll_s = time.monotonic()
        return self._thread.is_alive()

    def stop(self) -> None:
        self._stop_event.set()
        self._thread.join()

    def _run(self) -> None:
        previous, delay_s = None, 0.0
        while not self._stop_event.wait(delay_s):
            if time.monotonic() - self._last_poll_s > _IDLE_TIMEOUT_S:
                return
            snapshot, start_s = self._get_snapshot(), time.thread_time()
            if snapshot and snapshot is not previous and not self.is_paused():
                with suppress(BadFrameError):
                    self._add_snapshot(snapshot)
            busy_s, previous = time.thread_time() - start_s, snapshot
            delay_s = min(max(_MIN_PERIOD_S - busy_s, busy_s / _MAX_DUTY_CYCLE - busy_s), 1.0)
