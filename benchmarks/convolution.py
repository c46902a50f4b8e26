"""The reference functions compared with OpenCV and SciPy, on real frames, on one thread."""

from collections.abc import Callable, Iterator

import cv2
import numpy as np
import scipy.signal

from benchmarks.timing import (
    FRAME_SIZES,
    load_real_frames,
    measure_function_ms,
    measure_mean_ms,
    measure_min_ms,
    print_table,
)
from pipeline import (
    convolve2d,
    correlation2d,
    detect_bar,
    detect_bar_gradient,
    detect_blob,
    make_blobs_and_bars,
    predict,
    train_classifier,
)
from pipeline.convolution import kernels

RNG = np.random.default_rng(0)
Baselines = dict[str, Callable[[np.ndarray], np.ndarray]]


def make_filter2d_baselines(kernel: np.ndarray, *depths: int) -> Baselines:
    depth_names = {cv2.CV_16S: "16S", cv2.CV_32F: "32F"}
    weights = kernel.astype(np.float32)
    return {
        f"filter2D {depth_names[depth]}": lambda image, depth=depth: cv2.filter2D(
            image, depth, weights
        )
        for depth in depths
    }


def generate_search_cases() -> Iterator[
    tuple[str, float, Callable[[np.ndarray], object], Baselines]
]:
    """Yield each search's name, target speedup, function, and equivalent OpenCV filters."""
    for k in (5, 15, 31):
        disc = kernels.make_disc_kernel(k)
        depths = (cv2.CV_16S, cv2.CV_32F) if 255 * disc.sum() < 2**15 else (cv2.CV_32F,)
        yield (
            f"detect_blob, k = {k}",
            4,
            lambda image, k=k: detect_blob(image, k),
            make_filter2d_baselines(disc, *depths),
        )
    column = {
        "boxFilter": lambda image: cv2.boxFilter(image, cv2.CV_16U, (1, 7), normalize=False),
        "sepFilter2D": lambda image: cv2.sepFilter2D(image, cv2.CV_16S, np.ones(1), np.ones(7)),
    }
    yield "detect_bar", 2, detect_bar, column | make_filter2d_baselines(np.ones((7, 1)), cv2.CV_16S)
    sobel = {"Sobel": lambda image: cv2.Sobel(image, cv2.CV_16S, 1, 0, scale=1)}
    sobel["spatialGradient"] = lambda image: cv2.spatialGradient(image)[0]
    yield "detect_bar_gradient", 2, detect_bar_gradient, sobel
    random_kernel = RNG.normal(size=(3, 3))
    yield (
        "predict, 3x3",
        2,
        lambda image: predict(image, random_kernel),
        make_filter2d_baselines(random_kernel, cv2.CV_32F),
    )


def load_gray_frames(width: int, height: int) -> list[np.ndarray]:
    return [
        cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in load_real_frames(width, height)[::2]
    ]


def benchmark_searches() -> Iterator[tuple[object, ...]]:
    for name, target_speedup, search, baselines in generate_search_cases():
        for width, height in FRAME_SIZES:
            functions = {
                baseline: lambda image, apply_filter=apply_filter: cv2.minMaxLoc(
                    apply_filter(image)
                )
                for baseline, apply_filter in baselines.items()
            }
            times_ms = measure_mean_ms(
                {"waldo": search, **functions}, load_gray_frames(width, height), 0.3
            )
            waldo_ms = times_ms.pop("waldo")
            baseline = min(times_ms, key=times_ms.get)
            yield (
                name,
                f"{width}x{height}",
                waldo_ms,
                baseline,
                times_ms[baseline],
                times_ms[baseline] / waldo_ms,
                target_speedup,
            )


def benchmark_correlation(image: np.ndarray, k: int) -> tuple[object, ...]:
    kernel = RNG.normal(size=(k, k))
    functions = {
        "waldo": lambda: correlation2d(image, kernel),
        "opencv": lambda: cv2.filter2D(image, cv2.CV_64F, kernel),
    }
    waldo_ms, opencv_ms = measure_min_ms(functions, 0.1).values()
    (scipy_ms,) = measure_min_ms(
        {"": lambda: scipy.signal.correlate2d(image, kernel, "valid")}, 0
    ).values()
    size = f"{image.shape[1]}x{image.shape[0]}"
    return f"{k}x{k}", size, image.dtype, waldo_ms, opencv_ms / waldo_ms, scipy_ms / waldo_ms


def benchmark_scaling() -> Iterator[tuple[object, ...]]:
    """Each function at a usual size, and at ten times as many pixels or images."""
    kernel = RNG.normal(size=(3, 3))
    frames = [load_gray_frames(*size)[0] for size in ((1280, 800), (4048, 2530))]
    datasets = [make_blobs_and_bars(count, seed=0) for count in (200, 2000)]
    for name, function, inputs in (
        ("convolve2d", lambda frame: convolve2d(frame, kernel), frames),
        ("detect_blob", detect_blob, frames),
        ("detect_bar", detect_bar, frames),
        ("detect_bar_gradient", detect_bar_gradient, frames),
        ("predict", lambda frame: predict(frame, kernel), frames),
        ("make_blobs_and_bars", make_blobs_and_bars, (200, 2000)),
        ("train_classifier", lambda dataset: train_classifier(*dataset), datasets),
    ):
        yield name, *(measure_function_ms(function, [each], 0.1) for each in inputs)


def main() -> None:
    print("OpenCV's time is its fastest equivalent filter plus minMaxLoc. Frames are uint8.\n")
    header = ("function", "frame", "ms", "OpenCV's filter", "OpenCV ms", "times faster", "target")
    print_table(header, benchmark_searches())
    print_table(("function", "ms", "ms at 10x"), benchmark_scaling())
    print("correlation2d, with float64 output in every library. The targets are 1 and 10.\n")
    print_table(
        ("kernel", "frame", "input", "ms", "times faster than filter2D", "than correlate2d"),
        (
            benchmark_correlation(load_gray_frames(*size)[0].astype(dtype), k)
            for k in (3, 5, 7)
            for size in FRAME_SIZES
            for dtype in (np.uint8, np.float64)
        ),
    )


if __name__ == "__main__":
    main()
