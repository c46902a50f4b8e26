import shutil

import numpy as np
import pytest
from PIL import Image

from pipeline.errors import WaldoError
from pipeline.training.data import unlabelled
from pipeline.training.data.image_cache import ImageFormat
from pipeline.training.network.train import TrainingOptions, train_network
from tests.support.scenes import MODEL_V1, write_dataset


@pytest.fixture
def dataset_path(tmp_path):
    return write_dataset(tmp_path / "set", 8, 2)


def fine_tune(dataset_path, *unlabelled_paths, thread_count=None):
    options = TrainingOptions(
        steps=4,
        pretrained_path=MODEL_V1,
        unlabelled_paths=unlabelled_paths,
        thread_count=thread_count,
    )
    return train_network(dataset_path, dataset_path / f"{thread_count}.onnx", options)


def test_the_teacher_labels_the_objects_reproducibly(dataset_path, tmp_path):
    other_path = write_dataset(tmp_path / "other", 10, 0)
    labels = other_path.glob("train/labels/*")
    object_count = sum(len(path.read_text().splitlines()) for path in labels)
    (other_path / "train/images/cut.jpg").write_bytes(b"\xff\xd8")
    first, second = (
        fine_tune(dataset_path, other_path / "train/images", thread_count=count) for count in (1, 3)
    )
    assert first.unlabelled_image_count == 10
    assert first.pseudo_label_count == pytest.approx(object_count, abs=3)
    assert ["cut.jpg" in error for error in first.input_report.errors] == [True]
    assert first.model_path.read_bytes() == second.model_path.read_bytes()
    assert first.model_path.read_bytes() != fine_tune(dataset_path).model_path.read_bytes()


def test_labelled_and_validation_images_are_never_unlabelled_input(dataset_path):
    result = fine_tune(dataset_path, dataset_path / "train/images", dataset_path / "val/images")
    assert result.unlabelled_image_count == 0
    assert "had no effect" in result.input_report.notices[0]


def test_a_training_image_without_a_label_file_is_not_also_background(dataset_path):
    (dataset_path / "train/labels/frame3.txt").unlink()
    result = fine_tune(dataset_path, dataset_path / "train/images")
    assert result.unlabelled_image_count == 1
    assert result.training_image_count + len(result.held_out.image_results) == 7


def test_a_missing_or_unreadable_input_is_an_error(dataset_path, tmp_path):
    with pytest.raises(WaldoError, match=r"match\.mcap does not exist"):
        fine_tune(dataset_path, tmp_path / "match.mcap")
    shutil.copy(MODEL_V1, tmp_path / "a.jpg")
    with pytest.raises(WaldoError, match=r"a\.jpg is not a readable image"):
        fine_tune(dataset_path, tmp_path / "a.jpg")


def test_a_long_input_is_sampled_evenly(tmp_path, monkeypatch):
    monkeypatch.setattr(unlabelled, "MAX_UNLABELLED_FRAMES", 4)
    for number in range(20):
        Image.fromarray(np.full((8, 8), number, np.uint8)).save(tmp_path / f"{number}.png")
    images = unlabelled.UnlabelledInput([tmp_path]).read_images(ImageFormat(1, 360, 1e6), print)
    assert [image[0, 0] for image in images] == [0, 5, 10, 15]
