"""The detectors other than `network`: accuracy, and speed compared with OpenCV, on one thread."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from benchmarks.timing import (
    DATA_DIRECTORY,
    SCENES,
    load_real_frames,
    measure_mean_ms,
    print_table,
)
from pipeline.imaging.frame import Frame
from pipeline.targets import SIZE_COLUMNS, Field
from pipeline.training.data.dataset import read_dataset
from pipeline.training.evaluation.evaluator import evaluate_detector
from pipeline.training.kernel.train import train_kernel
from tests.support.shapes import Canvas, find_nearest_target, make_detector, scatter_discs

NOTE_SETTINGS = {"hue": [0, 22], "saturation": [130, 255], "value": [190, 255]}
CONE_AND_CUBE_CLASSES = [
    {
        "name": "cone",
        "hue": [15, 30],
        "saturation": [170, 255],
        "value": [40, 255],
        "min_area_px": 150,
    },
    {"name": "cube", "hue": [118, 135], "saturation": [110, 255], "value": [25, 255]},
]
Rows = Iterator[tuple[object, ...]]


def benchmark_circle_detectors() -> Rows:
    """The baselines search for bright discs in the same size range, with default step sizes."""
    blob = make_detector("blob", input={"reduce": 1})
    options = cv2.SimpleBlobDetector_Params()
    options.blobColor, options.minArea, options.maxArea = 255, 25, 30_000
    functions = {
        "blob": lambda gray: blob.detect(Frame.from_pixels(gray)),
        "simple": cv2.SimpleBlobDetector_create(options).detect,
        "hough": lambda gray: cv2.HoughCircles(
            gray, cv2.HOUGH_GRADIENT, 1, 6, param2=40, minRadius=3, maxRadius=100
        ),
        "alt": lambda gray: cv2.HoughCircles(
            gray, cv2.HOUGH_GRADIENT_ALT, 1.5, 6, param1=300, param2=0.8, minRadius=3, maxRadius=100
        ),
    }
    for scene in SCENES:
        gray_frames = [
            cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in load_real_frames(320, 200, scene)
        ]
        waldo_ms, *baselines_ms = measure_mean_ms(functions, gray_frames).values()
        yield scene, waldo_ms, *(baseline_ms / waldo_ms for baseline_ms in baselines_ms)


def evaluate_on_real_images(kernel_models: list[bytes]) -> Rows:
    kernel_detectors = [
        make_detector("kernel", model, model="fuel.json") for model in kernel_models
    ]
    for name, detector, dataset_name, target_f1 in (
        ("blob", make_detector("blob"), "fuel-2026", 0.85),
        *(
            (f"kernel, seed {seed}", kernel, "fuel-2026", 0.78)
            for seed, kernel in enumerate(kernel_detectors)
        ),
        ("color", make_detector("color", **NOTE_SETTINGS), "note-2024", 0.77),
        ("color", make_detector("color", classes=CONE_AND_CUBE_CLASSES), "cone-cube-2023", 0.88),
    ):
        dataset = read_dataset(DATA_DIRECTORY / dataset_name)
        counts = evaluate_detector(
            detector.detect, detector.classes, dataset.val, dataset.classes
        ).total_counts
        yield name, dataset_name, counts.precision, counts.recall, counts.f1, target_f1


def evaluate_on_synthetic_shapes(name: str, min_size_px: int, reduce: object) -> tuple[object, ...]:
    """A bar's size is its width. Its length is 2 to 6 times that, limited by the frame."""
    detector, errors, false_positive_count = make_detector(name, input={"reduce": reduce}), [], 0
    for seed in range(20):
        rng, canvas, shapes = np.random.default_rng(seed), Canvas(), []
        sizes = np.exp(rng.uniform(np.log(min_size_px), np.log(300), 10))
        lengths = sizes if name == "blob" else np.minimum(sizes * rng.uniform(2, 6, 10), 600)
        dimensions_by_span = {
            np.hypot(size, length) if name == "bar" else size: (size, length)
            for size, length in zip(sizes, lengths, strict=True)
        }
        for x, y, span in scatter_discs(rng, [span for span in dimensions_by_span if span < 650]):
            shapes.append((x, y, *dimensions_by_span[span]))
            if name == "blob":
                canvas.draw_disc(x, y, span)
            else:
                canvas.draw_bar(*shapes[-1], rng.uniform(-90, 90))
        targets = detector.detect(canvas.to_frame(noise=6, light_falloff=0.5, seed=seed))
        false_positive_count += len(targets) - len(shapes)
        for x, y, size, length in shapes:
            target = find_nearest_target(targets, x, y)
            tolerance_px = max(0.5, 0.02 * size)
            errors.append(
                (
                    np.hypot(target[Field.X] - x, target[Field.Y] - y) / tolerance_px,
                    np.abs(np.sort(target[SIZE_COLUMNS]) / (size, length) - 1).max(),
                )
            )
    max_centre_error, max_size_error = np.max(errors, axis=0)
    return (
        name,
        f"{min_size_px} to 300",
        reduce,
        len(errors),
        false_positive_count,
        float(max_centre_error),
        float(100 * max_size_error),
    )


def main() -> None:
    kernel_models = []
    with tempfile.TemporaryDirectory() as output_directory:
        for seed in (0, 1):
            start_s, path = time.perf_counter(), Path(output_directory, "fuel.json")
            train_kernel(DATA_DIRECTORY / "fuel-2026", path, seed=seed)
            kernel_models.append(path.read_bytes())
            print(
                f"Training a kernel with seed {seed} took {time.perf_counter() - start_s:.1f} s.\n"
            )
    print("blob on 320x200 gray pixels. The target is 4 times faster.\n")
    speedup_columns = ("times faster than SimpleBlobDetector", "HoughCircles", "HoughCircles (ALT)")
    print_table(("frames", "ms", *speedup_columns), benchmark_circle_detectors())
    print_table(
        ("detector", "validation set", "precision", "recall", "F1", "target"),
        evaluate_on_real_images(kernel_models),
    )
    print(
        "Synthetic 1280x800 scenes with noise and light falloff. Centre tolerance: 0.5 px or 2%.\n"
    )
    print_table(
        (
            "detector",
            "size, px",
            "reduce",
            "shapes",
            "false positives",
            "max centre error / tolerance",
            "max size error, %",
        ),
        (
            evaluate_on_synthetic_shapes(name, *case)
            for name in ("blob", "bar")
            for case in ((24, "auto"), (8, 1))
        ),
    )


if __name__ == "__main__":
    main()
