import json
import os
import signal
from dataclasses import replace

import av
import numpy as np
import pytest
from PIL import Image

from pipeline.sources.synthetic import DemoScene
from pipeline.targets import Field
from tests.support.commands import (
    replay_to_rows,
    run_expecting_error,
    run_waldo,
    start_waldo,
    wait_until,
)
from tests.support.recordings import (
    generate_snapshots,
    record_scene,
    render_scene_jpegs,
    write_recording,
)


@pytest.fixture(scope="module")
def recording_path(tmp_path_factory):
    """Two seconds at 60 fps, with about every other frame recorded."""
    path = tmp_path_factory.mktemp("match") / "match.mcap"
    return write_recording(
        path, generate_snapshots(120), bytes_per_s=30 * len(render_scene_jpegs()[0])
    )


def test_directory_of_mixed_images_yields_rows_in_natural_order(tmp_path):
    directory = tmp_path / "mes vidéos"
    directory.mkdir()
    scenes = {"frame2.jpg": DemoScene(640, 400), "frame10.PNG": DemoScene(1001, 703)}
    for name, scene in scenes.items():
        Image.fromarray(scene.render_pixels(0)).save(directory / name)
    (directory / "Thumbs.db").write_bytes(b"junk")
    (directory / "._frame2.jpg").write_bytes(b"junk")
    run_waldo("replay", directory, "--detector", "blob", "--jsonl", tmp_path / "rows.jsonl")
    rows = [json.loads(line) for line in (tmp_path / "rows.jsonl").read_text("utf-8").splitlines()]
    assert [(row["frame"], row["source"], row["width"]) for row in rows] == [
        (0, "frame2.jpg", 640),
        (1, "frame10.PNG", 1001),
    ]
    for row, scene in zip(rows, scenes.values(), strict=True):
        detected_centers = sorted((t["x"], t["y"]) for t in row["targets"])
        assert (
            np.abs(
                np.subtract(detected_centers, sorted((b.x, b.y) for b in scene.locate_balls(0)))
            ).max()
            < 0.5
        )
        assert {target["label"] for target in row["targets"]} == {"blob"}
        assert row["targets"][0]["x_m"] is None


def test_overridden_settings_are_compared_with_the_recording(recording_path):
    process = run_waldo(
        "replay",
        recording_path,
        "--set",
        "filter.min_size_px=40",
        "--start",
        0.5,
        "--end",
        1,
        "--jsonl",
        "-",
    )
    rows = [json.loads(line) for line in process.stdout.splitlines()]
    assert all(0.5 <= row["time_s"] <= 1 and len(row["targets"]) == 1 for row in rows)
    assert (
        f"0.5 to   1.0 s: 0 gained, {2 * len(rows)} lost, 0 moved, in {len(rows)} frames"
        in process.stderr
    )


def test_reproduction_failure_exits_with_status_1(tmp_path):
    def shift_targets(snapshot):
        targets = snapshot.result.targets.copy()
        targets[:, Field.X] += 0.2 * (snapshot.sequence == 3)
        return replace(snapshot, result=replace(snapshot.result, targets=targets))

    path = write_recording(tmp_path / "a.mcap", map(shift_targets, generate_snapshots(5)))
    assert "did NOT reproduce 1 frame;" in run_waldo("replay", path, expected_status=1).stderr


def test_real_frames_reproduce_when_compiled_for_a_generic_cpu(tmp_path, data_directory):
    jpegs = [
        path.read_bytes() for path in sorted(data_directory.glob("fuel-2026/val/images/*.jpg"))
    ]
    path = record_scene(tmp_path / "a.mcap", len(jpegs), jpegs=jpegs)
    generic_cpu_environment = os.environ | {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CACHE_DIR": str(tmp_path / "jit_cache"),
    }
    assert "bit for bit" in run_waldo("replay", path, env=generic_cpu_environment).stderr


def test_summary_reports_results_lost_to_corruption(tmp_path, recording_path):
    data = bytearray(recording_path.read_bytes())
    data[700_000:700_100] = bytes(100)
    (tmp_path / "a.mcap").write_bytes(data)
    summary = run_waldo("replay", tmp_path / "a.mcap").stderr
    assert "bit for bit" in summary
    assert "results are lost, to file corruption" in summary


def test_multiple_recordings_write_rows_in_natural_order(tmp_path):
    for name, frame_count in (("q10", 2), ("q2", 30), ("q3", 1)):
        record_scene(tmp_path / f"{name}.mcap", frame_count)
    sources = [row["source"] for row in replay_to_rows(tmp_path)]
    assert sources == ["q2.mcap"] * 30 + ["q3.mcap"] + ["q10.mcap"] * 2


def test_output_video_has_targets_drawn(tmp_path, recording_path):
    run_waldo("replay", recording_path, "--video", tmp_path / "a.mp4", "--end", 0.1)
    with av.open(str(tmp_path / "a.mp4")) as container:
        pixels = next(container.decode(video=0)).to_ndarray(format="rgb24").astype(int)
    rows, columns = np.nonzero(pixels[..., 1] - pixels[..., 0] > 100)
    assert all(
        np.hypot(rows - ball.y, columns - ball.x).min() < ball.diameter_px * 0.7
        for ball in DemoScene(640, 400).locate_balls(0)
    )


def test_publish_sends_every_result_in_real_time(recording_path, robot):
    robot.read_results()
    run_waldo("replay", recording_path, "--publish", "--server", f"127.0.0.1:{robot.port}")
    *results, final_result = robot.read_results()
    assert [result.sequence for result in results] == list(range(120))
    assert results[-1].time_us - results[0].time_us == pytest.approx(119e6 / 60, abs=2000)
    assert (len(results[0].targets), final_result.targets) == (3, [])


def test_publish_uses_the_networktables_settings(recording_path, robot):
    robot.read_results()
    settings = [
        f"--set=networktables.{key}={value}" for key, value in robot.get_settings("nt3").items()
    ]
    run_waldo("replay", recording_path, "--publish", "--end", 0.5, *settings)
    assert any(result.targets for result in robot.read_results())


def test_interrupted_replay_leaves_no_output_file(tmp_path, recording_path, robot):
    server = f"127.0.0.1:{robot.port}"
    with start_waldo(
        "replay", recording_path, "--jsonl", tmp_path / "a.jsonl", "--publish", "--server", server
    ) as process:
        wait_until(robot.read_results)
        process.send_signal(signal.SIGTERM)
        assert process.wait(10) == 1
    assert not list(tmp_path.iterdir())


def test_invalid_input_prints_one_line_and_modifies_no_file(tmp_path, recording_path):
    image, truncated_image = tmp_path / "a.jpg", tmp_path / "truncated.jpg"
    image.write_bytes(render_scene_jpegs()[0])
    truncated_image.write_bytes(render_scene_jpegs()[0][:9000])
    (tmp_path / "empty").mkdir()
    (tmp_path / "rows.jsonl").write_text("old")
    (tmp_path / "robot.toml").write_text("# Tuned.")
    for arguments, expected_message in [
        ([tmp_path / "none.mp4"], "none.mp4 does not exist"),
        ([tmp_path / "empty"], "contains no images"),
        (
            [truncated_image, "--jsonl", tmp_path / "rows.jsonl", "--overwrite"],
            "truncated.jpg: damaged JPEG",
        ),
        ([image, "--detector", "blub"], "did you mean 'blob'"),
        ([recording_path, "--jsonl", recording_path], "also an input"),
        ([image, "--jsonl", truncated_image, "--overwrite"], "choose another output"),
        ([recording_path, "--jsonl", tmp_path / "robot.toml"], "add --overwrite"),
        ([recording_path, "--start", "1:09"], "no frames from 69 s on; it lasts 2.0 s"),
        ([recording_path, "--start", "soon"], "not a time"),
        ([recording_path, "--set", "channel=red"], "did you mean 'input.channel'"),
        ([recording_path, "--pipeline", "tags"], "ran no pipeline 'tags', only ball"),
        ([image, "--frames"], "No such option"),
    ]:
        assert expected_message in run_expecting_error("replay", *arguments)
    assert (tmp_path / "rows.jsonl").read_text() == "old"
    assert image.read_bytes() == render_scene_jpegs()[0]
