"""Concurrent pipelines, parallel frames, parallel replay and video output, on two cores."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np
import simplejpeg
from PIL import Image

from benchmarks.timing import (
    JPEG_QUALITY,
    load_real_frames,
    load_real_jpegs,
    measure_mean_ms,
    print_table,
)
from pipeline.config.overrides import ConfigOverrides
from pipeline.imaging.frame import Frame
from pipeline.recordings.reader import Recording
from pipeline.replay.export import export_recording
from pipeline.replay.job import ReplayJob
from tests.support.camera import MjpegCamera
from tests.support.commands import wait_until
from tests.support.recordings import record_scene
from tests.support.robot import SEND_ALL_OPTIONS, PublishedResult, RobotServer, write_config
from tests.support.tag_renderer import get_tag_cells

BALL = {"name": "ball", "detector": "blob"}
TAGS = {"name": "tags", "detector": "apriltag"}
# `waldo run`, in which a pipeline named `slow` takes the CPU time in argv[1], with the GIL released
# as in a network, and in which argv[2] cores may run pipelines.
LAUNCHER = """
import hashlib, sys, time
import pipeline.live.coprocessor
from pipeline.cli.main import main
from pipeline.processor.frame_processor import Processor

duration_s, core_count = float(sys.argv.pop(1)) / 1000, int(sys.argv.pop(1))
pipeline.live.coprocessor.count_usable_cores = lambda: core_count
detect_targets, block = Processor.detect_targets, bytes(500_000)

def detect_slowly(self, *arguments):
    end_s = time.thread_time() + duration_s * (self.spec.pipeline.name == "slow")
    detections = detect_targets(self, *arguments)
    while time.thread_time() < end_s:
        hashlib.md5(block)
    return detections

Processor.detect_targets = detect_slowly
main()
"""


def load_jpegs_with_tags():
    """Return real 1280x800 frames, each with two tags pasted on it."""
    jpegs = []
    for frame in load_real_frames(1280, 800):
        frame = frame.copy()
        for tag_id, left in ((9, 200), (10, 900)):
            tag = np.kron(25 + 190 * get_tag_cells(tag_id), np.ones((9, 9)))
            frame[60:150, left : left + 90] = tag[..., None]
        jpegs.append(simplejpeg.encode_jpeg(frame, JPEG_QUALITY, colorsubsampling="422"))
    return jpegs


def run_camera(directory, jpegs, pipelines, slow_ms=0.0, core_count=2, duration_s=3.0):
    """Record a 120 fps camera. Return its frame count, and the results of each pipeline."""
    names = [pipeline["name"] for pipeline in pipelines[1:]]
    topics = ["frame", *(f"pipelines/{name}/frame" for name in names)]
    with RobotServer() as robot, MjpegCamera(jpegs, fps=120) as camera:
        camera_table = {"source": camera.url, "fov_deg": 70, "concurrent_pipelines": names}
        config_path = write_config(
            directory, robot.get_settings(), [camera_table], pipelines, recording={"when": "always"}
        )
        subscribers = [
            robot.instance.getDoubleArrayTopic(f"/waldo/front/{topic}").subscribe(
                [], SEND_ALL_OPTIONS
            )
            for topic in topics
        ]
        command = [sys.executable, "-c", LAUNCHER, slow_ms, core_count, "run", "--config"]
        with subprocess.Popen(
            [*map(str, command), config_path], stderr=subprocess.DEVNULL
        ) as process:
            try:
                robot.wait_for_result()
                wait_until(lambda: robot.get_value("/waldo/front/status/recording"))
                time.sleep(1)
                for subscriber in subscribers:
                    subscriber.readQueue()
                initial_count = camera.sent_count
                time.sleep(duration_s)
                queues = [subscriber.readQueue() for subscriber in subscribers]
                frame_count = camera.sent_count - initial_count
            finally:
                process.terminate()
        for subscriber in subscribers:
            subscriber.close()
    return frame_count, [
        [PublishedResult.parse(value.value, value.time) for value in values] for values in queues
    ]


def get_median_latency_ms(results):
    return statistics.median(result.latency_ms for result in results)


def measure_live(directory):
    jpegs, slow = load_jpegs_with_tags(), BALL | {"name": "slow"}
    frame_count, (balls, tags) = run_camera(directory, jpegs, [BALL, TAGS])
    assert all(len(result.targets) == 2 for result in tags)
    sequences = {result.sequence for result in balls} & {result.sequence for result in tags}
    yield "frames with both `blob` and `apriltag` results, %", 100 * len(sequences) / frame_count
    alone_ms = get_median_latency_ms(run_camera(directory, jpegs, [TAGS])[1][0])
    beside_ms = get_median_latency_ms(run_camera(directory, jpegs, [slow, TAGS], 30)[1][1])
    yield "median tag latency alone, ms", alone_ms
    yield "median tag latency beside a 30 ms detector, ms", beside_ms
    yield "increase, %", 100 * (beside_ms / alone_ms - 1)
    result_counts = [
        len(run_camera(directory, jpegs, [slow], 2000 / 120, core_count)[1][0])
        for core_count in (1, 2)
    ]
    yield "a pipeline that takes two frame times, speedup", result_counts[1] / result_counts[0]


def measure_min_s(function, repeat_count=2):
    def measure_once():
        start_s = time.perf_counter()
        function()
        return time.perf_counter() - start_s

    return min(measure_once() for _ in range(repeat_count))


def measure_replay(directory, frame_count=600):
    jpegs = load_real_jpegs(1280, 800, frame_count=48)
    path = record_scene(directory / "match.mcap", frame_count, jpegs=jpegs + jpegs[::-1])
    job, video_path = ReplayJob((path,), ConfigOverrides()), directory / "match.mp4"
    serial_s, parallel_s = (
        measure_min_s(lambda count=count: replace(job, thread_count=count).run(None, float))
        for count in (1, 2)
    )
    yield "replay on two threads, ms a frame", 1000 * parallel_s / frame_count
    yield "speedup over one thread", serial_s / parallel_s
    video_job = replace(job, end_s=4.99, video_path=video_path)
    yield "`replay --video`, ms a frame", measure_min_s(lambda: video_job.run(None, float)) / 0.3
    export_s = measure_min_s(
        lambda: export_recording(Recording(path), video_path, True, 0, 4.99, float)
    )
    yield "`export` to .mp4, ms a frame", export_s / 0.3


def measure_row_skipping():
    """Decode the lower half of JPEGs that have a restart marker on every row of blocks."""
    frames = []
    for pixels in load_real_frames(1280, 800):
        options = {"quality": JPEG_QUALITY, "subsampling": "4:2:2", "restart_marker_rows": 1}
        Image.fromarray(pixels).save(output := BytesIO(), "JPEG", **options)
        frames.append(Frame.from_jpeg(output.getvalue()))
    for name, options in {"gray": (False, 1), "colour at a quarter size": (True, 4)}.items():
        decode = partial(Frame.decode, color=options[0], reduction=options[1])
        functions = {"whole": decode, "half": partial(decode, crop=(0, 0.5, 1, 1))}
        times_ms = measure_mean_ms(functions, frames)
        yield name, times_ms["whole"] / times_ms["half"]


def main():
    if sys.platform == "linux":
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with tempfile.TemporaryDirectory() as directory_name:
        print_table(["1280x800 at 120 fps, recording", ""], measure_live(Path(directory_name)))
        print_table(["a 1280x800 recording", ""], measure_replay(Path(directory_name)))
    print_table(["decoding half of the rows", "speedup"], measure_row_skipping())


if __name__ == "__main__":
    main()
