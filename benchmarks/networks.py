"""The speed of `network` on large and on small pieces, and the overhead of `yolo`.

`python -m benchmarks.networks [MODEL]` takes a model of `fuel-2026`, or trains one briefly.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import simplejpeg

from benchmarks.timing import (
    DATA_DIRECTORY,
    decode_gray,
    load_real_jpegs,
    measure_mean_ms,
    print_table,
)
from benchmarks.yolo11n import build_float_yolo11n
from pipeline.imaging.frame import Frame
from pipeline.models.runtime import create_session
from pipeline.training.network.train import TrainingOptions, train_network
from tests.support.shapes import make_detector
from tests.support.yolo import preprocess_with_opencv

SCENES = {"large": "fuel-2026", "small": "fuel-piles-2026"}


def make_jpeg_detector(name, model_path):
    detector = make_detector(name, model_path.read_bytes(), model=model_path.name)
    return lambda jpeg: detector.detect(Frame.from_jpeg(jpeg))


def measure_network(model_path):
    functions = {"decode": decode_gray, "network": make_jpeg_detector("network", model_path)}
    session = create_session(build_float_yolo11n(640, 416))
    planes = np.random.default_rng(0).random((1, 3, 416, 640), np.float32)

    def run_yolo11n(jpeg):
        simplejpeg.decode_jpeg(jpeg, min_width=640, min_height=1)
        session.run(None, {"images": planes})

    functions["yolo"] = run_yolo11n
    for size, scene in SCENES.items():
        times_ms = measure_mean_ms(functions, load_real_jpegs(1280, 800, scene), 2)
        network_ms = times_ms["network"]
        yield size, network_ms, network_ms / times_ms["decode"], times_ms["yolo"] / network_ms


def measure_yolo(model_path):
    """The baseline decodes at the detector's own reduced size, and reuses a prepared input."""
    jpegs = load_real_jpegs(1280, 800, "fuel-piles-2026", 1)
    session = create_session(model_path.read_bytes())
    planes = preprocess_with_opencv(session, simplejpeg.decode_jpeg(jpegs[0]))[0]

    def run_baseline(jpeg):
        simplejpeg.decode_jpeg(jpeg, min_width=planes.shape[3], min_height=1)
        session.run(None, {"images": planes})

    functions = {"baseline": run_baseline, "yolo": make_jpeg_detector("yolo", model_path)}
    times_ms = measure_mean_ms(functions, jpegs, 4)
    return model_path.stem, times_ms["yolo"], f"{times_ms['yolo'] / times_ms['baseline'] - 1:.1%}"


def main():
    with tempfile.TemporaryDirectory() as directory:
        model_path = Path(sys.argv[1]) if sys.argv[1:] else Path(directory, "fuel.onnx")
        if not sys.argv[1:]:
            train_network(DATA_DIRECTORY / "fuel-2026", model_path, TrainingOptions(steps=1200))
        header = "pieces", "ms", "ratio to a grayscale decode", "speedup over YOLO11n"
        print_table(header, measure_network(model_path))
    model_paths = sorted((DATA_DIRECTORY / "yolo").glob("*.onnx"))
    print_table(("model", "ms", "overhead"), map(measure_yolo, model_paths))


if __name__ == "__main__":
    main()
