"""Choices made in the pit, or by a previous run of robot code, do not last into a match."""

import pytest

from tests.support.commands import wait_until
from tests.support.pages import CAMERA, run_coprocessor, write_web_config
from tests.support.robot import RobotServer

PIPELINES = [{"name": "ball", "detector": "blob"}, {"name": "test", "detector": "blob"}]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with RobotServer() as robot:
        camera = CAMERA | {"width": 320, "height": 200}
        config = write_web_config(tmp_path_factory.mktemp("driver"), robot, [camera], PIPELINES)
        with run_coprocessor(config) as client:
            robot.wait_for_result()
            yield robot, client


def test_enabling_on_a_field_undoes_the_driver_mode_and_pipeline_of_the_page(running):
    robot, client = running
    client.request_json("driver-mode", {"camera": "front", "on": True})
    client.request_json("pipelines/select", {"camera": "front", "index": 1})
    assert robot.wait_for_alert("camera front is in driver mode")
    robot.wait_for_result(lambda result: result.pipeline == 1 and not result.targets)
    robot.set_enabled(True, on_field=True)
    assert robot.wait_for_result(timeout_s=10).pipeline == 0
    wait_until(lambda: not any("driver mode" in alert for alert in robot.get_alerts()))
    robot.set_enabled(False)


def test_driver_mode_of_robot_code_survives_enabling_but_not_a_restart(running):
    robot, _ = running
    robot.set_value("/waldo/front/driver_mode", True)
    robot.wait_for_result(lambda result: not result.targets)
    robot.set_enabled(True)
    assert not any(result.targets for result in robot.collect_results(0.3))
    robot.stop()
    with RobotServer(started=False) as restarted:
        restarted.port, restarted.nt3_port = robot.port, robot.nt3_port
        restarted.start()
        assert restarted.wait_for_result(timeout_s=20)
