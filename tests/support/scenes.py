"""Small labelled data sets of synthetic scenes: yellow balls and purple crates, with clutter."""

import numpy as np

from pipeline.training.data.dataset import Example
from tests.conftest import VERSION_1_DIRECTORY
from tests.support.shapes import Canvas, scatter_discs

CLASSES = ("ball", "crate")
BALL_COLOR, CRATE_COLOR = (230, 200, 40), (130, 60, 200)
MODEL_V1 = VERSION_1_DIRECTORY / "drawn-v1.onnx"
"""Trained on `write_dataset(root, 120, 20)` for 3000 steps. Never replace it: add a newer one."""


def render_faded_balls(*opacities):
    canvas = Canvas(320, 240, (80,) * 3)
    for index, opacity in enumerate(opacities):
        color = 80 + opacity * (np.array(BALL_COLOR) - 80)
        canvas.draw_disc(40 + 60 * (index % 5), 70 + 90 * (index // 5), 36, color)
    return canvas.to_frame(noise=3)


def render_labelled_scene(seed, width=320, height=240):
    """Return a JPEG frame and its normalized boxes."""
    rng = np.random.default_rng(seed)
    canvas = Canvas(width, height, rng.uniform(50, 110) + rng.uniform(-10, 10, 3))
    long_side = max(width, height)
    for _ in range(2):
        x, y = rng.uniform(0, (width, height))
        color = [BALL_COLOR, (220, 220, 220), CRATE_COLOR][rng.integers(3)]
        canvas.draw_bar(x, y, long_side / 100, long_side / 2, rng.uniform(0, 180), color)
    boxes = []
    for x, y, size in scatter_discs(rng, long_side * rng.uniform(0.06, 0.2, 4), width, height):
        class_id = rng.integers(2)
        if CLASSES[class_id] == "crate":
            canvas.draw_bar(x, y, size, size, 0, CRATE_COLOR)
        else:
            canvas.draw_disc(x, y, size, BALL_COLOR)
        boxes.append((class_id, (x + 0.5) / width, (y + 0.5) / height, size / width, size / height))
    return canvas.to_frame(noise=3, light_falloff=0.3, seed=seed), np.reshape(boxes, (-1, 5))


def write_example(image_path, label_path, seed=0):
    frame, boxes = render_labelled_scene(seed)
    for path in image_path, label_path:
        path.parent.mkdir(parents=True, exist_ok=True)
    image_path.write_bytes(frame.data)
    np.savetxt(label_path, boxes, "%g")
    return Example(image_path, boxes)


def write_dataset(root, train_count=24, val_count=6):
    for split, seeds in ("train", range(train_count)), ("val", range(10_000, 10_000 + val_count)):
        for seed in seeds:
            name = f"frame{seed}"
            write_example(
                root / split / f"images/{name}.jpg", root / split / f"labels/{name}.txt", seed
            )
    val_line = "val: val/images\n" if val_count else ""
    (root / "data.yaml").write_text(f"train: train/images\n{val_line}names: [ball, crate]\n")
    return root
