"""`waldo run` as a process: start-up time, latency, recording overhead, two-camera throughput."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import ntcore
import numpy as np
import psutil
import wpiutil.sync

from benchmarks.timing import load_real_jpegs, print_table
from pipeline.system.clock import get_time_us
from tests.support.camera import MjpegCamera
from tests.support.commands import WALDO_COMMAND, start_waldo
from tests.support.recordings import record_scene
from tests.support.robot import SEND_ALL_OPTIONS, PublishedResult, RobotServer, write_config

DISCARD_STDERR = {"stderr": subprocess.DEVNULL}


def receive_results(robot, duration_s, camera_name="front"):
    """Return (result, latency_ms) pairs, with latency from capture to the subscriber's wake-up."""
    subscriber = robot.instance.getDoubleArrayTopic(f"/waldo/{camera_name}/frame").subscribe(
        [], SEND_ALL_OPTIONS
    )
    poller = ntcore.NetworkTableListenerPoller(robot.instance)
    poller.addListener(subscriber, ntcore.EventFlags.kValueAll)
    received, deadline_s = [], time.monotonic() + duration_s
    while time.monotonic() < deadline_s:
        wpiutil.sync.waitForObject(poller.getHandle(), 0.1)
        wake_time_us = get_time_us()
        for value in (event.data.value for event in poller.readQueue()):
            received.append(
                (
                    PublishedResult.parse(value.value(), value.time()),
                    (wake_time_us - value.time()) / 1000,
                )
            )
    poller.close()
    return received


def measure_median_command_s(*command):
    def run_command():
        start_s = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - start_s

    return statistics.median(run_command() for _ in range(5))


def measure_startup(directory, jpegs):
    times_s, rss_samples_mb = [], []
    for _ in range(5):
        with RobotServer() as robot, MjpegCamera(jpegs, fps=120) as camera:
            config = write_config(directory, robot.get_settings(), [{"source": camera.url}])
            start_s = time.perf_counter()
            with start_waldo("run", "--config", config, **DISCARD_STDERR) as process:
                robot.wait_for_result()
                times_s.append(time.perf_counter() - start_s)
                time.sleep(3)
                rss_samples_mb.append(psutil.Process(process.pid).memory_info().rss / 1e6)
    yield "`waldo --help`, s", measure_median_command_s(*WALDO_COMMAND, "--help")
    yield "`import pipeline`, s", measure_median_command_s(sys.executable, "-c", "import pipeline")
    yield "start to the first result, s", statistics.median(times_s)
    yield "resident memory, MB", max(rss_samples_mb)


def measure_at_120_fps(directory, jpegs, when):
    with RobotServer() as robot, MjpegCamera(jpegs, fps=120) as camera:
        config = write_config(
            directory, robot.get_settings(), [{"source": camera.url}], recording={"when": when}
        )
        with start_waldo("run", "--config", config, **DISCARD_STDERR):
            robot.wait_for_result(lambda result: result.sequence > 240)
            subscriber = robot.instance.getDoubleTopic("/waldo/front/tl").subscribe(
                0, SEND_ALL_OPTIONS
            )
            initial_count = camera.sent_count
            latencies_ms = [latency_ms for _, latency_ms in receive_results(robot, 5)]
            delivered_percent = 100 * len(latencies_ms) / (camera.sent_count - initial_count)
            processing_ms = np.median([value.value for value in subscriber.readQueue()])
            subscriber.close()
    return (
        delivered_percent,
        processing_ms,
        np.median(latencies_ms),
        np.percentile(latencies_ms, 99),
    )


def measure_throughput_fps(directory, camera_count):
    """Return the total frame rate of cameras that each play a recording at maximum speed."""
    names = [f"camera{index}" for index in range(camera_count)]
    with RobotServer() as robot:
        camera_tables = [{"name": name, "source": "frames.mcap", "fps": 1000} for name in names]
        pipelines = [{"name": "ball", "detector": "blob", "input": {"reduce": 2}}]
        with start_waldo(
            "run",
            "--config",
            write_config(directory, robot.get_settings(), camera_tables, pipelines),
            **DISCARD_STDERR,
        ):
            robot.wait_for_result(lambda result: result.sequence > 500, names[-1])
            initial_count = sum(robot.get_value(f"/waldo/{name}/hb") for name in names)
            time.sleep(4)
            return (sum(robot.get_value(f"/waldo/{name}/hb") for name in names) - initial_count) / 4


def main():
    sys.setswitchinterval(0.0001)
    jpegs = load_real_jpegs(1280, 800)
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        print_table(["start-up", "measured"], measure_startup(directory, jpegs))
        results_by_mode = {"never": [], "always": []}
        for _ in range(3):
            for when, results in results_by_mode.items():
                results.append(measure_at_120_fps(directory, jpegs, when))
        header = [
            "recording",
            "frames that reach a subscriber, %",
            "processing, ms",
            "arrival to subscriber, ms",
        ]
        medians = (
            [when, *map(float, np.median(results, axis=0))]
            for when, results in results_by_mode.items()
        )
        print_table([*header, "99th percentile"], medians)
        record_scene(directory / "frames.mcap", 400, jpegs=jpegs)
        one_camera_fps = measure_throughput_fps(directory, 1)
        two_camera_fps = measure_throughput_fps(directory, 2)
        print_table(
            ["one camera, fps", "two cameras together, fps", "ratio"],
            [[round(one_camera_fps), round(two_camera_fps), two_camera_fps / one_camera_fps]],
        )


if __name__ == "__main__":
    main()
