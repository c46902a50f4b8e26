"""Game pieces: accuracy on real and rendered scenes, the field map, and their speed.

With the argument `accuracy` or `speed`, only that half runs.
"""

import sys
from functools import partial
from itertools import product
from unittest.mock import patch

import numpy as np

from benchmarks.frame import EndToEndPipeline
from benchmarks.scaling import render_disc_grid
from benchmarks.timing import (
    DATA_DIRECTORY,
    SCENES,
    decode_gray,
    load_real_jpegs,
    measure_function_ms,
    measure_mean_ms,
    print_table,
    run_opencv_baseline,
)
from pipeline.imaging.frame import Frame
from pipeline.localization.field_map import update_field_map
from pipeline.training.data.dataset import read_dataset
from pipeline.training.evaluation.evaluator import evaluate_detector
from tests.support import piece_scenes
from tests.support.match_simulation import simulate_match
from tests.support.piece_scenes import make_fuel_processor, process_frame
from tests.support.recordings import make_scene_spec
from tests.support.shapes import make_detector

CAMERA_NAMES = "colour", "monochrome"


def score_real_images():
    for name in ("fuel-2026", "fuel-piles-2026"):
        dataset = read_dataset(DATA_DIRECTORY / name)
        evaluation = evaluate_detector(
            make_detector("blob").detect, (), dataset.val, dataset.classes
        )
        counts = evaluation.total_counts
        yield name, counts.precision, counts.recall, counts.f1


def count_field_photo_targets():
    paths = sorted((DATA_DIRECTORY / "tags" / "field-2024").glob("*.jpg"))
    frames = [Frame.from_jpeg(path.read_bytes()) for path in paths]
    gray_frames = [Frame.from_pixels(frame.decode(color=False).pixels) for frame in frames]
    for name, images in zip(CAMERA_NAMES, (frames, gray_frames), strict=True):
        yield name, sum(len(process_frame(make_fuel_processor(None), i).targets) for i in images)


def process_with_both_cameras(scenes, measure_errors):
    """Return each camera's list of `measure_errors` results."""
    processor, errors = make_fuel_processor(), {name: [] for name in CAMERA_NAMES}
    for (scene, centres), name in product(scenes, CAMERA_NAMES):
        result = process_frame(processor, scene.to_frame(gray=name != "colour"))
        errors[name].append(measure_errors(result, centres))
    return errors.items()


def score_single_balls():
    scenes = map(piece_scenes.render_single_balls, range(100, 130))
    for name, results in process_with_both_cameras(scenes, piece_scenes.measure_position_errors):
        errors = np.concatenate([errors for errors, _ in results])
        found, located = 100 * np.isfinite(errors).mean(), 100 * (errors < 0.03).mean()
        yield name, len(errors), found, located, sum(false_count for _, false_count in results)


def score_piles():
    cases = list(product((1.5, 2.2, 3, 4, 5, 6), (10, 20, 40, 70, 100)))
    scenes = (piece_scenes.render_pile(100 + i, n, x_m) for i, (x_m, n) in enumerate(cases))
    is_near = np.array([distance_m <= 3 for distance_m, _ in cases])
    for name, results in process_with_both_cameras(scenes, piece_scenes.measure_pile_errors):
        cluster_counts, edge_errors_m, count_errors = np.abs(results).round(6).T
        yield (
            name,
            f"{(cluster_counts == 1).sum()} of {len(cases)}",
            f"{(edge_errors_m <= 0.25).sum()} of {len(cases)}",
            f"{(count_errors[is_near] <= 0.3).sum()} of {is_near.sum()}",
            100 * count_errors[is_near].max(),
        )


def score_matches():
    for seed in (10, 11, 12):
        score = simulate_match(seed, duration_s=20)
        shares = 100 * np.array([score.once_count, score.stray_count]) / score.seen_count
        yield seed, *shares, len(score.removal_times_s), max(score.removal_times_s)


def measure_map_ms():
    """Time the updates of a simulated match's last seconds, when the map is at its fullest."""
    with patch(
        "pipeline.processor.frame_processor.update_field_map", wraps=update_field_map
    ) as spy:
        simulate_match(duration_s=12)
    calls = spy.call_args_list[-120:]
    entry_count = np.mean([len(call.args[0].entries) for call in calls])
    return entry_count, measure_function_ms(lambda call: update_field_map(*call.args), calls)


def measure_ratio(spec, jpegs, baseline=decode_gray):
    times_ms = measure_mean_ms({"waldo": EndToEndPipeline(spec), "baseline": baseline}, jpegs, 1)
    return times_ms["waldo"], times_ms["waldo"] / times_ms["baseline"]


def benchmark_speed():
    measure_fuel = partial(measure_ratio, make_fuel_processor().spec)
    singles = [piece_scenes.render_single_balls(seed)[0] for seed in range(4)]
    piles = [piece_scenes.render_pile(0, 60, distance_m)[0] for distance_m in (2, 4, 6)]
    for (name, scenes), camera in product((("singles", singles), ("piles", piles)), CAMERA_NAMES):
        jpegs = [scene.to_frame(gray=camera != "colour").data for scene in scenes]
        yield f"`size_m`, {name}, {camera}", "gray decode", *measure_fuel(jpegs)
    blob = make_scene_spec(detector="blob")
    for scene in SCENES:
        yield (
            f"`size_m`, {scene}",
            "gray decode",
            *measure_fuel(load_real_jpegs(1280, 800, scene, 4)),
        )
        jpegs = load_real_jpegs(320, 240, scene, 4)
        yield (
            f"`blob`, 320x240, {scene}",
            "OpenCV",
            *measure_ratio(blob, jpegs, run_opencv_baseline),
        )
    yield "`blob`, 500 balls", "gray decode", *measure_ratio(blob, [render_disc_grid(500)])


def main():
    if "speed" not in sys.argv:
        print_table(["`blob` on val", "precision", "recall", "F1"], score_real_images())
        print_table(["field photos", "false targets"], count_field_photo_targets())
        columns = ["single balls", "balls", "found, %", "within 3%, %", "false targets"]
        print_table(columns, score_single_balls())
        columns = ["one cluster", "near edge in 0.25 m", "count in 30% to 3 m", "worst count, %"]
        print_table(["piles", *columns], score_piles())
        columns = ["match", "mapped once, %", "strays, %", "removals", "slowest removal, s"]
        print_table(columns, score_matches())
    if "accuracy" not in sys.argv:
        print_table(["JPEG to result", "baseline", "ms", "time / baseline"], benchmark_speed())
        print_table(["map entries", "ms for one update"], [measure_map_ms()])


if __name__ == "__main__":
    main()
