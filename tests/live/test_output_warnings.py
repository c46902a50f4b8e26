import subprocess

from tests.support.commands import run_waldo, start_waldo
from tests.support.robot import write_config


def test_more_targets_than_nt3_carries_raise_an_alert(tmp_path, robot):
    pipelines = [{"name": "ball", "detector": "blob", "target": {"max_count": 40}}]
    config = write_config(tmp_path, robot.get_settings("nt3"), [{"source": "demo"}], pipelines)
    with start_waldo("run", "--config", config, stderr=subprocess.DEVNULL):
        assert "the best 20 targets" in robot.wait_for_alert("max_count = 40")


def test_check_warns_that_photonlib_needs_a_calibration_for_tags(tmp_path):
    cameras = [{"source": "demo", "fov_deg": 70, "photonlib": True}]
    config = write_config(tmp_path, {}, cameras, [{"name": "tags", "detector": "apriltag"}])
    assert "every fiducial id is -1" in run_waldo("check", "--config", config).stderr
