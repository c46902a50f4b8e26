"""Accounts for the CPU cores that no pipeline needs, so that slow pipelines can borrow them."""

import threading


class CorePool:
    """Each running pipeline of each camera reserves one core, and the rest can be borrowed.

    A slow pipeline therefore never takes the core of a fast one.
    """

    def __init__(self, core_count: int) -> None:
        self._core_count = core_count
        self._reserved_counts: dict[str, int] = {}
        self._borrowed_count = 0
        self._lock = threading.Lock()

    @property
    def has_spare_core(self) -> bool:
        """Whether `try_borrow_core` would succeed now."""
        with self._lock:
            return self._count_spare_cores() > 0

    def reserve_cores(self, camera_name: str, count: int) -> None:
        """Replace a camera's reservation."""
        with self._lock:
            self._reserved_counts[camera_name] = count

    def try_borrow_core(self) -> bool:
        """Borrow a spare core without blocking, and return whether there was one."""
        with self._lock:
            is_available = self._count_spare_cores() > 0
            self._borrowed_count += is_available
            return is_available

    def return_core(self) -> None:
        """Return a borrowed core."""
        with self._lock:
            self._borrowed_count -= 1

    def _count_spare_cores(self) -> int:
        return self._core_count - sum(self._reserved_counts.values()) - self._borrowed_count
