import numpy as np
import pytest
from PIL import Image

from pipeline import make_blobs_and_bars
from pipeline.errors import WaldoError
from pipeline.imaging.frame import Frame
from pipeline.training.kernel.train import train_kernel
from tests.support.shapes import Canvas, make_detector, scatter_discs


def write_class_directories(root, names=("bar", "blob")):
    images, labels = make_blobs_and_bars(40, seed=0)
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        (root / names[label]).mkdir(exist_ok=True)
        Image.fromarray((255 * image).astype(np.uint8)).save(root / names[label] / f"{index}.png")


def write_yolo_dataset(root, background, ball_color, distractor_color):
    """Balls, among discs of another colour that are not labelled."""
    (root / "data.yaml").write_text("train: train/images\nval: val/images\nnames: [ball]\n")
    rng = np.random.default_rng(0)
    for index in range(16):
        split_directory = root / ("val" if index < 4 else "train")
        canvas, lines = Canvas(320, 240, background), []
        for disc_index, (x, y, size) in enumerate(
            scatter_discs(rng, rng.uniform(20, 50, 5), 320, 240)
        ):
            canvas.draw_disc(x, y, size, distractor_color if disc_index % 2 else ball_color)
            lines += [] if disc_index % 2 else [f"0 {x / 320} {y / 240} {size / 320} {size / 240}"]
        for name in ("images", "labels"):
            (split_directory / name).mkdir(parents=True, exist_ok=True)
        (split_directory / "images" / f"{index}.jpg").write_bytes(
            canvas.to_frame(4, seed=index).data
        )
        (split_directory / "labels" / f"{index}.txt").write_text("\n".join(lines))


@pytest.mark.parametrize("names", [("bar", "blob"), ("Negatives", "Positive")])
def test_class_directories_train_a_blob_versus_bar_classifier(tmp_path, names):
    write_class_directories(tmp_path, names)
    train_kernel(tmp_path, tmp_path / "out.json", steps=5000)
    detector = make_detector("kernel", (tmp_path / "out.json").read_bytes(), model="out.json")
    images, labels = make_blobs_and_bars(100, seed=1)
    counts = [
        len(detector.detect(Frame.from_pixels((255 * image).astype(np.uint8)))) for image in images
    ]
    assert np.mean(counts == labels) > 0.9


@pytest.mark.parametrize(
    ("background", "ball_color", "distractor_color"),
    [(60, 220, 110), (190, 30, 250), ((90, 90, 90), (220, 40, 30), (40, 110, 220))],
    ids=["bright", "dark", "red"],
)
def test_box_labels_train_a_kernel_that_rejects_distractors(
    tmp_path, background, ball_color, distractor_color
):
    write_yolo_dataset(tmp_path, background, ball_color, distractor_color)
    result = train_kernel(tmp_path, tmp_path / "out.json", steps=5000)
    assert result.validation.f1 > 0.9
    assert result.model.label == "ball"


def test_a_seed_is_reproducible_and_a_short_time_limit_still_gives_a_model(tmp_path):
    write_yolo_dataset(tmp_path, 60, 220, 110)
    first, repeated = (
        train_kernel(tmp_path, tmp_path / "out.json", steps=2000, seed=4) for _ in "ab"
    )
    assert first.model == repeated.model
    assert train_kernel(tmp_path, tmp_path / "out.json", minutes=1e-6).validation.f1 > 0.5


def test_a_data_set_without_objects_leaves_the_existing_model(tmp_path):
    output_path = tmp_path / "out.json"
    output_path.write_text("earlier")
    write_yolo_dataset(tmp_path, 60, 60, 60)
    with pytest.raises(WaldoError, match="check the labels"):
        train_kernel(tmp_path, output_path, steps=500)
    for label_path in tmp_path.glob("train/labels/*"):
        label_path.write_text("")
    with pytest.raises(WaldoError, match="no labelled objects"):
        train_kernel(tmp_path, output_path)
    assert output_path.read_text() == "earlier"


def test_the_error_names_a_missing_class_directory(tmp_path):
    write_class_directories(tmp_path, ("other", "blob"))
    with pytest.raises(WaldoError, match="add some to bar/"):
        train_kernel(tmp_path, tmp_path / "out.json")
