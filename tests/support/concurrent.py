"""A camera loop with concurrent pipelines and a scripted source, and frames for its pipelines."""

import queue
import threading
import time
from contextlib import closing, contextmanager
from functools import cache
from types import SimpleNamespace

import numpy as np

from pipeline.config.root import parse_config
from pipeline.imaging.frame import Frame
from pipeline.imaging.jpeg import encode_jpeg
from pipeline.live.camera_loop import CameraLoop
from pipeline.live.core_pool import CorePool
from pipeline.live.pipeline_set import load_pipeline_set
from pipeline.networktables.factory import create_nt_client
from pipeline.networktables.robot_subscriber import RobotSubscriber
from pipeline.settings.networktables import NetworkTablesSettings
from pipeline.system.alerts import AlertRegistry
from pipeline.system.clock import get_time_us
from tests.support.tag_renderer import get_tag_cells

TAG_ID = 7
TAG_CENTER_PX = (499.5, 99.5)
PIPELINES = [
    {"name": "ball", "detector": "blob", "input": {"crop": [0, 0.5, 1, 1]}},
    {"name": "tags", "detector": "apriltag"},
    {"name": "bars", "detector": "bar"},
]


def get_ball_x(frame_index):
    return 100 + 4 * (frame_index % 60)


@cache
def render_ball_and_tag_jpeg(frame_index):
    """Return a 640x400 frame with a tag in its upper half, and a moving ball in its lower half."""
    rows, columns = np.ogrid[:400, :640]
    is_ball = np.hypot(rows - 300, columns - get_ball_x(frame_index)) < 30
    pixels = np.where(is_ball[..., None], (240, 220, 40), (60, 60, 60)).astype(np.uint8)
    pixels[50:150, 450:550] = np.kron(20 + 210 * get_tag_cells(TAG_ID), np.ones((10, 10)))[
        ..., None
    ]
    return encode_jpeg(pixels)


def make_config(directory, pipelines=PIPELINES, **camera):
    camera = {"name": "front", "source": "0", "concurrent_pipelines": ["tags"], **camera}
    return parse_config({"camera": camera, "pipeline": pipelines}, directory / "waldo.toml")


def make_pipeline_set(directory, **options):
    config = make_config(directory, **options)
    return load_pipeline_set(config, config.cameras[0])


class QueuedSource:
    """Delivers the JPEGs that a test queues."""

    failure_reason, modes, fps = "no frame is queued", (), None

    def __init__(self):
        self.jpegs = queue.SimpleQueue()

    def read_frame(self, timeout_s):
        # It blocks, so that no frame timeout occurs while a test holds a pipeline back.
        jpeg = self.jpegs.get()
        return jpeg and Frame.from_jpeg(jpeg, get_time_us())

    def apply_controls(self, settings):
        pass

    def close(self):
        pass


class SnapshotList(list):
    send = list.append

    def select(self, pipeline_name):
        return [snapshot for snapshot in self if snapshot.spec.pipeline.name == pipeline_name]


class DetectorGate:
    """Blocks each of a processor's detections until the test releases it."""

    def __init__(self, processor):
        self.started_events, self._is_open = [], False
        detect_targets = processor.detect_targets

        def wait_and_detect(*arguments):
            event = threading.Event()
            self.started_events.append(event)
            assert self._is_open or event.wait(60)
            return detect_targets(*arguments)

        processor.detect_targets = wait_and_detect

    def open(self):
        self._is_open = True
        for event in self.started_events:
            event.set()


class ConcurrencyProbe:
    """Slows a processor's detections down, and records how many overlapped."""

    def __init__(self, processor):
        self.max_count, running_calls, detect_targets = 0, [], processor.detect_targets

        def detect_slowly(*arguments):
            running_calls.append(arguments)
            time.sleep(0.02)
            self.max_count = max(self.max_count, len(running_calls))
            running_calls.pop()
            return detect_targets(*arguments)

        processor.detect_targets = detect_slowly


@contextmanager
def run_camera_loop(pipeline_set, core_count=0, sinks=()):
    """Yield the loop, with its `source`, `snapshots` and `alerts`, running on a thread."""
    source, snapshots, alerts = QueuedSource(), SnapshotList(), AlertRegistry()
    with closing(create_nt_client(NetworkTablesSettings(), "test")) as client:
        robot, core_pool = RobotSubscriber(client, pipeline_set.camera), CorePool(core_count)
        loop = CameraLoop(
            pipeline_set, lambda _: source, robot, [*sinks, snapshots], alerts, core_pool
        )
        thread = threading.Thread(target=loop.run, daemon=True)
        thread.start()
        try:
            yield SimpleNamespace(loop=loop, source=source, snapshots=snapshots, alerts=alerts)
        finally:
            loop.stop()
            source.jpegs.put(None)
            thread.join(60)
