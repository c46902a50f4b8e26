"""End-to-end time from JPEG bytes to the published result, against decoding alone and OpenCV."""

import multiprocessing
import tempfile
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.timing import (
    DATA_DIRECTORY,
    SCENES,
    decode_gray,
    load_real_jpegs,
    measure_mean_ms,
    measure_opencv_subprocess_ms,
    print_table,
    run_opencv_baseline,
)
from pipeline.imaging.frame import Frame
from pipeline.messages.pipeline_spec import make_assets
from pipeline.messages.result import Snapshot, TrackerState
from pipeline.networktables.factory import create_nt_client
from pipeline.processor.frame_processor import Processor
from pipeline.settings.networktables import NetworkTablesSettings
from pipeline.sinks.networktables.publisher import ResultPublisher
from pipeline.system.clock import get_time_us
from tests.support.commands import run_waldo, wait_until
from tests.support.recordings import make_scene_spec
from tests.support.robot import RobotServer

DETECTORS = ("blob", "bar", "edge", "kernel", "color")
# (detector, training set, model file). The models are trained because time depends on target count.
MODELS = {
    "kernel, learned": ("kernel", "fuel-2026", "fuel.json"),
    "network, gray": ("network", "fuel-2026", "fuel.onnx"),
    "network, colour": ("network", "cone-cube-2023", "cones.onnx"),
}
FRAME_PERIOD_US = 8333
GRAY_DECODE = "gray decode"
OPENCV_BASELINES = "OpenCV, new process", "OpenCV, warm", "OpenCV, 1/4-size decode"


class EndToEndPipeline:
    """A callable that does a camera loop's per-frame work: decode, process and publish."""

    def __init__(self, spec, publisher=None):
        self.processor, self.publisher = Processor(spec), publisher
        self.tracker_state, self.capture_time_us = TrackerState(), 0

    def __call__(self, jpeg):
        self.capture_time_us += FRAME_PERIOD_US
        start_us, previous_state = get_time_us(), self.tracker_state
        frame = Frame.from_jpeg(jpeg, self.capture_time_us)
        result, self.tracker_state = self.processor.process_frame(frame, previous_state)
        if self.publisher:
            times_us = start_us, start_us, get_time_us()
            spec = self.processor.spec
            self.publisher.send(Snapshot(spec, frame, result, previous_state, 0, *times_us))
        return result


def _run_robot_server(pipe):
    with RobotServer() as robot:
        pipe.send(robot.get_settings())
        pipe.recv()


@contextmanager
def open_publisher():
    """Yield a ResultPublisher that is connected to a server in another process."""
    parent_pipe, child_pipe = multiprocessing.Pipe()
    context = multiprocessing.get_context("spawn")
    server = context.Process(target=_run_robot_server, args=(child_pipe,), daemon=True)
    server.start()
    settings = NetworkTablesSettings(**parent_pipe.recv())
    with closing(create_nt_client(settings, "benchmark")) as client:
        wait_until(client.is_connected)
        yield ResultPublisher(client, make_scene_spec().camera)
    parent_pipe.send("stop")
    server.join()


def make_pipeline_specs():
    """Return a PipelineSpec with default settings for each of DETECTORS and MODELS."""
    specs = {name: make_scene_spec(detector=name) for name in DETECTORS}
    with tempfile.TemporaryDirectory() as directory:
        for name, (detector, dataset, file_name) in MODELS.items():
            options = ["--kind", detector, "--out", file_name]
            options += ["--steps", 500] if detector == "network" else []
            run_waldo("train", DATA_DIRECTORY / dataset, *options, cwd=directory)
            assets = make_assets(Path(directory, file_name).read_bytes())
            spec = make_scene_spec(detector=detector, model=file_name)
            specs[name] = replace(spec, assets=assets)
    return specs


def main():
    new_process_name, warm_name, reduced_name = OPENCV_BASELINES
    baselines = {
        GRAY_DECODE: decode_gray,
        warm_name: run_opencv_baseline,
        reduced_name: partial(run_opencv_baseline, reduced=True),
    }
    specs, scene_times_ms = make_pipeline_specs(), []
    with open_publisher() as publisher:
        pipelines = {name: EndToEndPipeline(spec, publisher) for name, spec in specs.items()}
        for scene in SCENES:
            jpegs = load_real_jpegs(1280, 800, scene)
            new_process_ms = {new_process_name: measure_opencv_subprocess_ms(jpegs)}
            scene_times_ms.append(measure_mean_ms(pipelines | baselines, jpegs, 4) | new_process_ms)

    def format_times(name):
        return ", ".join(f"{times_ms[name]:.2f}" for times_ms in scene_times_ms)

    def format_ratios(numerator, denominator, decimal_count):
        ratios = (times_ms[numerator] / times_ms[denominator] for times_ms in scene_times_ms)
        return ", ".join(f"{ratio:.{decimal_count}f}" for ratio in ratios)

    print(f"1280x800. Each cell has a value for {', '.join(SCENES)}.\n")
    baseline_rows = ([name, format_times(name)] for name in (GRAY_DECODE, *OPENCV_BASELINES))
    print_table(["baseline", "ms"], baseline_rows)
    speedup_headers = (f"speedup over {name}" for name in OPENCV_BASELINES)
    print_table(
        ["detector", "ms", "ratio to gray decode", *speedup_headers],
        (
            [
                name,
                format_times(name),
                format_ratios(name, GRAY_DECODE, 2),
                *(format_ratios(baseline, name, 1) for baseline in OPENCV_BASELINES),
            ]
            for name in pipelines
        ),
    )


if __name__ == "__main__":
    main()
