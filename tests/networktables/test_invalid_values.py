"""No value that robot code can publish stops Waldo."""

import math
import struct
import subprocess
from dataclasses import replace

import ntcore
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pipeline.detectors import parse_pipeline
from pipeline.networktables.nt4 import Nt4Client
from pipeline.networktables.robot_subscriber import RobotSubscriber
from pipeline.recordings.reader import Recording
from pipeline.settings.camera import CameraSettings
from pipeline.sinks.networktables.publisher import ResultPublisher
from pipeline.system.clock import get_time_us
from tests.support.commands import start_waldo, wait_until
from tests.support.recordings import render_scene_jpegs, write_recording
from tests.support.robot import SEND_ALL_OPTIONS, write_config
from tests.support.tag_cameras import make_snapshot, make_tag_spec, render_hub_view

CAMERA = {"source": "demo", "table": "limelight", "photonlib": True}
LATIN_1_TEXT = b"turn 90\xb0"
VALUES_BY_TYPE = {
    ("string", "setString"): ["", "\0" + "左" * 20_000, LATIN_1_TEXT],
    ("string[]", "setStringArray"): [[], ["a", b"\xff"]],
    ("raw", "setRaw"): [b"", b"\xff" * 24, b"\xff" * 56, bytes(56), b"\xff" * 50_000],
    ("double", "setDouble"): [math.nan, math.inf, -1e308, 1e308],
    ("int", "setInteger"): [2**63 - 1, -(2**63)],
    ("double[]", "setDoubleArray"): [[], [math.nan] * 6, [1e308] * 6, [1.0] * 5000],
    ("boolean[]", "setBooleanArray"): [[True] * 6],
}


class ScriptedClient(Nt4Client):
    """A client without a server, which delivers `updates`."""

    def __init__(self):
        super().__init__([], "test", wpilib_year=2027)
        self.topics, self.updates = [], []

    def create_publisher(self, topic, type_name, properties=None):
        self.remove_publisher(topic)  # ntcore limits the number of publishers of a topic.
        return super().create_publisher(topic, type_name, properties)

    def subscribe(self, topic):
        self.topics.append(topic)

    def read_updates(self):
        return self.updates


@pytest.fixture(scope="module")
def scripted_client():
    client = ScriptedClient()
    RobotSubscriber(client, CameraSettings(name="front", **CAMERA))
    yield client
    client.close()


SCALARS = st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats() | st.text()
RAW_VALUES = st.sampled_from([0, 1, 8, 24, 56]).flatmap(lambda n: st.binary(min_size=n, max_size=n))
ARRAYS = st.lists(st.floats(), max_size=8) | st.lists(SCALARS, min_size=6, max_size=6)
TIMES_US = st.sampled_from([0, 1, -(2**63), 2**63 - 1, get_time_us()])


@settings(max_examples=60)
@given(st.lists(st.tuples(SCALARS | RAW_VALUES | ARRAYS, TIMES_US), min_size=1, max_size=4))
def test_any_values_on_every_topic_give_a_finite_robot_state(scripted_client, timestamped_values):
    scripted_client.topics = []
    subscriber = RobotSubscriber(scripted_client, CameraSettings(name="front", **CAMERA))
    for value, time_us in timestamped_values:
        scripted_client.updates = [(topic, value, time_us) for topic in scripted_client.topics]
        assert all(len(mark.encode()) <= 800 for mark in subscriber.poll_commands().marks)
        state = subscriber.history.interpolate_state(get_time_us())
        numbers = (state.heading_rad or 0, state.yaw_rate_rad_per_s, *(state.odometry or ()))
        assert all(map(math.isfinite, numbers))


NUMBERS = st.floats(-5, 5) | st.sampled_from([0.0, 0.011, 5.0, -90.0, 90.0, 180.0, 999.0, 1e-300])
WELL_FORMED_VALUES = st.fixed_dictionaries(
    {},
    optional={
        "/waldo/odometry": st.builds(struct.Struct("<3d").pack, *[NUMBERS] * 3),
        "/waldo/front/mount": st.builds(struct.Struct("<7d").pack, *[NUMBERS] * 7),
        "/limelight/camerapose_robotspace_set": st.tuples(*[NUMBERS] * 6),
        "/limelight/robot_orientation_set": st.tuples(st.floats()),
        "/limelight/fiducial_id_filters_set": st.lists(st.integers(-(2**31), 2**31)),
        "/limelight/priorityid": st.integers(-1, 2**31),
    },
)


@pytest.fixture(scope="module")
def specs_and_jpegs():
    tag_spec = make_tag_spec(CAMERA)
    piece_pipeline = parse_pipeline({"name": "a", "detector": "blob", "target": {"size_m": 0.15}})
    piece_spec = replace(tag_spec, pipeline=piece_pipeline)
    return (tag_spec, render_hub_view()), (piece_spec, render_scene_jpegs(1)[0])


@settings(max_examples=40)
@given(WELL_FORMED_VALUES)
@example({"/limelight/camerapose_robotspace_set": (0, 0, 1e-311, 0, 20, 0)})
def test_an_implausible_robot_state_is_processed_published_and_recorded(
    scripted_client, specs_and_jpegs, tmp_path_factory, values_by_topic
):
    camera, time_us = specs_and_jpegs[0][0].camera, get_time_us()
    subscriber = RobotSubscriber(scripted_client, camera)
    scripted_client.updates = [(topic, value, time_us) for topic, value in values_by_topic.items()]
    subscriber.poll_commands()
    state = subscriber.history.interpolate_state(time_us)
    publisher = ResultPublisher(scripted_client, camera)
    for spec, jpeg in specs_and_jpegs:
        snapshot = replace(make_snapshot(spec, jpeg, state), robot_state=state)
        publisher.send(snapshot)
        path = write_recording(tmp_path_factory.mktemp("state") / "state.mcap", [snapshot])
        assert next(Recording(path).read_records()).robot_state == state


@pytest.mark.parametrize("protocol", ["nt4", "nt3"])
def test_the_process_outlives_each_type_on_every_topic(tmp_path, robot, scripted_client, protocol):
    camera = CAMERA | {"photonlib": protocol == "nt4", "width": 320, "height": 200, "fps": 60}
    recording = {"when": "always", "min_free_gb": 0}
    config = write_config(tmp_path, robot.get_settings(protocol), [camera], recording=recording)
    event_name = robot.instance.getTopic("/FMSInfo/EventName").genericPublish("string")
    event_name.setString(LATIN_1_TEXT)  # Stored, so it arrives as Waldo starts.
    with start_waldo("run", "--config", config, stderr=subprocess.DEVNULL) as process:

        def wait_for_frames():
            robot.instance.flush()
            for _ in range(3):
                robot.wait_for_result(lambda result: True, timeout_s=120)

        wait_for_frames()
        del event_name
        for (type_name, setter_name), values in VALUES_BY_TYPE.items():
            publishers = [
                robot.instance.getTopic(topic).genericPublish(type_name, SEND_ALL_OPTIONS)
                for topic in dict.fromkeys(scripted_client.topics)
            ]
            for value in values:
                for publisher in publishers:
                    getattr(publisher, setter_name)(value, ntcore._now())
                wait_for_frames()
            if type_name == "string":
                robot.wait_for_alert("invalid value of /limelight/camerapose_robotspace_set")
            del publisher, publishers  # This frees each topic for the next type.
            wait_for_frames()
        wait_until(lambda: robot.get_value("/waldo/front/status/recording"))
        assert process.poll() is None
    assert process.returncode == 0
    paths = (tmp_path / "recordings").glob("*.mcap")
    records = [record for path in paths for record in Recording(path).read_records()]
    assert any("turn 90" in mark for record in records for mark in record.marks)
