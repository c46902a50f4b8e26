"""A disk that is small enough to fill."""

import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def mount_small_disk(directory, size_mb):
    """Mount a tmpfs at a new directory, and yield it. Yield None if mounting is not permitted."""
    directory.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", f"size={size_mb}m", "tmpfs", directory]
    if sys.platform != "linux" or subprocess.run(command, capture_output=True).returncode:
        yield None
        return
    try:
        yield directory
    finally:
        subprocess.run(["umount", "--lazy", directory], check=True)
