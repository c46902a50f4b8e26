"""Recording, replay and export of concurrent pipelines, and replay on several threads."""

import json
from contextlib import closing
from dataclasses import replace
from io import BytesIO

import av
import numpy as np
import pytest
import tomlkit

from pipeline.config.overrides import ConfigOverrides
from pipeline.imaging.annotation import CONCURRENT_TARGET_COLOR
from pipeline.recordings.reader import Recording
from pipeline.recordings.store import RecordingStore
from pipeline.replay.export import export_recording
from pipeline.replay.job import ReplayJob
from pipeline.settings.recording import RecordingSettings
from pipeline.sinks.recorder.recorder import Recorder
from pipeline.system.alerts import AlertRegistry
from tests.support.commands import wait_until
from tests.support.concurrent import (
    PIPELINES,
    DetectorGate,
    make_pipeline_set,
    render_ball_and_tag_jpeg,
    run_camera_loop,
)
from tests.support.recordings import generate_snapshots, record_scene, write_recording

FRAME_COUNT = 12
BALL_FRAME_INDEXES = [0, 5, *range(6, FRAME_COUNT)]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """A live recording in which `ball` is slow at first, and skips frames 1 to 4."""
    directory = tmp_path_factory.mktemp("concurrent")
    store, pipeline_set = RecordingStore(directory), make_pipeline_set(directory)
    settings = RecordingSettings(when="always", budget_mb_per_s=100, min_free_gb=0.1)
    recorder = Recorder("front", store, settings, 1, AlertRegistry())
    gate = DetectorGate(pipeline_set.pipelines[0])
    with run_camera_loop(pipeline_set, sinks=[recorder]) as running:

        def wait_for_result(name, sequence):
            wait_until(
                lambda: sequence in [each.sequence for each in running.snapshots.select(name)]
            )

        for index in range(FRAME_COUNT):
            running.source.jpegs.put(render_ball_and_tag_jpeg(index))
            wait_for_result("tags", index)
            if index >= 5:
                gate.open()
                wait_for_result("ball", index)
    recorder.close()
    return store.list_entries()[0].path


def replay(path, thread_count=2, video_path=None, **options):
    """Return the report, and the rows of each pipeline."""
    job = ReplayJob((path,), ConfigOverrides(**options), video_path=video_path)
    report = replace(job, thread_count=thread_count).run(output := BytesIO(), float)
    rows_by_pipeline = {}
    for row in map(json.loads, output.getvalue().splitlines()):
        rows_by_pipeline.setdefault(row["pipeline"], []).append(row)
    return report, rows_by_pipeline


def count_targets(rows_by_pipeline):
    return {
        name: sum(len(row["targets"]) for row in rows) for name, rows in rows_by_pipeline.items()
    }


def write_config(directory, concurrent_pipelines):
    camera = {"name": "front", "source": "0", "concurrent_pipelines": concurrent_pipelines}
    path = directory / "other.toml"
    path.write_text(tomlkit.dumps({"camera": [camera], "pipeline": PIPELINES}), encoding="utf-8")
    return path


def test_a_frame_is_stored_once_with_every_result_in_capture_order(path):
    records = list(Recording(path).read_records())[:-1]
    assert [record.sequence for record in records] == list(range(FRAME_COUNT))
    for index, record in enumerate(records):
        expected_names = ["ball", "tags"] if index in BALL_FRAME_INDEXES else ["tags"]
        assert [result.spec.pipeline.name for result in record.results] == expected_names
        assert path.read_bytes().count(render_ball_and_tag_jpeg(index)) == 1


def test_every_pipeline_reproduces_bit_for_bit_on_any_number_of_threads(path):
    report, rows = replay(path, thread_count=1)
    assert report.lines == [
        f"{path.name}: 8 frames, 8 with targets, 8 targets in all",
        "  reproduced the recorded targets of every frame, bit for bit",
        f"{path.name}, concurrent pipeline tags: 12 frames, 12 with targets, 12 targets in all; "
        "no robot pose, because the camera has no calibration",
        "  reproduced the recorded targets of every frame, bit for bit",
    ]
    assert [row["frame"] for row in rows["ball"]] == BALL_FRAME_INDEXES
    assert replay(path, thread_count=3) == (report, rows)


@pytest.mark.parametrize(("core_count", "expected_sharing"), [(1, True), (2, False)])
def test_a_colour_decode_is_shared_if_cores_are_scarce_and_replays_exactly(
    tmp_path, monkeypatch, core_count, expected_sharing
):
    monkeypatch.setattr("pipeline.live.pipeline_set.count_usable_cores", lambda: core_count)
    ball = {"name": "ball", "detector": "blob", "input": {"channel": "yellow"}}
    pipeline_set = make_pipeline_set(tmp_path, pipelines=[ball, PIPELINES[1]])
    with run_camera_loop(pipeline_set) as running:
        running.source.jpegs.put(render_ball_and_tag_jpeg(0))
        wait_until(lambda: len(running.snapshots) == 2)
    store = RecordingStore(tmp_path)
    settings = RecordingSettings(when="always", min_free_gb=0.1)
    with closing(Recorder("front", store, settings, 1, AlertRegistry())) as recorder:
        for snapshot in running.snapshots[:2]:
            assert snapshot.frame.shares_color_decode == expected_sharing
            recorder.send(snapshot)
    report, rows = replay(store.list_entries()[0].path)
    assert count_targets(rows) == {"ball": 1, "tags": 1}
    assert sum("bit for bit" in line for line in report.lines) == 2


def test_a_pipeline_option_changes_the_selected_pipeline_or_the_named_one(path):
    options = {"assignments": ("filter.min_size_px=300",)}
    assert count_targets(replay(path, **options)[1]) == {"ball": 0, "tags": 12}
    assert count_targets(replay(path, pipeline="Tags", **options)[1]) == {"ball": 8, "tags": 0}


def test_a_camera_option_changes_every_pipeline(path):
    _, rows = replay(path, assignments=("camera.fov_deg=90",))
    # The tag's centre is 180 px right of the middle, and the focal length is 320 px.
    assert rows["tags"][0]["targets"][0]["yaw_left_deg"] == pytest.approx(-29.36, abs=0.1)


def test_a_config_adds_its_concurrent_pipelines_to_a_recording_and_to_images(path, tmp_path):
    config_path = write_config(tmp_path, ["tags", "bars"])
    row_counts = {
        name: len(rows) for name, rows in replay(path, config_path=config_path)[1].items()
    }
    assert row_counts == {"ball": 8, "tags": 12, "bars": 8}
    (image_path := tmp_path / "frame.jpg").write_bytes(render_ball_and_tag_jpeg(0))
    config_path = write_config(tmp_path, ["tags"])
    assert count_targets(replay(image_path, config_path=config_path)[1]) == {"ball": 1, "tags": 1}
    assert list(replay(image_path, config_path=config_path, pipeline="tags")[1]) == ["tags"]


def test_the_video_has_each_frame_once_with_the_concurrent_targets(path, tmp_path):
    replay(path, video_path=tmp_path / "out.mp4")
    with av.open(str(tmp_path / "out.mp4")) as container:
        images = [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]
    assert len(images) == FRAME_COUNT
    distances = np.abs(images[2].astype(int) - CONCURRENT_TARGET_COLOR).sum(axis=2)
    assert (distances[50:150, 450:550] < 120).sum() > 100


def test_the_data_log_has_the_concurrent_topics(path, tmp_path):
    export_recording(Recording(path), tmp_path / "out.wpilog", False, 0, 1e9, float)
    log = (tmp_path / "out.wpilog").read_bytes()
    assert b"/waldo/front/frame" in log
    assert b"/waldo/front/pipelines/tags/frame" in log


def test_differences_from_another_version_are_reported_and_are_no_failure(tmp_path, monkeypatch):
    snapshots = list(generate_snapshots(3))
    snapshots[1].result.targets[0, 0] += 5
    assert replay(write_recording(tmp_path / "same.mcap", snapshots))[0].failed
    monkeypatch.setattr("pipeline.recordings.format.get_waldo_version", lambda: "9.1")
    report, _ = replay(write_recording(tmp_path / "other.mcap", snapshots))
    assert not report.failed
    assert "1 moved, in 1 frame" in report.lines[1]
    assert "recorded by Waldo 9.1" in report.lines[-1]


def test_tracks_with_other_settings_do_not_depend_on_the_thread_count(tmp_path):
    path, options = record_scene(tmp_path / "a.mcap", 30), {"assignments": ("input.reduce=1",)}
    assert replay(path, 1, **options) == replay(path, 4, **options)
