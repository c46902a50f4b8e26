"""What robot code, the driver and the pit crew get from concurrent pipelines."""

from dataclasses import replace

import numpy as np
import pytest

from pipeline.config import operations
from pipeline.deployment.doctor.benchmark import benchmark_pipelines
from pipeline.errors import WaldoError
from pipeline.imaging.annotation import BEST_TARGET_COLOR, CONCURRENT_TARGET_COLOR
from pipeline.imaging.frame import Frame
from pipeline.sinks.recorder.frame_grouper import FrameGrouper
from pipeline.sinks.recorder.rate_limiter import FrameRateLimiter
from pipeline.sinks.stream.encoder import StreamEncoder
from pipeline.sinks.stream.overlay import render_driver_image
from tests.support.camera import MjpegCamera
from tests.support.commands import start_waldo, wait_until
from tests.support.concurrent import (
    PIPELINES,
    TAG_ID,
    make_config,
    make_pipeline_set,
    render_ball_and_tag_jpeg,
    run_camera_loop,
)
from tests.support.robot import write_config


@pytest.fixture(scope="module")
def ball_and_tags(tmp_path_factory):
    with run_camera_loop(make_pipeline_set(tmp_path_factory.mktemp("config"))) as running:
        running.source.jpegs.put(render_ball_and_tag_jpeg(0))
        wait_until(lambda: len(running.snapshots) == 2)
    return [running.snapshots.select(name)[0] for name in ("ball", "tags")]


def retime_snapshot(snapshot, index, pending_index=None):
    """Move a snapshot to frame `index` of a 100 fps camera."""
    pending_us = None if pending_index is None else pending_index * 10_000
    return replace(
        snapshot, sequence=index, capture_time_us=index * 10_000, oldest_pending_us=pending_us
    )


def test_robot_code_receives_both_results_of_a_frame_and_none_after_shutdown(tmp_path, robot):
    with MjpegCamera([render_ball_and_tag_jpeg(0)]) as camera:
        cameras = [{"source": camera.url, "concurrent_pipelines": ["TAGS"]}]
        config_path = write_config(tmp_path, robot.get_settings(), cameras, PIPELINES[:2])
        with start_waldo("run", "--config", config_path):
            balls, all_tags = {}, {}

            def find_common_sequence():
                for results, table in ((balls, "front"), (all_tags, "front/pipelines/tags")):
                    results |= {r.sequence: r for r in robot.read_results(table) if r.targets}
                return balls.keys() & all_tags.keys()

            sequence = min(wait_until(find_common_sequence))
            ball, tags = balls[sequence], all_tags[sequence]
            assert robot.get_value("/waldo/front/pipelines/tags/classes") == ["tags"]
    assert (ball.pipeline, len(ball.targets)) == (0, 1)
    assert (tags.pipeline, [target["tag_id"] for target in tags.targets]) == (1, [TAG_ID])
    wait_until(lambda: any(not r.targets for r in robot.read_results("front/pipelines/tags")))


def test_the_driver_image_shows_the_latest_targets_of_every_pipeline(ball_and_tags):
    pixels = np.array(render_driver_image(ball_and_tags[1], 640, ball_and_tags))
    assert (pixels[50:150, 450:550] == CONCURRENT_TARGET_COLOR).all(axis=2).sum() > 300
    assert (pixels[250:350, 50:150] == BEST_TARGET_COLOR).all(axis=2).sum() > 200


def test_the_stream_never_returns_to_the_older_frame_of_a_slow_pipeline(ball_and_tags):
    ball, tags = ball_and_tags
    encoder, enqueued = StreamEncoder(None, None), []
    encoder._enqueue_if_due = lambda snapshot: enqueued.append(snapshot.sequence)
    for snapshot, index in ((tags, 1), (tags, 2), (ball, 1), (ball, 3), (tags, 3)):
        encoder.send(retime_snapshot(snapshot, index))
    encoder.close()
    assert enqueued == [1, 2, 3]


def test_a_blocked_pipeline_holds_the_recording_back_for_three_seconds_at_most(ball_and_tags):
    ball, tags = ball_and_tags
    grouper = FrameGrouper()
    counts = [len(grouper.add_snapshot(retime_snapshot(tags, index, 0))) for index in range(400)]
    assert (sum(counts[:301]), sum(counts[301:])) == (0, 99)
    assert grouper.add_snapshot(retime_snapshot(ball, 0)) == []
    groups = grouper.add_snapshot(retime_snapshot(tags, 403))
    assert [group.skipped_count for group in groups] == [0] * 301 + [3]


def test_the_byte_budget_prefers_frames_that_a_slow_pipeline_processed(ball_and_tags):
    ball, tags = ball_and_tags
    limiter, stored_indexes = FrameRateLimiter(14 * len(ball.frame.data)), []
    for index in range(1, 1001):
        snapshots = (ball, tags) if index % 7 == 0 else (tags,)
        if limiter.make_record(*(retime_snapshot(each, index) for each in snapshots)).jpeg:
            stored_indexes.append(index)
    assert 50 < len(stored_indexes) <= 142
    assert all(index % 7 == 0 for index in stored_indexes[3:])


def test_a_concurrent_pipeline_can_be_renamed_and_cannot_be_removed(tmp_path):
    config = make_config(tmp_path)
    renamed = operations.replace_table(config, "pipeline", "tags", PIPELINES[1] | {"name": "pose"})
    assert renamed.cameras[0].concurrent_pipelines == ("pose",)
    with pytest.raises(WaldoError, match="remove it from its concurrent pipelines"):
        operations.remove_pipeline(config, "tags")


def test_doctor_times_the_running_pipelines_together(tmp_path):
    config = make_config(tmp_path, PIPELINES[:2])
    frame = Frame.from_jpeg(render_ball_and_tag_jpeg(0))
    *_, finding = benchmark_pipelines(config, config.cameras[0], frame)
    assert "ball and tags take" in finding.text
