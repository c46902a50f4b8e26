"""The topics as LimelightHelpers reads them."""

import math

import pytest

from pipeline.messages.pipeline_spec import PipelineSpec
from pipeline.messages.result import DetectionResult, Snapshot, TrackerState
from pipeline.networktables.factory import create_nt_client
from pipeline.settings.camera import CameraSettings
from pipeline.settings.networktables import NetworkTablesSettings
from pipeline.settings.pipeline import PipelineSettings
from pipeline.sinks.networktables.limelight import LimelightOutput
from pipeline.targets import Field, make_empty_targets, make_targets
from tests.support.commands import wait_until


def make_cone_and_cube_targets():
    targets = make_targets([159.5, 479.5], [99.5, 299.5], [40, 20], [80, 20], 0.9, [1, 0])
    targets[:, Field.YAW_LEFT_DEG] = 20, -20
    targets[:, Field.PITCH_UP_DEG] = 10, -10
    return targets


@pytest.fixture(params=["nt4", "nt3"])
def publisher(request, robot):
    """A function that sends targets, awaits them, and returns a reader of the `limelight` table."""
    camera = CameraSettings(name="front", source="demo", fov_deg=70, table="limelight")
    spec = PipelineSpec(camera, PipelineSettings(name="pieces", detector="blob", index=3))
    client = create_nt_client(
        NetworkTablesSettings.parse(robot.get_settings(request.param)), "test"
    )
    output = LimelightOutput(client, camera)

    def read_topic(name):
        return robot.get_value(f"/limelight/{name}")

    def send_targets(targets):
        result = DetectionResult(targets, ("cube", "cone"), 640, 400)
        output.send(Snapshot(spec, None, result, TrackerState(), 7, 1000, 3000, 8000), targets)
        client.flush()
        names = "tv", "t2d", "rawdetections", "rawtargets", "tcornxy", "tdclass", "txnc", "tync"
        wait_until(lambda: None not in map(read_topic, (*names, "tx")))
        return read_topic

    yield send_targets
    client.close()


def test_t2d_has_the_seventeen_values_in_the_helpers_order(publisher):
    read_topic = publisher(make_cone_and_cube_targets())
    assert read_topic("t2d") == [1, 2, 5, 2, -20, 10, -20, 10, 1.25, -1, 1, 1, 80, 40, 40, 80, 0]
    assert [read_topic(name) for name in ("tv", "txnc", "tync", "tdclass")] == [1, -20, 10, "cone"]


def test_every_detection_has_its_class_angles_area_and_corners(publisher):
    read_topic = publisher(make_cone_and_cube_targets())
    corners = [139.5, 59.5, 179.5, 59.5, 179.5, 139.5, 139.5, 139.5]
    assert read_topic("rawdetections")[:16] == [1, -20, 10, 1.25, *corners, 0, 20, -10, 0.15625]
    assert len(read_topic("rawdetections")) == 24
    assert read_topic("tcornxy") == corners
    assert read_topic("rawtargets") == [-0.5, 0.5, 1.25, 0.5, -0.5, 0.15625]


def test_a_rotated_box_has_its_sides_its_extents_and_a_counterclockwise_skew(publisher):
    targets = make_cone_and_cube_targets()
    targets[0, Field.TILT_DEG] = 90
    assert publisher(targets)("t2d")[12:] == pytest.approx([80, 40, 80, 40, -90])


def test_with_no_target_the_count_is_zero_and_the_lists_are_empty(publisher):
    read_topic = publisher(make_empty_targets())
    assert len(read_topic("t2d")) == 17
    assert read_topic("t2d")[:2] == [0, 0]
    assert [read_topic(name) for name in ("tv", "rawdetections", "tdclass")] == [0, [], ""]


def test_a_target_with_a_nan_angle_is_omitted(publisher):
    targets = make_cone_and_cube_targets()
    targets[0, Field.YAW_LEFT_DEG] = math.nan
    read_topic = publisher(targets)
    assert (read_topic("tx"), read_topic("t2d")[1], len(read_topic("rawdetections"))) == (20, 1, 12)
