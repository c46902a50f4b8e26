import struct
from contextlib import closing

import pytest

from pipeline.messages.robot_state import MatchState
from pipeline.networktables.factory import create_nt_client
from pipeline.networktables.robot_subscriber import RobotSubscriber
from pipeline.settings.networktables import NetworkTablesSettings
from tests.support.commands import wait_until
from tests.support.recordings import make_scene_spec
from tests.support.relay import StallingRelay


@pytest.mark.parametrize(
    ("protocol", "table", "topic", "value"),
    [
        ("nt4", "/FMSInfo", "FMSControlData", 0x33),
        ("nt3", "/FMSInfo", "FMSControlData", float(0x33)),
        ("nt4", "/DriverStation", "ControlWord", struct.pack("<Q", 1 << 56 | 1 << 58 | 3 << 60)),
        ("nt4", "/FMSInfo", "ControlWord", struct.pack("<Q", 1 << 56 | 1 << 58 | 3 << 60)),
    ],
)
def test_the_match_state_is_read_from_each_generation_of_controller(
    robot, protocol, table, topic, value
):
    for name, field_value in {
        "EventName": "CASJ",
        "MatchType": 2,
        "MatchNumber": 12,
        topic: value,
    }.items():
        robot.set_value(f"{table}/{name}", field_value)
    expected = MatchState(True, True, True, "CASJ", 2, 12, 0)
    with robot.connect_client(protocol) as client:
        subscriber = RobotSubscriber(client, make_scene_spec().camera)
        assert wait_until(lambda: subscriber.poll_commands() and subscriber.match == expected, 5)


def test_the_match_state_resets_after_a_long_disconnection(robot):
    now_s = 0
    with robot.connect_client() as client:
        subscriber = RobotSubscriber(client, make_scene_spec().camera, lambda: now_s)
        robot.set_enabled(True)
        wait_until(lambda: subscriber.poll_commands() and subscriber.match.enabled)
        robot.stop()
        wait_until(lambda: not client.is_connected())
        now_s = 12
        assert subscriber.poll_commands()
        assert subscriber.match.enabled
        now_s = 25
        assert subscriber.poll_commands().record is False
        assert not subscriber.match.enabled


def test_a_mark_is_not_duplicated_after_a_reconnection(robot):
    now_s = 0
    with StallingRelay(robot.port) as relay:
        networktables = NetworkTablesSettings(server="127.0.0.1", port=relay.port)
        with closing(create_nt_client(networktables, "test")) as client:
            subscriber = RobotSubscriber(client, make_scene_spec().camera, lambda: now_s)
            # A mark that the server holds before the subscription starts would be ignored.
            robot.set_value("/FMSInfo/MatchNumber", 7)
            wait_until(lambda: subscriber.poll_commands() and subscriber.match.match_number)
            robot.set_value("/waldo/mark", "shot")
            assert wait_until(lambda: subscriber.poll_commands().marks) == ("shot",)
            relay.forwarding.clear()
            wait_until(lambda: not client.is_connected())
            now_s = 10
            subscriber.poll_commands()
            robot.set_value("/FMSInfo/EventName", "CASJ")
            relay.forwarding.set()
            marks = []
            wait_until(
                lambda: marks.extend(subscriber.poll_commands().marks) or subscriber.match.event
            )
            robot.set_value("/waldo/mark", "missed")
            wait_until(lambda: marks.extend(subscriber.poll_commands().marks) or "missed" in marks)
    assert marks == ["missed"]


@pytest.mark.parametrize("protocol", ["nt4", "nt3"])
def test_a_restarted_process_ignores_the_mark_that_the_server_stored(robot, protocol):
    robot.set_value("/waldo/mark", "before the restart")
    robot.set_value("/FMSInfo/EventName", "CASJ")
    with robot.connect_client(protocol) as client:
        subscriber, marks = RobotSubscriber(client, make_scene_spec().camera), []
        wait_until(lambda: marks.extend(subscriber.poll_commands().marks) or subscriber.match.event)
        robot.set_value("/waldo/mark", "after")
        wait_until(lambda: marks.extend(subscriber.poll_commands().marks) or "after" in marks)
    assert marks == ["after"]
