"""Prevents two processes on one machine from running the same camera."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from pipeline.config.root import Config
from pipeline.settings.camera import CameraSettings
from pipeline.system.process_lock import hold_process_lock

_DEFAULT_PORTS = (1735, 5810)
"""One server listens on both, for NT3 and NT4."""


@contextmanager
def lock_cameras(config: Config) -> Iterator[None]:
    """Raise WaldoError if another process runs one of these cameras, or publishes its topics."""
    with ExitStack() as stack:
        held_names: set[str] = set()
        for camera in config.cameras:
            message = (
                f"another Waldo on this machine already runs camera {camera.name}, or publishes "
                "its topics; stop that one first (on a coprocessor: sudo systemctl stop waldo)"
            )
            for name in set(_generate_lock_names(config, camera)) - held_names:
                stack.enter_context(hold_process_lock(name, message))
                held_names.add(name)
        yield


def _generate_lock_names(config: Config, camera: CameraSettings) -> Iterator[str]:
    if config.path is not None:
        yield f"{config.path.resolve()} {camera.name}"
    for host, port in config.networktables.addresses:
        host = "127.0.0.1" if host.lower() == "localhost" else host.lower()
        for table in (camera.topic_root, camera.limelight_root):
            yield f"{host} {'default' if port in _DEFAULT_PORTS else port} {table}"
