import time

import pytest

from pipeline.networktables.duplicate_publisher import DuplicatePublisherMonitor
from pipeline.networktables.robot_subscriber import RobotSubscriber
from pipeline.settings.camera import CameraSettings
from pipeline.system.alerts import AlertRegistry
from tests.support.commands import wait_until


def start_monitor(client):
    """Return a function that runs one tick, and returns the alerts."""
    camera, alerts = CameraSettings(name="front", source="0"), AlertRegistry()
    subscriber = RobotSubscriber(client, camera)
    monitor = DuplicatePublisherMonitor(client, subscriber, camera, alerts)

    def run_tick():
        subscriber.poll_commands()
        monitor.update_alerts()
        client.flush()
        return alerts.get_alerts()

    return run_tick


@pytest.mark.parametrize("protocol", ["nt4", "nt3"])
def test_alert_needs_a_second_running_publisher(robot, protocol):
    with robot.connect_client(protocol) as first, robot.connect_client(protocol) as second:
        run_first_tick = start_monitor(first)
        run_first_tick()
        run_second_tick, deadline_s = start_monitor(second), time.monotonic() + 1.2
        wait_until(lambda: run_second_tick() or time.monotonic() > deadline_s)
        assert not run_second_tick()
        wait_until(lambda: all([run_first_tick(), run_second_tick()]), 15)
        assert "also publishes camera front" in run_first_tick()[0].message
