import math
import struct
from dataclasses import replace

import pytest

from pipeline.detectors.base import Detections
from pipeline.imaging.frame import Frame
from pipeline.messages.result import Snapshot, TrackerState
from pipeline.processor.frame_processor import Processor
from pipeline.sinks.networktables.publisher import ResultPublisher
from pipeline.system.clock import get_time_us
from pipeline.targets import convert_targets_to_dicts, make_targets
from tests.support.commands import wait_until
from tests.support.recordings import make_scene_spec


def make_snapshot(spec, targets):
    frame, time_us = Frame(b"", 1280, 800), get_time_us()
    result, _ = Processor(spec).build_result(Detections(targets), frame, TrackerState())
    return Snapshot(
        spec, frame, result, TrackerState(), 41, time_us - 9000, time_us - 2000, time_us
    )


@pytest.mark.parametrize(
    ("protocol", "table"), [("nt4", None), ("nt3", None), ("nt4", "limelight")]
)
def test_a_target_at_the_upper_left_has_the_documented_signs_in_every_output(
    robot, protocol, table
):
    spec = make_scene_spec(index=3)
    spec = replace(spec, camera=spec.camera.model_copy(update={"table": table, "fov_deg": 90}))
    snapshot = make_snapshot(spec, make_targets([319.5], 299.5, 64, 32, 0.9))
    yaw_left_deg, pitch_up_deg = (
        math.degrees(math.atan(320 / 640)),
        math.degrees(math.atan(100 / 640)),
    )
    robot.read_results()
    with robot.connect_client(protocol) as client:
        ResultPublisher(client, spec.camera).send(snapshot)
        (result,) = wait_until(robot.read_results)
        table_path = "/limelight" if table else "/waldo/front"
        expected = {
            "tv": 1,
            "tx": -yaw_left_deg,
            "ty": pitch_up_deg,
            "ta": 0.2,
            "tl": 2,
            "cl": 7,
            "hb": 41,
            "getpipe": 3,
        }
        for name, value in expected.items():
            assert wait_until(
                lambda name=name: robot.get_value(f"{table_path}/{name}")
            ) == pytest.approx(value)
        assert [robot.get_value(f"/waldo/front/{name}") for name in ("px", "py", "tv")] == [
            319.5,
            299.5,
            1,
        ]
        assert struct.unpack("<2d", robot.get_value("/waldo/front/points")) == (319.5, 299.5)
        assert (robot.get_value("/waldo/front/tx") is None) == bool(table)
        if protocol == "nt4":
            timestamp_us = snapshot.capture_time_us + client.get_robot_offset_us()
            assert result.time_us == pytest.approx(timestamp_us, abs=1000)
    assert (result.sequence, result.latency_ms, result.pipeline) == (41, 9, 3)
    for target in (
        result.targets[0],
        convert_targets_to_dicts(snapshot.result.targets, ("ball",))[0],
    ):
        assert (target["yaw_left_deg"], target["pitch_up_deg"]) == pytest.approx(
            (yaw_left_deg, pitch_up_deg)
        )
        assert target["y_m"] > 0


@pytest.mark.parametrize(
    ("protocol", "target", "count"),
    [("nt4", {}, 16), ("nt4", {"max_count": 30}, 30), ("nt3", {"max_count": 30}, 20)],
)
def test_only_the_best_targets_are_published(robot, protocol, target, count):
    spec = make_scene_spec(target=target)
    snapshot = make_snapshot(spec, make_targets(range(40), 0, 1, 1, range(40)))
    robot.read_results()
    with robot.connect_client(protocol) as client:
        ResultPublisher(client, spec.camera).send(snapshot)
        (result,) = wait_until(robot.read_results)
    assert [target["x"] for target in result.targets] == list(range(39, 39 - count, -1))
