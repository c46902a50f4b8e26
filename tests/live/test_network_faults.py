"""A NetworkTables server that starts late, restarts or stalls."""

import json
import statistics
import subprocess
import sys
import time
from itertools import islice, pairwise

import psutil
import pytest

from pipeline.system.clock import get_time_us
from tests.support.camera import MjpegCamera
from tests.support.commands import find_free_port, start_waldo
from tests.support.recordings import render_scene_jpegs
from tests.support.relay import StallingRelay
from tests.support.robot import RobotServer, write_config


@pytest.mark.parametrize("protocol", ["nt4", "nt3"])
def test_results_are_published_soon_after_a_late_server_starts(tmp_path, protocol):
    with RobotServer(started=False) as robot:
        config = write_config(
            tmp_path, robot.get_settings(protocol), [{"source": "demo", "fps": 20}]
        )
        with start_waldo("run", "--config", config, stderr=subprocess.PIPE, text=True) as process:
            assert any("no NetworkTables server answers" in line for line in process.stderr)
            robot.start()
            assert robot.wait_for_result(timeout_s=2)


@pytest.mark.skipif(sys.platform != "linux", reason="locates wpiutil through /proc/self/maps")
def test_capture_times_are_on_the_robots_clock_after_each_restart(tmp_path):
    port, send_times_us = find_free_port(), []
    with MjpegCamera(render_scene_jpegs(), fps=20) as camera:
        camera.on_send = lambda: send_times_us.append(time.monotonic_ns() // 1000)
        config = write_config(
            tmp_path, {"server": "127.0.0.1", "port": port}, [{"source": camera.url}]
        )
        with start_waldo("run", "--config", config):
            for _ in range(2):
                rows = collect_rows_from_new_robot(port)
                assert all(
                    current["frame"][4] == previous["frame"][4] + 1
                    for previous, current in pairwise(rows)
                )
                captures_us = [row["timestamp_us"] + row["zero_us"] for row in rows]
                errors_us = [
                    min(abs(capture_us - send_us) for send_us in send_times_us)
                    for capture_us in captures_us
                ]
                assert statistics.median(errors_us) < 2000
                # The timestamp is the capture time, so its age is about `latency_ms`.
                ages_ms = [
                    (row["now_us"] - row["timestamp_us"]) / 1000 - row["frame"][5] for row in rows
                ]
                assert -2 < statistics.median(ages_ms) < 15


def collect_rows_from_new_robot(port):
    command = [sys.executable, "-m", "tests.support.shifted_robot", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            rows = (json.loads(line) for line in process.stdout)
            return list(islice((row for row in rows if row["frame"][3]), 3, 33))
        finally:
            process.kill()


@pytest.mark.parametrize("protocol", ["nt4", "nt3"])
def test_a_stalled_connection_neither_blocks_nor_builds_a_backlog(tmp_path, robot, protocol):
    networktables = robot.get_settings(protocol)
    with (
        StallingRelay(networktables["port"]) as relay,
        MjpegCamera(render_scene_jpegs(), fps=60) as camera,
    ):
        config = write_config(
            tmp_path, networktables | {"port": relay.port}, [{"source": camera.url}]
        )
        with start_waldo("run", "--config", config) as process:
            robot.wait_for_result(
                lambda result: result.sequence > 200
            )  # The pre-roll buffer is full.
            last_result, sent_count = robot.wait_for_result(), camera.sent_count
            rss_bytes = psutil.Process(process.pid).memory_info().rss
            relay.forwarding.clear()
            time.sleep(10)
            assert psutil.Process(process.pid).memory_info().rss < rss_bytes + 10e6
            min_fresh_sequence, restored_us = (
                last_result.sequence + 0.8 * (camera.sent_count - sent_count),
                get_time_us(),
            )
            robot.read_results()
            relay.forwarding.set()
            results = robot.collect_results(3)
    assert results[-1].sequence > min_fresh_sequence
    assert (
        next(result for result in results if result.sequence > min_fresh_sequence).time_us
        - restored_us
        < 2_500_000
    )
    assert sum(result.sequence < min_fresh_sequence for result in results) < 120
