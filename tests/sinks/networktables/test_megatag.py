"""The poses, read as LimelightHelpers and LimelightLib 2 read them."""

import math
from dataclasses import replace

import msgpack
import numpy as np
import pytest

from pipeline.detectors import parse_pipeline
from pipeline.messages.robot_state import RobotState
from pipeline.sinks.networktables.publisher import ResultPublisher
from tests.support import field_views
from tests.support.commands import wait_until
from tests.support.recordings import render_scene_jpegs
from tests.support.tag_cameras import HUB_VIEW_POSE, make_snapshot, make_tag_spec, render_hub_view

CAMERA = {"table": "limelight"}
POSE_NAMES = [
    f"botpose{algorithm}{origin}"
    for algorithm in ("", "_orb")
    for origin in ("", "_wpiblue", "_wpired")
]
FIELD_LENGTH_M, FIELD_WIDTH_M = 16.541, 8.069
BALL_PIPELINE = parse_pipeline({"name": "ball", "detector": "blob", "index": 1})


@pytest.fixture(scope="module")
def hub_jpeg():
    return render_hub_view()


@pytest.fixture
def publish(robot):
    """A function that sends snapshots to a 2027 robot, and returns the last envelope."""
    robot.set_value("/DriverStation/ControlWord", bytes(8))
    with robot.connect_client() as client:
        wait_until(lambda: client.get_wpilib_year() == 2027)

        def send_snapshots(*snapshots):
            publisher = ResultPublisher(client, snapshots[0].spec.camera)
            for snapshot in snapshots:
                publisher.send(snapshot)
            client.create_publisher("/sent", "boolean")(True)
            wait_until(lambda: robot.get_value("/sent"))
            return msgpack.unpackb(wait_until(lambda: read_topic(robot, "results_msgpack")))

        yield send_snapshots


def read_topic(robot, name):
    return robot.get_value(f"/limelight/{name}")


def assert_same_pose(actual, expected):
    assert actual[:3] == pytest.approx(expected[:3], abs=0.03)
    assert actual[3:6] == pytest.approx(expected[3:], abs=1)


def test_both_megatags_give_the_robot_pose_from_each_origin(robot, publish, hub_jpeg):
    x_m, y_m, *_, yaw_deg = HUB_VIEW_POSE
    robot_state = RobotState(heading_rad=math.radians(yaw_deg))
    envelope = publish(make_snapshot(make_tag_spec(CAMERA), hub_jpeg, robot_state))
    expected_poses = [
        (x_m - FIELD_LENGTH_M / 2, y_m - FIELD_WIDTH_M / 2, 0, 0, 0, yaw_deg),
        HUB_VIEW_POSE,
        (FIELD_LENGTH_M - x_m, FIELD_WIDTH_M - y_m, 0, 0, 0, yaw_deg - 180),
    ]
    for name, expected in zip(POSE_NAMES, expected_poses * 2, strict=True):
        assert_same_pose(envelope[name], expected)
        assert_same_pose(read_topic(robot, name), expected)
    assert envelope["stdev_mt2"][5] < envelope["stdev_mt1"][5]
    assert (envelope["pTYPE"], read_topic(robot, "protover")) == ("pipe_fiducial", 1)


def test_the_tag_values_and_the_capture_time_are_the_true_ones(robot, publish, hub_jpeg):
    snapshot = make_snapshot(make_tag_spec(CAMERA), hub_jpeg)
    envelope, tag_transforms = publish(snapshot), field_views.load_tag_transforms()
    values = read_topic(robot, "botpose_wpiblue")
    latency_ms, tag_count, span_m, mean_distance_m = values[6:10]
    assert tag_count == envelope["botpose_tagcount"] == len(envelope["Fiducial"]) >= 2
    assert values[11:] == read_topic(robot, "rawfiducials")
    timestamp_us = robot.instance.getEntry("/limelight/botpose_wpiblue").getLastChange()
    assert timestamp_us - 1000 * latency_ms == pytest.approx(snapshot.capture_time_us, abs=5000)
    assert (envelope["cl"], envelope["tl"], latency_ms) == (7, 2, 9)
    rows = np.reshape(values[11:], (int(tag_count), 7))
    for (tag_id, right_deg, _, _, camera_m, robot_m, _), fiducial in zip(
        rows, envelope["Fiducial"], strict=True
    ):
        robot_to_tag = np.linalg.inv(field_views.make_transform(*HUB_VIEW_POSE))
        robot_to_tag = robot_to_tag @ tag_transforms[tag_id]
        camera_to_tag = np.linalg.inv(field_views.make_mount_transform()) @ robot_to_tag
        x, y, z = camera_to_tag[:3, 3]
        assert right_deg == pytest.approx(-math.degrees(math.atan2(y, x)), abs=0.1)
        distances_m = math.hypot(x, y, z), np.linalg.norm(robot_to_tag[:3, 3])
        assert (camera_m, robot_m) == pytest.approx(distances_m, rel=0.02)
        assert (fiducial["fID"], fiducial["fielded"], fiducial["fam"]) == (tag_id, 1, "36H11C")
        for key, expected in (("t6t_cs", camera_to_tag), ("t6r_ts", np.linalg.inv(robot_to_tag))):
            assert field_views.make_transform(*fiducial[key]) == pytest.approx(expected, abs=0.03)
    positions = [tag_transforms[tag_id][:3, 3] for tag_id in rows[:, 0]]
    assert span_m == pytest.approx(max(math.dist(a, b) for a in positions for b in positions))
    assert mean_distance_m == envelope["botpose_avgdist"] == pytest.approx(rows[:, 4].mean())


@pytest.mark.parametrize(
    ("camera", "spec_fields", "robot_state"),
    [
        ({}, {"calibration": None}, RobotState()),
        ({}, {"layout": None}, RobotState()),
        ({"mount": None}, {}, RobotState()),
        ({}, {}, RobotState(tag_filter=(1,))),
    ],
    ids=["no calibration", "no layout", "no mount", "filtered"],
)
def test_without_a_solved_pose_every_pose_is_zero(
    robot, publish, hub_jpeg, camera, spec_fields, robot_state
):
    spec = make_tag_spec(CAMERA | camera, **spec_fields)
    envelope = publish(make_snapshot(spec, hub_jpeg, robot_state))
    assert len(envelope["Fiducial"]) >= 2
    assert not any(fiducial["fielded"] or "t6r_fs" in fiducial for fiducial in envelope["Fiducial"])
    for name in POSE_NAMES:
        assert envelope[name] == [0] * 6
        assert read_topic(robot, name) == [0] * 6 + [9] + [0] * 4


def test_selecting_a_pipeline_without_tags_clears_the_pose(robot, publish, hub_jpeg):
    spec = make_tag_spec(CAMERA)
    publish(
        make_snapshot(spec, hub_jpeg),
        make_snapshot(replace(spec, pipeline=BALL_PIPELINE), hub_jpeg),
    )
    assert read_topic(robot, "botpose_wpiblue")[:6] == [0] * 6
    assert read_topic(robot, "rawfiducials") == []


def test_a_concurrent_pipeline_gives_the_pose_beside_the_selected_targets(robot, publish, hub_jpeg):
    tag_spec = make_tag_spec(CAMERA | {"concurrent_pipelines": ["tags"]})
    ball_spec = replace(tag_spec, pipeline=BALL_PIPELINE)
    tags = make_snapshot(tag_spec, hub_jpeg, is_selected=False, is_concurrent=True)
    balls = make_snapshot(ball_spec, render_scene_jpegs(1)[0])
    envelope = publish(balls, tags, balls)
    assert_same_pose(read_topic(robot, "botpose_orb_wpiblue"), HUB_VIEW_POSE)
    assert_same_pose(envelope["botpose_wpiblue"], HUB_VIEW_POSE)
    assert len(envelope["Detector"]) == len(balls.result.targets) > 0
    assert (envelope["pTYPE"], envelope["pID"], envelope["v"]) == ("pipe_detector", 1, 1)
    assert envelope["tx"] == envelope["Detector"][0]["tx"] == read_topic(robot, "tx")


def test_without_a_lens_model_there_is_no_target(robot, publish, hub_jpeg):
    spec = make_tag_spec(CAMERA | {"fov_deg": None, "photonlib": True}, calibration=None)
    envelope = publish(make_snapshot(spec, hub_jpeg))
    assert robot.get_value("/waldo/front/tv") == 1
    assert (envelope["v"], envelope["Fiducial"], read_topic(robot, "tv")) == (0, [], 0)
    assert (read_topic(robot, "tx"), read_topic(robot, "rawfiducials")) == (None, [])
    assert robot.get_value("/photonvision/front/hasTarget") is False
    assert robot.get_value("/photonvision/front/rawBytes")[32:] == b"\0\0"
