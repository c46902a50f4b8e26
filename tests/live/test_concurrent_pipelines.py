"""Concurrent pipelines and parallel frames in the camera loop, with detections held back."""

import numpy as np
import pytest

from pipeline.errors import WaldoError
from pipeline.live.validation import validate_config_files
from pipeline.messages.result import TrackerState
from pipeline.processor.frame_processor import Processor
from pipeline.system.clock import get_time_us
from pipeline.targets import CENTER_COLUMNS, Field
from tests.support.commands import wait_until
from tests.support.concurrent import (
    PIPELINES,
    TAG_CENTER_PX,
    TAG_ID,
    ConcurrencyProbe,
    DetectorGate,
    get_ball_x,
    make_config,
    make_pipeline_set,
    render_ball_and_tag_jpeg,
    run_camera_loop,
)


def send_frames(running, frame_indexes, pipeline_name="tags"):
    """Queue each frame after the named pipeline has published the previous one."""
    for frame_index in frame_indexes:
        count = len(running.snapshots.select(pipeline_name))
        running.source.jpegs.put(render_ball_and_tag_jpeg(frame_index))
        wait_until(lambda count=count: len(running.snapshots.select(pipeline_name)) > count)


def test_one_frame_gives_each_pipeline_a_result_with_the_same_sequence_number(tmp_path):
    with run_camera_loop(make_pipeline_set(tmp_path)) as running:
        send_frames(running, [0])
        (ball,) = wait_until(lambda: running.snapshots.select("ball"))
        (tags,) = running.snapshots.select("tags")
    assert (ball.is_selected, ball.is_concurrent) == (True, False)
    assert (tags.is_selected, tags.is_concurrent) == (False, True)
    assert (ball.sequence, ball.capture_time_us) == (tags.sequence, tags.capture_time_us)
    assert ball.result.targets[0, CENTER_COLUMNS] == pytest.approx((get_ball_x(0), 300), abs=1)
    assert tags.result.targets[0, CENTER_COLUMNS] == pytest.approx(TAG_CENTER_PX, abs=0.5)
    assert tags.result.targets[0, Field.TAG_ID] == TAG_ID
    assert [running.snapshots.select(name)[-1].frame for name in ("ball", "tags")] == [None, None]


def test_a_blocked_pipeline_delays_no_other_stops_the_heartbeat_and_resumes_at_the_newest_frame(
    tmp_path,
):
    pipeline_set = make_pipeline_set(tmp_path)
    gate = DetectorGate(pipeline_set.pipelines[0])
    with run_camera_loop(pipeline_set, core_count=2) as running:
        send_frames(running, range(5))
        assert len(gate.started_events) == 1
        assert running.loop.heartbeat_us == running.snapshots[0].arrival_time_us
        gate.open()
        wait_until(lambda: len(running.snapshots.select("ball")) == 2)
        assert [each.sequence for each in running.snapshots.select("ball")] == [0, 4]
        time_us = get_time_us()
        send_frames(running, [5])
        wait_until(lambda: running.loop.heartbeat_us > time_us)


def test_frames_detected_out_of_order_on_spare_cores_are_tracked_and_published_in_order(tmp_path):
    pipeline_set = make_pipeline_set(tmp_path)
    gate = DetectorGate(pipeline_set.pipelines[0])
    with run_camera_loop(pipeline_set, core_count=4) as running:
        for frame_index in range(3):
            send_frames(running, [frame_index])
            wait_until(lambda index=frame_index: len(gate.started_events) > index)
        for event in reversed(gate.started_events):
            assert not running.snapshots.select("ball")
            event.set()
        wait_until(lambda: len(running.snapshots.select("ball")) == 3)
        snapshots = running.snapshots.select("ball")
    assert [snapshot.sequence for snapshot in snapshots] == [0, 1, 2]
    processor, tracker_state = Processor(snapshots[0].spec), TrackerState()
    for snapshot in snapshots:
        expected, tracker_state = processor.process_frame(snapshot.frame, tracker_state)
        np.testing.assert_array_equal(snapshot.result.targets, expected.targets)


@pytest.mark.parametrize("core_count", [1, 2])
def test_an_only_pipeline_slower_than_its_camera_uses_every_core_and_skips_no_frame(
    tmp_path, core_count
):
    pipeline_set = make_pipeline_set(tmp_path, concurrent_pipelines=[], fps=1000)
    concurrency = ConcurrencyProbe(pipeline_set.pipelines[0])
    with run_camera_loop(pipeline_set, core_count) as running:
        for frame_index in range(20):
            running.source.jpegs.put(render_ball_and_tag_jpeg(frame_index))
        wait_until(lambda: len(running.snapshots) == 20)
        xs = [snapshot.result.targets[0, Field.X] for snapshot in running.snapshots]
        assert [snapshot.sequence for snapshot in running.snapshots] == list(range(20))
    assert xs == pytest.approx([get_ball_x(index) for index in range(20)], abs=1)
    assert concurrency.max_count == core_count


def test_selecting_a_concurrent_pipeline_runs_it_once_and_a_late_result_is_dropped(tmp_path):
    pipeline_set = make_pipeline_set(tmp_path)
    gate = DetectorGate(pipeline_set.pipelines[0])
    with run_camera_loop(pipeline_set) as running:
        send_frames(running, [0])
        running.loop.select_pipeline(1)
        send_frames(running, [1])
        gate.open()
    roles = [(each.spec.pipeline.name, each.is_selected) for each in running.snapshots]
    assert roles == [("tags", False), ("tags", True), ("tags", True)]


def test_removing_a_concurrent_pipeline_clears_its_targets(tmp_path):
    with run_camera_loop(make_pipeline_set(tmp_path)) as running:
        send_frames(running, [0])
        running.loop.replace_pipeline_set(
            make_pipeline_set(tmp_path, concurrent_pipelines=["bars"])
        )
        send_frames(running, [1, 2], "bars")
    assert [len(each.result.targets) for each in running.snapshots.select("tags")] == [1, 0]


def test_a_corrupt_frame_is_counted_once_and_gives_no_result(tmp_path):
    with run_camera_loop(make_pipeline_set(tmp_path)) as running:
        running.source.jpegs.put(render_ball_and_tag_jpeg(0)[:-2000])
        wait_until(lambda: running.loop.statistics.dropped_frame_count)
    assert running.loop.statistics.dropped_frame_count == 1
    assert not any(snapshot.frame for snapshot in running.snapshots)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_bug_in_a_worker_thread_ends_the_camera_loop(tmp_path, monkeypatch):
    exceptions = []
    monkeypatch.setattr("threading.excepthook", lambda hook: exceptions.append(hook.exc_type))
    pipeline_set = make_pipeline_set(tmp_path)
    pipeline_set.pipelines[0].detect_targets = lambda *_: 1 / 0
    with run_camera_loop(pipeline_set) as running:
        wait_until(lambda: running.source.jpegs.put(render_ball_and_tag_jpeg(0)) or exceptions)
    assert exceptions == [ZeroDivisionError]


def test_an_exposure_conflict_fails_the_check_and_raises_an_alert_when_selected(tmp_path):
    ball, tags, bars = PIPELINES
    pipelines = [ball, tags | {"exposure": 20}, bars | {"exposure": 90}]
    validate_config_files(make_config(tmp_path, pipelines, exposure=20))
    with pytest.raises(WaldoError, match=r"tags sets exposure to 20.*ball decides it \(50\)"):
        validate_config_files(make_config(tmp_path, pipelines, exposure=50))
    with run_camera_loop(make_pipeline_set(tmp_path, pipelines=pipelines, exposure=20)) as running:
        running.loop.select_pipeline(2)
        send_frames(running, [0])
        assert "bars decides it (90)" in wait_until(running.alerts.get_alerts)[0].message


@pytest.mark.parametrize(
    ("names", "expected_message"),
    [
        (["tag"], "concurrent_pipelines: none is named 'tag'.*tags"),
        (["tags", "TAGS"], "'tags' is used twice"),
        (["a/b"], "cannot contain /"),
        (["ball", "tags", "bars", "more"], "concurrent_pipelines.*3"),
    ],
)
def test_invalid_concurrent_pipelines_are_rejected(tmp_path, names, expected_message):
    with pytest.raises(WaldoError, match=expected_message):
        make_config(tmp_path, concurrent_pipelines=names)
