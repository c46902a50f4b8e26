"""The clock of all live timestamps."""

import ntcore


def get_time_us() -> int:
    """Read the monotonic clock of cscore's timestamps, which ntcore converts to robot time."""
    return ntcore._now()
