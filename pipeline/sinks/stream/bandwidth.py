"""One bandwidth limit, shared equally by all clients of all cameras."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_PAYLOAD_FRACTION = 0.85
"""The remainder is for Ethernet, IP and TCP headers and acknowledgements."""


class BandwidthLimiter:
    """Divides `mbit_per_s` among the active clients. Thread-safe."""

    def __init__(self, mbit_per_s: float) -> None:
        self._bytes_per_s = mbit_per_s * 1e6 / 8 * _PAYLOAD_FRACTION
        self._client_count = 0
        self._lock = threading.Lock()

    @property
    def share_bytes_per_s(self) -> float:
        """The data rate available to each client."""
        return self._bytes_per_s / max(1, self._client_count)

    def throttle(self, size_bytes: int) -> None:
        """Reserve a share, and sleep for the time that `size_bytes` takes at its data rate."""
        with self.reserve_share():
            time.sleep(size_bytes / self.share_bytes_per_s)

    @contextmanager
    def reserve_share(self) -> Iterator[None]:
        """Count as one client for the duration of the `with` block."""
        with self._lock:
            self._client_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._client_count -= 1
