"""MJPEG streams and the live page: added result latency, bandwidth, and stream latency."""

import asyncio
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import aiohttp
import numpy as np
import simplejpeg

from benchmarks.live import receive_results
from benchmarks.timing import load_real_frames, load_real_jpegs, print_table
from pipeline.imaging.jpeg import encode_jpeg
from tests.support.camera import MjpegCamera
from tests.support.pages import read_stream_ports, run_coprocessor, write_web_config
from tests.support.robot import RobotServer
from tests.support.viewers import StreamClient

MAX_QUALITY_QUERY = "&resolution=1920x1080&fps=120&compression=100"
GRAY_LEVEL_COUNT = 16


@contextmanager
def start_test_system(jpegs, fps, camera_count=1):
    with (
        tempfile.TemporaryDirectory() as directory,
        RobotServer() as robot,
        MjpegCamera(jpegs, fps) as camera,
    ):
        names = ["front", "back"][:camera_count]
        camera_tables = [{"name": name, "source": camera.url, "fov_deg": 70} for name in names]
        with run_coprocessor(write_web_config(Path(directory), robot, camera_tables)) as web_client:
            robot.wait_for_result(lambda result: result.sequence > fps)
            yield robot, camera, web_client


@contextmanager
def poll_live_page(web_client):
    """Request frames as the live page does. A real browser would not share these CPU cores."""
    stop_event = threading.Event()

    async def request_frames():
        async with (
            aiohttp.ClientSession() as session,
            session.ws_connect(f"{web_client.url}/api/live") as socket,
        ):
            while not stop_event.is_set():
                await socket.send_str("{}")
                assert "data:image" in await socket.receive_str()

    thread = threading.Thread(target=asyncio.run, args=(request_frames(),))
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


def measure_viewer_overhead(fps):
    """Alternate short runs without and with viewers, so that load affects both equally."""
    baseline_ms, viewed_ms = [], []
    with start_test_system(load_real_jpegs(1280, 800), fps) as (robot, _, web_client):
        (port,) = read_stream_ports(web_client.config)
        for _ in range(5):
            baseline_ms += (latency_ms for _, latency_ms in receive_results(robot, 1))
            with (
                StreamClient(port) as first_viewer,
                StreamClient(port),
                StreamClient(port, stalled=True),
                poll_live_page(web_client),
            ):
                first_viewer.wait_for_image()
                viewed_ms += (latency_ms for _, latency_ms in receive_results(robot, 1))
            time.sleep(0.2)
    medians = float(np.median(baseline_ms)), float(np.median(viewed_ms))
    overhead_percent = 100 * (medians[1] / medians[0] - 1)
    return (
        fps,
        *medians,
        overhead_percent,
        float(np.percentile(baseline_ms, 99)),
        float(np.percentile(viewed_ms, 99)),
    )


def measure_bandwidth():
    detailed_jpegs = load_real_jpegs(1280, 800, "fuel-2026")
    with start_test_system(detailed_jpegs, 60, camera_count=2) as (_, _, web_client):
        ports = read_stream_ports(web_client.config)
        for name, viewer_ports in (
            ("1 camera, 1 viewer", ports[:1]),
            ("2 cameras, 2 viewers each", ports * 2),
        ):
            with ExitStack() as stack:
                viewers = [
                    stack.enter_context(StreamClient(port, MAX_QUALITY_QUERY))
                    for port in viewer_ports
                ]
                time.sleep(4)
                mbit_per_s = sum(viewer.received_bytes for viewer in viewers) * 8 / 4e6
                yield name, mbit_per_s, min(len(viewer.jpegs) for viewer in viewers) / 4


class IndexedJpegs(list):
    """JPEGs whose corner gray level encodes their index. Access records the send time."""

    def __init__(self):
        frames = [
            load_real_frames(1280, 800)[index % 8].copy() for index in range(GRAY_LEVEL_COUNT)
        ]
        for index, frame in enumerate(frames):
            frame[-128:, -128:] = 8 + 16 * index
        super().__init__(encode_jpeg(frame, 80) for frame in frames)
        self.send_times_s = [[] for _ in frames]

    def __getitem__(self, index):
        self.send_times_s[index].append(time.monotonic())
        return super().__getitem__(index)


def measure_latencies():
    jpegs = IndexedJpegs()
    with start_test_system(jpegs, 60) as (robot, camera, web_client):
        camera.jpegs = jpegs
        with StreamClient(*read_stream_ports(web_client.config)) as viewer:
            time.sleep(3)
        latencies_ms = []
        for receive_time_s, jpeg in viewer.jpegs[5:]:
            index = int(np.median(simplejpeg.decode_jpeg(jpeg)[-24:, -24:])) // 16
            send_time_s = max(
                time_s for time_s in jpegs.send_times_s[index] if time_s < receive_time_s
            )
            latencies_ms.append(1000 * (receive_time_s - send_time_s))
        yield "camera frame to the viewer's JPEG, ms", *compute_median_and_p95(latencies_ms)
        delays_in_frames = []
        for iteration in range(20):
            initial_sequence = robot.wait_for_result(lambda _: True).sequence
            web_client.edit_settings("pipeline", "ball", index=str(iteration + 1))
            first_result = robot.wait_for_result(
                lambda result, index=iteration + 1: result.pipeline == index
            )
            delays_in_frames.append(first_result.sequence - initial_sequence)
        yield (
            "settings change to its first result, frames at 60 fps",
            *compute_median_and_p95(delays_in_frames),
        )


def compute_median_and_p95(values):
    return float(np.median(values)), float(np.percentile(values, 95))


def main():
    sys.setswitchinterval(0.0001)
    header = [
        "camera, fps",
        "result latency without viewers, ms",
        "with three viewers and the page, ms",
        "overhead, %",
    ]
    print_table(
        [*header, "p99 without viewers", "p99 with viewers"],
        map(measure_viewer_overhead, (30, 120)),
    )
    print_table(["viewers", "total, Mbit/s", "fps per viewer"], measure_bandwidth())
    print_table(["latency", "median", "95th percentile"], measure_latencies())


if __name__ == "__main__":
    main()
