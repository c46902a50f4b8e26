"""Camera to NetworkTables, through a real process."""

import math
import signal
import subprocess
from functools import partial

import pytest

from pipeline.sources import synthetic
from tests.support.camera import MjpegCamera
from tests.support.commands import replay_to_rows, run_waldo, start_waldo, wait_until
from tests.support.recordings import render_scene_jpegs
from tests.support.robot import write_config


def compute_distance_px(target, ball):
    return math.hypot(target["x"] - ball.x, target["y"] - ball.y)


def summarize_targets(targets):
    return sorted(
        (target["x"], target["y"], target["width"], target["score"]) for target in targets
    )


@pytest.mark.parametrize("protocol", ["nt4", "nt3"])
def test_live_results_of_real_frames_equal_the_replay_results(
    tmp_path, data_directory, robot, protocol
):
    images = sorted((data_directory / "fuel-2026/val/images").iterdir())[::3]
    pipelines = [{"name": "fuel", "detector": "blob", "target": {"max_count": 127}}]
    with MjpegCamera([images[0].read_bytes()]) as camera:
        config = write_config(
            tmp_path, robot.get_settings(protocol), [{"source": camera.url}], pipelines
        )
        rows = replay_to_rows(*images, "--config", config)
        assert sum(len(row["targets"]) for row in rows) > len(images)
        with start_waldo("run", "--config", config):
            for image, row in zip(images, rows, strict=True):
                camera.jpegs = [image.read_bytes()]
                expected = summarize_targets(row["targets"])
                robot.wait_for_result(
                    lambda result, expected=expected: summarize_targets(result.targets) == expected
                )
            assert robot.get_value("/waldo/front/classes") == ["fuel"]


def test_synthetic_balls_are_published_at_their_true_positions(tmp_path, robot):
    scene = synthetic.DemoScene()
    settings = {"fov_deg": synthetic.FOV_DEG, "mount": synthetic.MOUNT.model_dump()}
    pipelines = [
        {"name": "ball", "detector": "blob", "target": {"height_m": synthetic.BALL_RADIUS_M}}
    ]
    with MjpegCamera([scene.render_jpeg(0)]) as camera:
        config = write_config(
            tmp_path, robot.get_settings(), [{"source": camera.url, **settings}], pipelines
        )
        with start_waldo("run", "--config", config):
            for index in range(0, synthetic.PERIOD_FRAMES, 97):
                camera.jpegs, balls = [scene.render_jpeg(index)], scene.locate_balls(index)
                result = robot.wait_for_result(
                    lambda result, ball=balls[0]: any(
                        compute_distance_px(target, ball) < 5 for target in result.targets
                    )
                )
                assert len(result.targets) == len(balls)
                for ball in balls:
                    nearest = min(result.targets, key=partial(compute_distance_px, ball=ball))
                    assert compute_distance_px(nearest, ball) < 0.5
                    assert math.hypot(nearest["x_m"] - ball.x_m, nearest["y_m"] - ball.y_m) < 0.01


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_the_process_cleanly_with_an_empty_result(tmp_path, robot, signal_number):
    config = write_config(
        tmp_path, robot.get_settings(), [{"source": "demo", "width": 640, "height": 400}]
    )
    with start_waldo("run", "--config", config, stderr=subprocess.PIPE, text=True) as process:
        robot.wait_for_result()
        process.send_signal(signal_number)
        assert process.wait(10) == 0
        assert "Traceback" not in process.stderr.read()
    assert robot.read_results()[-1].targets == []


def test_two_cameras_switch_pipelines_independently(tmp_path, robot):
    pipelines = [
        {"name": "all", "detector": "blob"},
        {"name": "big", "detector": "blob", "index": 7, "filter": {"min_size_px": 40}},
        {"name": "broken", "detector": "network", "model": "missing.onnx"},
    ]
    with MjpegCamera(render_scene_jpegs(1), fps=20) as camera:
        cameras = [
            {"source": camera.url},
            {"name": "rear", "source": camera.url, "pipeline": "big"},
        ]
        with start_waldo(
            "run", "--config", write_config(tmp_path, robot.get_settings(), cameras, pipelines)
        ):
            assert robot.wait_for_result().pipeline == 0
            assert robot.wait_for_result(camera="rear").pipeline == 7
            assert "missing.onnx" in robot.wait_for_alert("pipeline broken is disabled")

            robot.wait_for_result()
            robot.set_value("/waldo/front/pipeline", 7.0)
            results = robot.collect_results(0.5)
            assert {result.pipeline for result in results[2:]} == {7}
            assert {(result.pipeline, len(result.targets)) for result in results} <= {
                (0, 3),
                (7, 1),
            }
            assert robot.get_value("/waldo/front/getpipe") == 7

            robot.set_value("/waldo/rear/pipeline", 0)
            robot.set_value("/waldo/front/pipeline", 3.0)
            assert "7 (big)" in robot.wait_for_alert("unknown pipeline index 3")
            assert robot.wait_for_result().pipeline == 7
            assert robot.wait_for_result(camera="rear").pipeline == 0

            robot.set_value("/waldo/front/pipeline", 2.0)
            assert robot.wait_for_result(lambda result: result.pipeline == 2).targets == []
            wait_until(lambda: not any("unknown pipeline" in alert for alert in robot.get_alerts()))
            assert robot.get_value("/waldo/front/alerts/.type") == "Alerts"


def test_a_source_alone_needs_no_config_and_records_nothing(tmp_path):
    (tmp_path / "a.jpg").write_bytes(render_scene_jpegs(1)[0])
    process = run_waldo(
        "run", "--source", "a.jpg", "--detector", "blob", "--seconds", 0.5, cwd=tmp_path
    )
    assert "results are not published" in process.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["a.jpg"]


def test_the_demo_shows_what_a_client_receives(tmp_path):
    output = run_waldo("demo", "--seconds", 4, cwd=tmp_path).stderr
    assert "/waldo/demo/frame" in output
    assert any(line.count("│") > 5 for line in output.splitlines())
    assert "/waldo/demo/pose: " in output
