"""Replay speed, memory use and seek time of long recordings, and data loss after SIGKILL.

It needs 2 GB of temporary disk space, and takes about five minutes.
"""

import os
import random
import subprocess
import tempfile
import time
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

from benchmarks.timing import load_real_jpegs, measure_command, print_table, run_opencv_baseline
from pipeline.messages.result import TrackerState
from pipeline.processor.frame_processor import Processor
from pipeline.recordings.reader import Recording
from tests.support.camera import MjpegCamera
from tests.support.commands import start_waldo, wait_until
from tests.support.recordings import (
    START_US,
    generate_snapshots,
    make_scene_spec,
    render_scene_jpegs,
    write_recording,
)
from tests.support.robot import RobotServer, write_config

MATCH_FRAME_COUNT = 150 * 60


def write_long_recording(path, jpegs, frame_count):
    """Repeat one second of snapshots, which avoids running the detector on every frame."""

    def retime_snapshot(index, snapshot):
        time_us = START_US + round(index * 1e6 / 60)
        return replace(snapshot, sequence=index, capture_time_us=time_us, done_time_us=time_us)

    snapshots = islice(cycle(list(generate_snapshots(60, jpegs=jpegs))), frame_count)
    return write_recording(path, map(retime_snapshot, range(frame_count), snapshots))


def measure_replay_speed(directory):
    jpegs = load_real_jpegs(1280, 800, frame_count=48)
    jpegs += jpegs[::-1]
    snapshots = list(generate_snapshots(MATCH_FRAME_COUNT, jpegs=jpegs))
    path = write_recording(directory / "match.mcap", snapshots)
    processor, tracker_state = Processor(make_scene_spec()), TrackerState()
    start_s = time.perf_counter()
    for snapshot in snapshots:
        _, tracker_state = processor.process_frame(snapshot.frame, tracker_state)
    processor_s, start_s = time.perf_counter() - start_s, time.perf_counter()
    for snapshot in snapshots:
        run_opencv_baseline(snapshot.frame.data)
    opencv_s = time.perf_counter() - start_s
    for name, options in {
        "reproduction check": [],
        "with `--jsonl`": ["--jsonl", directory / "rows.jsonl"],
    }.items():
        replay_s, _ = measure_command("replay", path, *options)
        yield name, replay_s, replay_s / processor_s, opencv_s / replay_s
    path.unlink()


def measure_duration_scaling(directory):
    jpegs = render_scene_jpegs(60, (320, 200))
    for factor in (1, 10):
        path = write_long_recording(directory / "long.mcap", jpegs, factor * MATCH_FRAME_COUNT)
        os.truncate(path, path.stat().st_size - 1_000_000)
        start_s = time.perf_counter()
        recording = Recording(path)
        open_ms, seek_times_ms = (time.perf_counter() - start_s) * 1000, []
        for index in range(50):
            start_s = time.perf_counter()
            recording.find_frame_record(recording.duration_s * (index * 0.618 % 1))
            seek_times_ms.append((time.perf_counter() - start_s) * 1000)
        _, peak_rss_mb = measure_command("replay", path, "--set", "input.reduce=4")
        yield f"{150 * factor} s", round(peak_rss_mb), open_ms, max(seek_times_ms)
        path.unlink()


def measure_loss_on_kill(directory, kill_count=50):
    rng, jpegs = random.Random(0), load_real_jpegs(1280, 800)
    lost_durations_s, corrupt_frame_count = [], 0
    with RobotServer() as robot, MjpegCamera(jpegs, fps=120) as camera:
        config_path = write_config(
            directory, robot.get_settings(), [{"source": camera.url}], recording={"when": "always"}
        )
        for _ in range(kill_count):
            with start_waldo("run", "--config", config_path, stderr=subprocess.DEVNULL) as process:
                wait_until(
                    lambda: any(p.stat().st_size > 2e6 for p in directory.glob("recordings/*"))
                )
                time.sleep(rng.uniform(0, 1))
                last_result = robot.wait_for_result(lambda result: True)
                process.kill()
            (path,) = directory.glob("recordings/*")
            # Simulate a power loss: a torn last write, possibly followed by zero-filled blocks.
            os.truncate(path, path.stat().st_size - rng.randrange(100_000))
            os.truncate(path, path.stat().st_size + rng.choice([0, rng.randrange(2_000_000)]))
            records = list(Recording(path).read_records())
            corrupt_frame_count += sum(r.frame.data not in jpegs for r in records if r.frame)
            lost_durations_s.append((last_result.sequence - records[-1].sequence) / 120)
            path.unlink()
    yield kill_count, max(lost_durations_s), corrupt_frame_count


def main():
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        print_table(
            ["replay of 150 s at 60 fps", "s", "ratio to processor alone", "speedup over OpenCV"],
            measure_replay_speed(directory),
        )
        print_table(
            ["truncated recording", "peak replay memory, MB", "open, ms", "max seek, ms"],
            measure_duration_scaling(directory),
        )
        print_table(["kills", "max loss, s", "corrupt frames"], measure_loss_on_kill(directory))


if __name__ == "__main__":
    main()
