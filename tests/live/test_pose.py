"""From a rendered view to the topics that robot code reads, and back through a replay."""

import math
import re
import struct
import threading
from contextlib import contextmanager

import pytest
from wpimath.geometry import Pose2d, Pose3d, Rotation3d, Transform3d
from wpiutil import wpistruct
from wpiutil.log import DataLogReader

from pipeline.recordings.reader import Recording
from pipeline.sources import field_scene
from tests.support import field_views
from tests.support.commands import replay_to_rows, run_waldo, start_waldo, wait_until
from tests.support.field_recordings import SCENE_TIMES_S, record_field_scene
from tests.support.robot import SEND_ALL_OPTIONS, write_config

POSE_KEYS = [
    *("version", "header_length", "tag_length", "tag_count", "sequence", "latency_ms", "status"),
    *("x_m", "y_m", "z_m", "roll_deg", "pitch_deg", "yaw_deg", "std_x_m", "std_y_m", "std_yaw_deg"),
    *("error_px", "on_floor", "uses_heading"),
]
FIELD = {"layout": field_views.LAYOUT_NAME}
PIPELINES = [{"name": "tags", "detector": "apriltag"}, {"name": "ball", "detector": "blob"}]


def wait_for_pose(robot, predicate):
    def read_pose():
        values = robot.get_value("/waldo/front/pose") or []
        pose = dict(zip(POSE_KEYS, values, strict=False), tags=values[len(POSE_KEYS) :])
        return values and predicate(pose) and pose

    return wait_until(read_pose)


@contextmanager
def publish_odometry(robot, pose):
    topic = robot.instance.getStructTopic("/waldo/odometry", Pose2d)
    publisher, stop_requested = topic.publish(SEND_ALL_OPTIONS), threading.Event()

    def run_loop():
        while not stop_requested.wait(0.02):
            publisher.set(pose)

    thread = threading.Thread(target=run_loop)
    thread.start()
    try:
        yield
    finally:
        stop_requested.set()
        thread.join()
        publisher.close()


def test_robot_code_gets_poses_that_use_its_heading_and_mount_and_replay_exactly(tmp_path, robot):
    camera = field_views.write_view(tmp_path, field_views.FACING_BLUE_HUB) | {"fps": 15}
    recording = {"when": "always", "min_free_gb": 0}
    config = write_config(
        tmp_path, robot.get_settings(), [camera], PIPELINES, field=FIELD, recording=recording
    )
    with start_waldo("run", "--config", config):
        pose = wait_for_pose(robot, lambda pose: pose["tag_count"])
        expected = {"x_m": 7.6, "y_m": 5.9, "z_m": 0, "status": 0, "on_floor": 1, "uses_heading": 0}
        assert {key: pose[key] for key in expected} == pytest.approx(expected, abs=0.01)
        assert pose["yaw_deg"] == pytest.approx(-150, abs=0.1)
        assert (pose["header_length"], pose["tag_length"]) == (len(POSE_KEYS), 3)
        assert pose["tags"][::3] == [17, 19, 20, 21, 24]
        pose3d = wpistruct.unpack(
            Pose3d, wait_until(lambda: robot.get_value("/waldo/front/pose3d"))
        )
        assert pose3d.toMatrix() == pytest.approx(field_views.FACING_BLUE_HUB, abs=0.01)
        assert wait_until(lambda: robot.get_value("/waldo/front/field/.type")) == "Field2d"
        assert robot.get_value("/.schema/struct:Pose3d")

        with publish_odometry(robot, Pose2d(7, 5, math.radians(-150))):
            wait_for_pose(robot, lambda pose: pose["uses_heading"])
        wait_for_pose(robot, lambda pose: not pose["uses_heading"])

        robot.set_value("/waldo/front/mount", struct.pack("<7d", 0, 0, math.nan, 1, 0, 0, 0))
        robot.wait_for_alert("/waldo/front/mount")
        mount = field_views.MOUNT
        rotation = Rotation3d.fromDegrees(0, -mount.pitch_up_deg, mount.yaw_deg + 90)
        robot.set_value(
            "/waldo/front/mount", wpistruct.pack(Transform3d(0, 0, mount.z_m, rotation))
        )
        wait_for_pose(robot, lambda pose: abs(pose["yaw_deg"] - 120) < 0.1)

        robot.set_value("/waldo/front/pipeline", 1)
        assert math.isnan(wait_for_pose(robot, lambda pose: not pose["tag_count"])["x_m"])
    (path,) = (tmp_path / "recordings").glob("*.mcap")
    states = [record.robot_state for record in Recording(path).read_records()]
    assert any(state.odometry for state in states)
    assert any(state.mount for state in states)
    assert "bit for bit" in run_waldo("replay", path).stderr


def test_a_missing_calibration_raises_an_alert_and_gives_no_pose(tmp_path, robot):
    camera = field_views.write_view(tmp_path, field_views.FACING_BLUE_HUB) | {"fov_deg": 70}
    del camera["calibration"]
    camera |= {"pipeline": "ball", "concurrent_pipelines": ["tags"], "fps": 10}
    config = write_config(tmp_path, robot.get_settings(), [camera], PIPELINES, field=FIELD)
    with start_waldo("run", "--config", config):
        robot.wait_for_alert("gives no robot pose")
        assert wait_for_pose(robot, lambda pose: pose["status"] == 4)["tag_count"] == 0
        assert robot.get_value("/waldo/front/pose3d") is None


@pytest.fixture(scope="module")
def recording_path(tmp_path_factory):
    return record_field_scene(tmp_path_factory.mktemp("field") / "match.mcap", tag_filter=(19, 20))


def test_rows_have_the_true_pose_and_each_tags_transform(recording_path):
    for row, time_s in zip(replay_to_rows(recording_path), SCENE_TIMES_S, strict=True):
        x_m, y_m, yaw_rad = field_scene.compute_robot_pose(time_s)
        pose = row["robot_pose"]
        assert (pose["x_m"], pose["y_m"], pose["z_m"]) == pytest.approx((x_m, y_m, 0), abs=0.03)
        assert math.remainder(pose["yaw_deg"] - math.degrees(yaw_rad), 360) == pytest.approx(
            0, abs=0.5
        )
        assert pose["uses_heading"]
        assert set(pose["tag_ids"]) <= {19, 20}
        target = next(target for target in row["targets"] if target["tag_id"] == 20)
        assert target["camera_to_tag"]["x_m"] > 2


def test_a_replay_reports_what_another_mount_or_layout_changes(recording_path):
    output = run_waldo("replay", recording_path, "--set", "camera.mount.x_m=0.3").stderr
    assert re.search(r"poses: 0 gained, 0 lost, 12 changed, by a median of 10\.0 cm", output)
    output = run_waldo("replay", recording_path, "--set", "field.layout=2024-crescendo").stderr
    assert "0 gained, 12 lost" in output


def test_the_wpilog_has_the_pose_and_the_odometry(recording_path, tmp_path):
    run_waldo("export", recording_path, "--to", tmp_path / "a.wpilog")
    names, values = {}, {}
    for entry in DataLogReader(str(tmp_path / "a.wpilog")):
        if entry.isStart():
            names[entry.getStartData().entry] = entry.getStartData().name
        elif not entry.isControl():
            values[names[entry.getEntry()]] = entry.getTimestamp(), bytes(entry.getRaw())
    expected = pytest.approx(field_scene.compute_robot_pose(SCENE_TIMES_S[-1])[:2], abs=0.03)
    for name, pose_class in ("pose3d", Pose3d), ("odometry", Pose2d):
        time_us, data = values[f"/waldo/front/{name}"]
        pose = wpistruct.unpack(pose_class, data)
        assert (time_us, (pose.x, pose.y)) == (SCENE_TIMES_S[-1] * 1e6, expected)
        assert f"/.schema/struct:{pose_class.__name__}" in values
