"""Named locks between this machine's processes. The system releases one when its holder dies."""

import errno
import hashlib
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pipeline.errors import WaldoError


@contextmanager
def hold_process_lock(name: str, conflict_message: str) -> Iterator[None]:
    """Hold the lock `name`, or raise WaldoError with `conflict_message` if it is already held."""
    lock_name = f"waldo-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:32]}.lock"
    if sys.platform == "linux":
        # An abstract socket needs no writable disk, and is shared with other users and with the
        # service, whose /tmp is private.
        with socket.socket(socket.AF_UNIX) as lock_socket:
            try:
                lock_socket.bind(f"\0{lock_name}")
            except OSError as error:
                if error.errno == errno.EADDRINUSE:
                    raise WaldoError(conflict_message) from error
                raise
            yield
    else:
        with Path(tempfile.gettempdir(), lock_name).open("ab") as file:
            try:
                if sys.platform == "win32":
                    import msvcrt

                    msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
                else:
                    import fcntl

                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                raise WaldoError(conflict_message) from error
            yield
