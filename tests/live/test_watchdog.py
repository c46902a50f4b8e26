import socket
import sys
import threading
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory

import pytest

from pipeline.config.loader import read_config
from pipeline.live.coprocessor import Coprocessor
from pipeline.live.watchdog import monitor_health
from tests.support.commands import wait_until
from tests.support.robot import write_config

pytestmark = pytest.mark.skipif(
    sys.platform != "linux", reason="requires Linux for systemd and /dev"
)
CAMERAS = [
    {"source": "demo", "width": 320, "height": 200},
    {"name": "back", "source": "/dev/video251"},
]


class BlockingSink:
    """A sink that can block its camera's loop."""

    def __init__(self):
        self.released, self.blocked = threading.Event(), threading.Event()
        self.released.set()

    def send(self, snapshot):
        if not self.released.is_set():
            self.blocked.set()
            self.released.wait()

    def close(self):
        pass


@pytest.fixture(params=["path", "abstract"])
def systemd_socket(request, monkeypatch):
    with (
        TemporaryDirectory() as directory,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener,
    ):
        abstract = request.param == "abstract"
        listener.bind(f"\0{directory}" if abstract else f"{directory}/notify")
        listener.settimeout(60)
        monkeypatch.setenv("NOTIFY_SOCKET", f"@{directory}" if abstract else f"{directory}/notify")
        yield listener


@contextmanager
def run_monitored_coprocessor(directory, robot):
    config = read_config(write_config(directory, robot.get_settings(), CAMERAS))
    coprocessor, sink = Coprocessor(config), BlockingSink()
    with ExitStack() as stack:
        for camera in config.cameras:
            client = stack.enter_context(robot.connect_client())
            coprocessor.add_camera(camera, client, [sink] if camera.name == "front" else [])
        stack.enter_context(monitor_health(coprocessor))
        thread = threading.Thread(target=coprocessor.run)
        thread.start()
        try:
            yield coprocessor, sink
        finally:
            sink.released.set()
            coprocessor.stop()
            thread.join()


def wait_for_ticks(coprocessor, count):
    ticks = []
    coprocessor.add_tick_callback(lambda: ticks.append(None))
    wait_until(lambda: len(ticks) >= count)


def drain_notifications(systemd_socket):
    systemd_socket.setblocking(False)
    for count in range(1000):
        try:
            systemd_socket.recv(99)
        except BlockingIOError:
            systemd_socket.settimeout(60)
            return count
    return None


def test_watchdog_notifications_continue_without_a_camera_and_stop_when_a_loop_blocks(
    tmp_path, robot, systemd_socket
):
    with run_monitored_coprocessor(tmp_path, robot) as (coprocessor, sink):
        assert [systemd_socket.recv(99) for _ in range(3)] == [b"READY=1\nWATCHDOG=1"] * 3
        sink.released.clear()
        sink.blocked.wait()
        wait_for_ticks(coprocessor, 2)
        drain_notifications(systemd_socket)
        wait_for_ticks(coprocessor, 6)
        # The last heartbeat before the loop blocked may be reported late.
        assert drain_notifications(systemd_socket) <= 1
        sink.released.set()
        assert systemd_socket.recv(99)


def test_a_numbered_device_path_raises_a_dashboard_alert(tmp_path, robot):
    with run_monitored_coprocessor(tmp_path, robot):
        assert "by-path" in robot.wait_for_alert("/dev/video251 may be another camera")
