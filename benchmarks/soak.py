"""Soak test: tags, pose, game pieces and the field map on two cameras, under fault injection.

`python -m benchmarks.soak [MINUTES]` runs for 30 minutes by default. It uses only loopback,
needs Linux, and exits with status 1 if any output was stale or wrong.
"""

import json
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
import tomllib
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path

import numpy as np
import psutil

from benchmarks.soak_robot import CAMERA_YAWS_DEG, FPS, RealTimeFrames, SoakRobot
from pipeline.detectors import parse_pipeline
from pipeline.sources import field_scene
from pipeline.system.clock import get_time_us
from tests.support.camera import MjpegCamera
from tests.support.commands import find_free_port, start_waldo, wait_until
from tests.support.disk import mount_small_disk
from tests.support.piece_scenes import FUEL_CONFIG_PATH
from tests.support.relay import StallingRelay
from tests.support.robot import write_config
from tests.support.robot_clock import RobotClock

CAMERA_NAMES = tuple(CAMERA_YAWS_DEG)
PIPELINES = [
    *tomllib.loads(FUEL_CONFIG_PATH.read_text())["pipeline"],
    {"name": "edge", "detector": "edge"},
    {"name": "tags", "detector": "apriltag"},
]
MAP_TIMEOUT_S = parse_pipeline(PIPELINES[0]).target.map_timeout_s
FAULT_DURATION_S = 1.5
MIN_CYCLE_COUNT = 2


@dataclass
class SoakResult:
    counts: Counter
    """The numbers of outputs that were checked, and of failures, by category."""
    failures: list
    """A description of each stale or wrong pose or field map."""
    position_errors_m: list
    fault_count: int = 0
    stale_target_count: int = 0
    peak_rss_mb: float = 0.0
    latencies_ms: list = field(default_factory=list)
    resource_samples: list = field(default_factory=list)
    """(RSS in MB, thread count, file descriptor count) after each cycle of faults."""


def make_camera_table(name, url):
    yaw_deg = CAMERA_YAWS_DEG[name]
    x_m = field_scene.MOUNT.x_m * (-1 if yaw_deg else 1)
    return {
        "name": name,
        "source": url,
        "stream_port": find_free_port(),
        "calibration": "lens.json",
        "mount": field_scene.MOUNT.to_dict() | {"x_m": x_m, "yaw_deg": yaw_deg},
        "concurrent_pipelines": ["tags"],
    }


def write_calibration(path, lens):
    matrix = [[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]]
    document = {"camera_matrix": matrix, "distortion": lens.distortion, "image_size": lens.size}
    path.write_text(json.dumps(document))


class SoakTest:
    def __init__(self, stack, directory):
        scene, clock = field_scene.FieldScene(), stack.enter_context(RobotClock())
        write_calibration(directory / "lens.json", scene.calibration)
        self.cameras = [stack.enter_context(MjpegCamera([], fps=FPS)) for _ in CAMERA_NAMES]
        camera_tables = []
        for name, camera in zip(CAMERA_NAMES, self.cameras, strict=True):
            camera.jpegs = RealTimeFrames(scene, name, clock)
            camera_tables.append(make_camera_table(name, camera.url))
        self.program = program = stack.enter_context(SoakRobot(clock, MAP_TIMEOUT_S))
        self.result = SoakResult(program.counts, program.failures, program.position_errors_m)
        self.relay = stack.enter_context(StallingRelay(self.robot.port))
        self.disk = stack.enter_context(mount_small_disk(directory / "card", 400))
        recording = {"directory": "card", "when": "always", "quota_gb": 0.2, "min_free_gb": 0.02}
        networktables = self.robot.get_settings() | {"port": self.relay.port}
        tables = {"recording": recording, "field": {"layout": field_scene.LAYOUT_NAME}}
        config = write_config(directory, networktables, camera_tables, PIPELINES, **tables)
        self.process = stack.enter_context(
            start_waldo("run", "--config", config, stderr=subprocess.DEVNULL)
        )
        self.stop_event = threading.Event()
        stack.callback(self.stop_event.set)
        for table in camera_tables:
            threading.Thread(
                target=self.read_stream, args=(table["stream_port"],), daemon=True
            ).start()

    @property
    def robot(self):
        """The current server, which a reboot replaces."""
        return self.program.server

    def read_stream(self, port):
        """Read a stream for 7 s at a time, like a dashboard that reconnects."""
        while not self.stop_event.wait(0.2):
            with suppress(OSError), socket.create_connection(("127.0.0.1", port), 2) as connection:
                connection.sendall(b"GET /?action=stream HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n")
                deadline_s = time.monotonic() + 7
                while time.monotonic() < deadline_s and connection.recv(65536):
                    pass

    def interrupt_camera(self, interrupt, restore):
        interrupt()
        fault_time_us = get_time_us()
        published_results = self.robot.collect_results(FAULT_DURATION_S)
        # A frame that was in transit when the fault began is not stale.
        self.result.stale_target_count += sum(
            bool(published.targets)
            for published in published_results
            if published.time_us > fault_time_us + 200_000
        )
        self.result.stale_target_count += bool(self.robot.get_value("/waldo/front/tv"))
        self.result.stale_target_count += bool(self.robot.get_value("/waldo/front/pose")[3])
        restore()

    def disconnect_camera(self):
        self.interrupt_camera(self.cameras[0].disconnect, self.cameras[0].connect)

    def freeze_camera(self):
        camera = self.cameras[0]
        self.interrupt_camera(
            lambda: setattr(camera, "frozen", True), lambda: setattr(camera, "frozen", False)
        )

    def restart_server(self):
        self.robot.stop()
        time.sleep(0.5)
        self.robot.start()

    def step_clock_backward(self):
        self.program.reboot(clock_time_us=1)

    def step_clock_forward(self):
        self.program.reboot(clock_time_us=get_time_us() + 3_600_000_000)

    def disturb_odometry(self, mode):
        self.program.set_odometry_mode(mode)
        time.sleep(FAULT_DURATION_S)
        self.program.set_odometry_mode("exact")

    def stop_odometry(self):
        self.disturb_odometry("stopped")

    def freeze_odometry(self):
        self.disturb_odometry("frozen")

    def jump_odometry(self):
        self.disturb_odometry("jumped")

    def stall_network(self):
        self.relay.forwarding.clear()
        time.sleep(3)
        self.relay.forwarding.set()

    def switch_pipeline(self):
        for index in (1, 0):
            self.robot.set_value("/waldo/rear/pipeline", index)
            self.robot.wait_for_result(
                lambda result, index=index: result.pipeline == index, "rear", 10
            )

    def fill_disk(self):
        if self.disk:
            with (self.disk / "filler").open("wb", buffering=0) as filler, suppress(OSError):
                while True:
                    filler.write(bytes(10_000_000))
            time.sleep(FAULT_DURATION_S)
            (self.disk / "filler").unlink()

    def measure_steady_state(self, duration_s):
        """Wait for fresh targets and poses from both cameras and a map, and record latencies."""
        for name in CAMERA_NAMES:
            self.robot.wait_for_result(
                lambda result: result.targets and 0 < get_time_us() - result.time_us < 200_000,
                name,
                15,
            )
        counts, initial_counts = self.result.counts, self.result.counts.copy()
        categories = ("front poses", "rear poses", "poses with a heading", "maps with pieces")
        wait_until(lambda: all(counts[key] > initial_counts[key] for key in categories), 15)
        time.sleep(duration_s)
        self.result.latencies_ms += [
            result.latency_ms for name in CAMERA_NAMES for result in self.robot.read_results(name)
        ]

    def run_fault_cycles(self, duration_s):
        faults = [
            self.disconnect_camera,
            self.freeze_camera,
            self.restart_server,
            self.stop_odometry,
            self.step_clock_backward,
            self.jump_odometry,
            self.stall_network,
            self.step_clock_forward,
            self.freeze_odometry,
            self.switch_pipeline,
            self.fill_disk,
        ]
        counts = self.result.counts
        # With an empty JIT cache, each pipeline compiles first.
        wait_until(lambda: counts["front poses"] and counts["maps with pieces"], 180)
        deadline_s, process = time.monotonic() + duration_s, psutil.Process(self.process.pid)
        for inject_fault in cycle(faults):
            self.program.fault_name = inject_fault.__name__
            inject_fault()
            self.result.fault_count += 1
            self.measure_steady_state(min(10, duration_s / 120))
            assert self.process.poll() is None, "waldo run exited"
            if inject_fault == faults[-1]:
                usage = process.memory_info().rss / 1e6, process.num_threads(), process.num_fds()
                self.result.resource_samples.append(usage)
                has_min_cycles = len(self.result.resource_samples) >= MIN_CYCLE_COUNT
                if has_min_cycles and time.monotonic() > deadline_s - 10:
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    peak_rss_kib = int(re.search(r"VmHWM:\s*(\d+)", status)[1])
                    self.result.peak_rss_mb = peak_rss_kib * 1024 / 1e6
                    return self.result
        raise AssertionError


@contextmanager
def start_soak_test():
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        yield SoakTest(stack, Path(directory))


def main():
    minutes = float(sys.argv[1]) if sys.argv[1:] else 30
    with start_soak_test() as soak_test:
        result = soak_test.run_fault_cycles(60 * minutes)
    median_ms, p99_ms = np.percentile(result.latencies_ms, [50, 99])
    print(f"{minutes:g} minutes, {result.fault_count} faults")
    print(f"stale targets: {result.stale_target_count}")
    for category in ("stale poses", "wrong poses", "stale maps", "wrong maps"):
        print(f"{category}: {result.counts.pop(category, 0)}")
    print("checked:", ", ".join(f"{count} {name}" for name, count in result.counts.items()))
    median_cm, p99_cm = 100 * np.percentile(result.position_errors_m, [50, 99])
    print(f"position error: median {median_cm:.1f} cm, 99th percentile {p99_cm:.1f} cm")
    print(f"latency between faults: median {median_ms:.2f} ms, 99th percentile {p99_ms:.2f} ms")
    for name, values in zip(
        ("MB", "threads", "open files"), np.transpose(result.resource_samples), strict=True
    ):
        print(f"{name} after each cycle: {' '.join(f'{value:.0f}' for value in values)}")
    growth_mb = result.resource_samples[-1][0] - result.resource_samples[0][0]
    print(f"memory: peak {result.peak_rss_mb:.0f} MB, {growth_mb:+.1f} MB since the first cycle")
    for failure in result.failures[:: len(result.failures) // 30 + 1]:
        print(failure)
    sys.exit(bool(result.failures or result.stale_target_count))


if __name__ == "__main__":
    main()
