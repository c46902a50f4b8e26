"""Measure each pipeline's processing time on this machine."""

import statistics
import time
from collections.abc import Iterator

from pipeline.config.root import Config
from pipeline.deployment.doctor import Finding
from pipeline.errors import WaldoError
from pipeline.imaging.frame import Frame
from pipeline.live.pipeline_set import DisabledPipeline, load_pipeline_set
from pipeline.messages.result import TrackerState
from pipeline.processor.frame_processor import Processor
from pipeline.settings.camera import CameraSettings
from pipeline.sources.synthetic import DemoScene
from pipeline.system.cores import count_usable_cores

_DEFAULT_FRAME_SIZE = 1280, 800
_DEFAULT_FPS = 30
_MIN_SAMPLE_COUNT = 3
_MIN_DURATION_MS = 250
_SPEED_FIX = "raise input.reduce, crop the input, or lower the resolution"


def benchmark_pipelines(
    config: Config, camera: CameraSettings, frame: Frame | None
) -> Iterator[Finding]:
    """Time every pipeline on `frame`, or on a synthetic frame of the camera's size if None."""
    origin = "captured" if frame else "synthetic"
    size = (camera.width, camera.height) if camera.width and camera.height else _DEFAULT_FRAME_SIZE
    frame = frame or Frame.from_jpeg(DemoScene(*size).render_jpeg(0))
    yield Finding(f"camera {camera.name}, on a {origin} frame of {frame.width}x{frame.height}:")
    pipeline_set, fps = load_pipeline_set(config, camera), camera.fps or _DEFAULT_FPS
    for message in pipeline_set.error_messages:
        yield Finding(message, "upload the file on the web page, or correct the config")
    if conflict := pipeline_set.describe_control_conflict(pipeline_set.initial_index):
        text, _, fix = conflict.partition("; ")
        yield Finding(text, fix)
    running_count = sum(1 + len(each.concurrent_pipelines) for each in config.cameras)
    max_thread_count = 1 + max(0, count_usable_cores() - running_count)
    usable_processors = {}
    for index, processor in pipeline_set.pipelines.items():
        if isinstance(processor, DisabledPipeline):
            continue
        label = f"pipeline {processor.spec.pipeline.name}"
        try:
            median_ms = _measure_median_ms([processor], frame)
        except WaldoError as error:
            yield Finding(f"{label} cannot process this camera's frames", str(error))
            continue
        usable_processors[index] = processor
        text = f"{label} takes {median_ms:.1f} ms, enough for {1000 / median_ms:.0f} fps"
        max_fps = 1000 / median_ms * max_thread_count
        if median_ms > 1000 / fps and max_thread_count > 1:
            text += f" on one core, and up to {max_fps:.0f} fps on {max_thread_count}"
        yield Finding(text, f"to sustain {fps:g} fps, {_SPEED_FIX}" if max_fps < fps else None)
    indexes = dict.fromkeys((pipeline_set.initial_index, *pipeline_set.concurrent_indexes))
    running = [usable_processors[index] for index in indexes if index in usable_processors]
    if len(running) > 1:
        yield _benchmark_together(running, frame, fps, count_usable_cores() / len(config.cameras))


def _benchmark_together(
    processors: list[Processor], frame: Frame, fps: float, core_count: float
) -> Finding:
    """Compare the CPU time of a camera's running pipelines with its share of the cores."""
    names = " and ".join(processor.spec.pipeline.name for processor in processors)
    median_ms = _measure_median_ms(processors, frame)
    needed_core_count = median_ms * fps / 1000
    text = (
        f"{names} take {median_ms:.1f} ms together, which at {fps:g} fps is "
        f"{needed_core_count:.1f} of this camera's {core_count:.2g} cores"
    )
    fix = f"to give every frame all its results, {_SPEED_FIX}"
    return Finding(text, fix if needed_core_count > core_count else None)


def _measure_median_ms(processors: list[Processor], frame: Frame) -> float:
    """Return the median time from the frame's bytes to every result, including decoding."""
    durations_ms: list[float] = []
    while len(durations_ms) < _MIN_SAMPLE_COUNT or sum(durations_ms) < _MIN_DURATION_MS:
        start_s = time.perf_counter()
        shared_frame = processors[0].spec.orient_frame(frame)
        for processor in processors:
            processor.process_frame(shared_frame, TrackerState())
        durations_ms.append(1000 * (time.perf_counter() - start_s))
    return statistics.median(durations_ms)
