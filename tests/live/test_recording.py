"""Recording in a real process, with a real server."""

import random
import shutil
import subprocess
import time

import pytest

from pipeline.recordings.reader import Recording
from pipeline.targets import Field
from tests.support.camera import MjpegCamera
from tests.support.commands import run_waldo, start_waldo, wait_until
from tests.support.disk import mount_small_disk
from tests.support.recordings import record_scene, render_scene_jpegs
from tests.support.robot import write_config


def test_a_recording_killed_at_120_fps_replays_exactly_to_its_last_second(tmp_path, robot):
    recording = {"budget_mb_per_s": 1, "min_free_gb": 0}
    for name, value in {"EventName": "../CASJ", "MatchType": 2, "MatchNumber": 7}.items():
        robot.set_value(f"/FMSInfo/{name}", value)
    with MjpegCamera(render_scene_jpegs(), fps=120) as camera:
        config = write_config(
            tmp_path, robot.get_settings(), [{"source": camera.url}], recording=recording
        )
        with start_waldo("run", "--config", config) as process:
            robot.wait_for_result(lambda result: result.sequence > 300)
            assert robot.get_value("/waldo/front/status/recording") is False
            robot.set_enabled(True, on_field=True)
            wait_until(lambda: robot.get_value("/waldo/front/status/recording"))
            robot.set_value("/waldo/mark", "shot")
            time.sleep(1.5 + random.Random(0).random())
            last_result = robot.wait_for_result()
            process.kill()
    (path,) = (tmp_path / "recordings").glob("*.mcap")
    assert "_CASJ-Q7_front_" in path.name
    with path.open("ab") as file:
        file.write(bytes(100_000))
    records = list(Recording(path).read_records())
    assert next(record.time_s for record in records if record.match.enabled) == pytest.approx(
        2, abs=0.2
    )
    assert (
        records[-1].capture_time_us + records[-1].robot_offset_us > last_result.time_us - 1_000_000
    )
    assert sum(record.frame is not None for record in records) < len(records) * 0.6
    output = run_waldo("replay", path).stderr
    assert all(phrase in output for phrase in ("bit for bit", "marked 'shot'", "truncated after"))
    assert "lost" not in output


@pytest.fixture
def small_disk(tmp_path):
    with mount_small_disk(tmp_path / "disk", 40) as directory:
        yield directory or pytest.skip("mounting a small disk needs root")


def test_a_disk_that_fills_or_becomes_read_only_does_not_slow_the_results(
    tmp_path, robot, small_disk
):
    recording = {"directory": "disk", "when": "always", "min_free_gb": 0}
    camera = {"source": "demo", "width": 320, "height": 200, "fps": 30}
    with start_waldo(
        "run",
        "--config",
        write_config(tmp_path, robot.get_settings(), [camera], recording=recording),
    ):
        wait_until(lambda: robot.get_value("/waldo/front/status/recording"))
        with (small_disk / "filler").open("wb", buffering=0) as filler:
            filler.write(bytes(shutil.disk_usage(small_disk).total))
        assert robot.wait_for_alert("cannot record")
        wait_until(lambda: robot.get_value("/waldo/front/status/recording") is False)
        assert len(robot.collect_results(1)) > 24

        subprocess.run(["mount", "-o", "remount,size=80m,ro", small_disk], check=True)
        assert robot.wait_for_alert("not a writable directory")
        subprocess.run(["mount", "-o", "remount,rw", small_disk], check=True)
        assert wait_until(lambda: robot.get_value("/waldo/front/status/recording"))


def test_a_recording_is_a_camera_source(tmp_path, robot):
    path = record_scene(tmp_path / "match.mcap", 10)
    expected = {
        record.result.targets[:, Field.X].max() for record in Recording(path).read_records()
    }
    with start_waldo(
        "run", "--config", write_config(tmp_path, robot.get_settings(), [{"source": "match.mcap"}])
    ):
        robot.wait_for_result()
        results = robot.collect_results(1)
    assert 30 < len(results) < 66
    assert {max(target["x"] for target in result.targets) for result in results} == expected
