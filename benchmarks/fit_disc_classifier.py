"""Fit the weights of `blob`'s classifier, and write them into the package.

It reads `train` splits, photos of tags and boards, and rendered scenes, and no `val` split or
field photo. Run it after changing the candidates or features.
"""

import cv2
import numpy as np

from benchmarks.timing import DATA_DIRECTORY
from pipeline.convolution import disc_classifier
from pipeline.convolution.colors import compute_shaded_similarity
from pipeline.convolution.disc_table import DISC_SCORE, suppress_overlapping_discs
from pipeline.convolution.discs import MIN_IMAGE_SIDE_PX, DiscThresholds, find_symmetric_discs
from pipeline.convolution.neighbour_discs import find_neighbour_discs
from pipeline.convolution.pyramid import build_pyramid
from pipeline.settings.input import parse_color
from pipeline.system.jit import as_readonly_contiguous
from pipeline.training.data.dataset import read_dataset
from pipeline.training.data.labels import convert_to_pixels
from tests.support.floor_renderer import FloorScene, PinholeCamera, make_pile, scatter_balls
from tests.support.shapes import Canvas, scatter_discs

FEATURE_COUNT, HIDDEN_UNIT_COUNT = disc_classifier.FEATURE_COUNT, disc_classifier.HIDDEN_UNIT_COUNT
ACCEPT_ALL = DiscThresholds(12.0, 0.0, np.inf, 0.0)
NO_BALLS = np.empty((0, 4))
# The maximum centre error in radii, and the maximum size ratio, of a positive and an ignored disc.
RENDERED_TOLERANCES = (0.45, 1.33), (0.7, 1.5)
LABELLED_TOLERANCES = (0.6, 1.35), (0.9, 1.5)
MIN_VISIBLE_FRACTION = 0.25


def read_train_images(name, step):
    for example in read_dataset(DATA_DIRECTORY / name).train[::step]:
        yield cv2.imread(str(example.image_path), cv2.IMREAD_COLOR_RGB), example.boxes


def convert_to_channel(rgb, channel):
    if channel == "gray":
        return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    return compute_shaded_similarity(as_readonly_contiguous(rgb, np.uint8), *parse_color(channel))


def generate_labelled_images(rng):
    """Yield (image, balls) at several scales. A ball is x, y, diameter and visible fraction."""
    for rgb, boxes in read_train_images("fuel-2026", 1):
        for side in (80, 112, 160, 208, 256, 400):
            width, height = (side * rng.uniform(0.9, 1.15, 2)).astype(int)
            gray = cv2.resize(rgb[..., 0], (width, height), interpolation=cv2.INTER_AREA)
            gray = 255 * (gray / 255) ** rng.uniform(0.7, 2) * rng.uniform(0.6, 1.4)
            _, x, y, box_width, box_height = convert_to_pixels(boxes, width, height).T
            diameter = 0.7 * np.maximum(box_width, box_height) + 0.15 * (box_width + box_height)
            balls = np.column_stack([x, y, diameter, np.ones_like(x)])
            yield gray.clip(0, 255).astype(np.uint8), balls


def generate_background_images(rng, backgrounds):
    for rgb in backgrounds:
        for channel in ("gray", rng.choice(["orange", "yellow"])):
            scale = rng.uniform(0.45, 0.9)
            resized = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            yield convert_to_channel(resized, channel), NO_BALLS


def generate_rendered_images(rng, backgrounds, scene_count=360):
    for _ in range(scene_count):
        z_m, pitch_up_deg = rng.uniform(0.3, 1.1), rng.uniform(-28, -5)
        camera = PinholeCamera(800, 440, rng.uniform(50, 85), z_m=z_m, pitch_up_deg=pitch_up_deg)
        floor = rng.uniform(25, 110) * rng.uniform(0.93, 1.07, 3)
        scene = FloorScene(camera, rng, floor, rng.uniform(0, 10))
        scene.draw_clutter(backgrounds[rng.integers(len(backgrounds))], 1.0)
        centres = list(scatter_balls(rng, camera, np.geomspace(0.8, 8, 8) * rng.uniform(0.8, 1.2)))
        for distance_m in rng.uniform((1, 2.5), (2.5, 5)):
            y_m, spacing_m = rng.uniform(-0.4, 0.4) * distance_m, 0.152 + rng.exponential(0.04)
            pile = make_pile(
                rng, rng.integers(3, 30), distance_m, y_m, spacing_m, rng.uniform(1, 2)
            )
            centres += [p for p in pile if all(np.hypot(*(p - c)) > 0.15 for c in centres)]
        scene.draw_balls(
            centres,
            color=np.array([235, rng.uniform(190, 230), rng.uniform(20, 90)])
            * rng.uniform(0.7, 1.3),
            ambient=rng.uniform(0.15, 0.65),
            light=(*rng.normal((-0.25, 0), 0.3), 1),
            gloss=rng.choice([0, 0, rng.uniform(0.1, 0.4)]),
        )
        frame = scene.to_frame(noise=rng.uniform(1, 6), blur_px=rng.uniform(0.3, 1.2))
        for channel, reduction in (("gray", rng.choice([1, 2, 2])), ("yellow", 2)):
            rgb = frame.decode(color=True, reduction=int(reduction)).pixels
            balls = scene.discs.copy()
            balls[:, :3] = (balls[:, :3] + np.array([0.5, 0.5, 0])) / reduction - (0.5, 0.5, 0)
            yield convert_to_channel(rgb, channel), balls


def generate_flat_images(rng, image_count=300):
    """Evenly lit discs, some of them touching, among rings, squares and bars."""
    for _ in range(image_count):
        background = rng.uniform(0, 150)
        canvas, balls = Canvas(320, 240, background), []
        for x, y, size in scatter_discs(rng, np.geomspace(6, 70, 16), 320, 240):
            value, shape = min(background + rng.uniform(25, 220), 255), rng.integers(6)
            if shape == 0:
                width = size * rng.choice([0.75, rng.uniform(0.2, 0.6)])
                canvas.draw_bar(x, y, width, 0.75 * size, rng.uniform(0, 180), value)
            elif shape == 1 and size > 10:
                canvas.draw_disc(x, y, size, value)
                canvas.draw_disc(x, y, size * rng.uniform(0.5, 0.9), background)
            elif shape == 2 and size > 24:
                for angle in rng.uniform(0, 7) + np.arange(3) * 2 * np.pi / 3:
                    dx, dy = 0.268 * size * np.cos(angle), 0.268 * size * np.sin(angle)
                    balls.append((x + dx, y + dy, 0.464 * size, 1))
                    canvas.draw_disc(*balls[-1][:3], value)
            else:
                canvas.draw_disc(x, y, size, value)
                balls.append((x, y, size, 1))
                if shape == 3:  # A logo or a hole.
                    dx, dy = rng.uniform(-0.22, 0.22, 2) * size
                    canvas.draw_disc(
                        x + dx, y + dy, size * rng.uniform(0.1, 0.35), rng.uniform(0, value)
                    )
        frame = canvas.to_frame(rng.uniform(0, 5), rng.uniform(0, 0.5), quality=90)
        left, top = rng.integers(0, 50, 2)  # Cropping clips some shapes at the border.
        pixels = frame.decode(color=False).pixels[top : top + 190, left : left + 270]
        yield pixels, np.reshape(balls, (-1, 4)) - (left, top, 0, 0)


def find_symmetric_candidates(levels, weights):
    """Return the weakest candidates too, which only a search with radius limits would try."""
    limits = as_readonly_contiguous(np.tile([0, np.inf], (len(levels[0]), 1)), np.float64)
    return find_symmetric_discs(levels, ACCEPT_ALL, limits, weights)


def find_neighbour_candidates(levels, weights):
    """The seeds are the balls that the first classifier, `weights`, detects."""
    discs = find_symmetric_discs(levels, ACCEPT_ALL._replace(min_bright_score=0.1), None, weights)
    seeds = suppress_overlapping_discs(discs, 0.0)
    return find_neighbour_discs(levels, seeds, seeds, weights, ACCEPT_ALL.min_contrast, 0.0)


def label_candidates(discs, balls, tolerances):
    """Return rows of features and a label, without the candidates that nearly match a ball."""
    x, y, width, height = discs[:, :DISC_SCORE].T[..., None]
    ball_x, ball_y, diameter, visible_fraction = balls[balls[:, 2] > 0].T
    offset = 2 * np.hypot(x - ball_x, y - ball_y) / diameter
    ratio = np.exp(np.abs(np.log(np.maximum(width + height, 1) / 2 / diameter)))
    is_match, is_near = ((offset < limit[0]) & (ratio < limit[1]) for limit in tolerances)
    is_positive = (is_match & (visible_fraction > MIN_VISIBLE_FRACTION)).any(axis=1)
    is_ignored = (is_near & (visible_fraction > 0.1)).any(axis=1) & ~is_positive
    return np.column_stack([discs[:, -FEATURE_COUNT:], is_positive])[~is_ignored]


def generate_sources(rng):
    """Yield each source's images, matching tolerances, and share of the training batches."""
    backgrounds = [
        rgb
        for name, step in (("note-2024", 3), ("cone-cube-2023", 2))
        for rgb, _ in read_train_images(name, step)
    ]
    for pattern in ("tags/duckietown/**/*.*g", "calibration/*/*.*g"):
        for path in sorted(DATA_DIRECTORY.glob(pattern))[::2]:
            rgb = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
            backgrounds.append(cv2.resize(rgb, (640, 640 * len(rgb) // rgb.shape[1])))
    yield generate_labelled_images(rng), LABELLED_TOLERANCES, 0.25
    yield generate_background_images(rng, backgrounds), LABELLED_TOLERANCES, 0.25
    yield generate_rendered_images(rng, backgrounds), RENDERED_TOLERANCES, 0.42
    yield generate_flat_images(rng), RENDERED_TOLERANCES, 0.08


def fit_weights(rng, tables, shares, step_count=30_000, batch_size=256):
    """Minimize the cross-entropy with AdamW. Each of `tables` is the rows of one source."""
    rows = np.concatenate(tables).astype(np.float32)
    mean, std = rows[:, :-1].mean(axis=0), rows[:, :-1].std(axis=0) + np.float32(1e-4)
    inputs, labels = (rows[:, :-1] - mean) / std, rows[:, -1]
    probabilities = np.concatenate(
        [
            np.full(len(table), share / len(table))
            for table, share in zip(tables, shares, strict=True)
        ]
    )
    weights = rng.normal(0, 0.1, (FEATURE_COUNT + 3, HIDDEN_UNIT_COUNT)).astype(np.float32)
    gradient, momentum, variance = np.zeros((3, *weights.shape), np.float32)
    noise = rng.normal(0, 0.15, (20 * batch_size, FEATURE_COUNT)).astype(np.float32)
    for step, batch in enumerate(rng.choice(len(rows), (step_count, batch_size), p=probabilities)):
        features = inputs[batch] + noise[rng.integers(19 * batch_size) :][:batch_size]
        hidden = np.maximum(features @ weights[:-3] + weights[-3], 0)
        logits = hidden @ weights[-2] + weights[-1, 0]
        errors = (0.5 + 0.5 * np.tanh(logits / 2) - labels[batch]) / batch_size
        hidden_errors = np.outer(errors, weights[-2]) * (hidden > 0)
        gradient[:-3], gradient[-3] = features.T @ hidden_errors, hidden_errors.sum(axis=0)
        gradient[-2], gradient[-1] = errors @ hidden, errors.sum()
        momentum += 0.1 * (gradient - momentum)
        variance += 0.01 * (gradient**2 - variance)
        learning_rate = 0.006 * (1 - step / step_count)
        weights -= learning_rate * (momentum / (np.sqrt(variance) + 1e-8) + 0.03 * weights)
    weights[:-3] *= np.where(std > 1e-3, 1 / std, 0)[:, None]  # Constant features get no weight.
    weights[-3] -= mean @ weights[:-3]
    return weights


def add_mirror_images(images):
    for image, balls in images:
        yield image, balls
        yield image[:, ::-1], balls * (-1, 1, 1, 1) + (image.shape[1] - 1, 0, 0, 0)


def fit_classifiers(rng, sources):
    """Fit both classifiers, in order, and save them. `sources` is as `generate_sources` yields."""
    zeros = np.zeros((FEATURE_COUNT + 3, HIDDEN_UNIT_COUNT))
    weights, classifiers = as_readonly_contiguous(zeros, np.float32), []
    for find_candidates in (find_symmetric_candidates, find_neighbour_candidates):
        tables = []
        for images, tolerances, _ in sources:
            pyramids = (
                (build_pyramid(image, MIN_IMAGE_SIDE_PX), balls)
                for image, balls in add_mirror_images(images)
            )
            rows = [
                label_candidates(find_candidates(levels, weights), balls, tolerances)
                for levels, balls in pyramids
            ]
            tables.append(np.concatenate(rows))
            print(f"{len(tables[-1])} candidates, {tables[-1][:, -1].sum():.0f} of them balls")
        # A source with few candidates must not be repeated so often that it is memorized.
        shares = np.minimum([share for *_, share in sources], [len(t) / 15_000 for t in tables])
        classifiers.append(fit_weights(rng, tables, shares / shares.sum()))
        weights = as_readonly_contiguous(classifiers[-1], np.float32)
    header = "Written by benchmarks/fit_disc_classifier.py."
    np.savetxt(disc_classifier.WEIGHTS_PATH, np.concatenate(classifiers), "%.4g", header=header)


def main():
    rng = np.random.default_rng(0)
    sources = [(list(images), *rest) for images, *rest in generate_sources(rng)]
    fit_classifiers(np.random.default_rng(0), sources)


if __name__ == "__main__":
    main()
