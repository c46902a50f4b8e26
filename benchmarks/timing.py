"""Shared benchmark code: interleaved timing, real frames, and the OpenCV baseline."""

import multiprocessing
import os
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import islice
from pathlib import Path

import av
import cv2
import numpy as np
import psutil
import simplejpeg
from PIL import Image, ImageOps

from tests.support.commands import WALDO_COMMAND

DATA_DIRECTORY = Path(
    os.environ.get("WALDO_DATA", Path(__file__).resolve().parents[2] / "shared" / "data")
)
FRAME_SIZES = ((320, 240), (1280, 800), (1920, 1080))
SCENES = ("cargo", "fuel-2026", "note-2024")
JPEG_QUALITY = 80
_MIN_ROUND_COUNT = 3

cv2.setNumThreads(1)


def measure_min_ms(
    functions: Mapping[str, Callable[[], object]], duration_s: float = 0.5
) -> dict[str, float]:
    """Return each function's minimum time. Calls are interleaved, so load affects all equally."""
    calls_by_name = {name: [function] for name, function in functions.items()}
    return _measure_interleaved_ms(calls_by_name, duration_s)


def measure_mean_ms(
    functions: Mapping[str, Callable[..., object]],
    inputs: Sequence[object],
    duration_s: float = 0.5,
) -> dict[str, float]:
    """Return each function's minimum time per input, averaged over `inputs`.

    The input changes on every call, so that the branch predictor cannot memorize one frame.
    """
    calls_by_name = {
        name: [partial(function, argument) for argument in inputs]
        for name, function in functions.items()
    }
    return _measure_interleaved_ms(calls_by_name, duration_s)


def measure_function_ms(
    function: Callable[..., object], inputs: Sequence[object], duration_s: float = 0.5
) -> float:
    """Return `measure_mean_ms` for a single function."""
    return measure_mean_ms({"function": function}, inputs, duration_s)["function"]


def _measure_interleaved_ms(
    calls_by_name: Mapping[str, list[Callable[[], object]]], duration_s: float
) -> dict[str, float]:
    for calls in calls_by_name.values():
        calls[0]()  # Warm-up.
    min_times_s = {name: [float("inf")] * len(calls) for name, calls in calls_by_name.items()}
    deadline_s, round_count = time.perf_counter() + duration_s, 0
    while round_count < _MIN_ROUND_COUNT or time.perf_counter() < deadline_s:
        round_count += 1
        for name, calls in calls_by_name.items():
            for index, call in enumerate(calls):
                start_s = time.perf_counter()
                call()
                elapsed_s = time.perf_counter() - start_s
                min_times_s[name][index] = min(elapsed_s, min_times_s[name][index])
    return {name: 1000 * sum(times_s) / len(times_s) for name, times_s in min_times_s.items()}


@cache
def load_real_frames(
    width: int, height: int, scene: str = "cargo", frame_count: int = 8
) -> list[np.ndarray]:
    """Return (height, width, 3) uint8 RGB frames of the "cargo" video or of a labelled data set."""
    if not DATA_DIRECTORY.is_dir():
        raise SystemExit(f"{DATA_DIRECTORY} does not exist. Set WALDO_DATA to the data directory.")
    if scene == "cargo":
        with av.open(DATA_DIRECTORY / "cargo-2022" / "cargo.mp4") as video:
            frames = islice(video.decode(video=0), 0, None, max(1, 96 // frame_count))
            images = [frame.to_image() for frame in islice(frames, frame_count)]
    else:
        paths = sorted((DATA_DIRECTORY / scene / "val" / "images").iterdir())
        sampled_paths = paths[:: max(1, len(paths) // frame_count)][:frame_count]
        images = [Image.open(path).convert("RGB") for path in sampled_paths]
    return [np.array(ImageOps.fit(image, (width, height))) for image in images]


def load_real_jpegs(
    width: int, height: int, scene: str = "cargo", frame_count: int = 8
) -> list[bytes]:
    """Return the frames of `load_real_frames`, encoded as a USB camera would encode them."""
    return [
        simplejpeg.encode_jpeg(frame, JPEG_QUALITY, colorsubsampling="422")
        for frame in load_real_frames(width, height, scene, frame_count)
    ]


def decode_gray(jpeg: bytes) -> np.ndarray:
    """Decode to grayscale at full size: the reference cost that detectors are compared with."""
    return simplejpeg.decode_jpeg(jpeg, colorspace="GRAY")


def run_opencv_baseline(jpeg: bytes, reduced: bool = False) -> list[tuple[int, ...]]:
    """Run a typical FRC pipeline: colour decode, HSV threshold, morphological opening, contours."""
    mode = cv2.IMREAD_REDUCED_COLOR_4 if reduced else cv2.IMREAD_COLOR
    bgr = cv2.imdecode(np.frombuffer(jpeg, np.uint8), mode)
    return find_boxes_with_opencv(bgr, min_area=300 / 16 if reduced else 300)


def find_boxes_with_opencv(bgr: np.ndarray, min_area: float = 300) -> list[tuple[int, ...]]:
    """Run the stages of `run_opencv_baseline` that follow the decode."""
    hsv = cv2.cvtColor(bgr, cv2.COLOR_BGR2HSV)
    mask = cv2.inRange(hsv, (0, 130, 190), (22, 255, 255))
    mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return [
        cv2.boundingRect(contour) for contour in contours if cv2.contourArea(contour) >= min_area
    ]


def measure_opencv_subprocess_ms(jpegs: Sequence[bytes]) -> float:
    """Time `run_opencv_baseline` in a new process, as a standalone script would run.

    In a new process, glibc unmaps the large buffers after every frame, and page faults nearly
    double the time. That stops once a process has freed a larger block, as a benchmark has.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure_function_ms, run_opencv_baseline, jpegs).result()


def measure_command(*arguments: object, cwd: object = None) -> tuple[float, float]:
    """Run a `waldo` command, and return its duration in seconds and its peak RSS in MB."""
    start_s, peak_rss_bytes = time.perf_counter(), 0
    command = [*WALDO_COMMAND, *map(str, arguments)]
    with psutil.Popen(
        command, cwd=cwd, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            peak_rss_bytes = max(peak_rss_bytes, process.memory_info().rss)
            time.sleep(0.01)
    assert process.returncode == 0, arguments
    return time.perf_counter() - start_s, peak_rss_bytes / 1e6


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, flushing each row as soon as it is measured."""
    print("| " + " | ".join(header) + " |")
    print("|" + " --- |" * len(header))
    for row in rows:
        cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)
    print()
