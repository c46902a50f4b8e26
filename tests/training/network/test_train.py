import re
import shutil

import numpy as np
import pytest

from pipeline.errors import WaldoError
from pipeline.models.network import NetworkModel, encode_network
from pipeline.targets import SIZE_COLUMNS
from pipeline.training.data.labels import BOX_SIZE
from pipeline.training.network.initialization import read_network
from pipeline.training.network.train import TrainingOptions, _save_model, train_network
from tests.support.scenes import MODEL_V1, write_dataset


@pytest.fixture(scope="module")
def dataset_path(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("dataset"))


@pytest.fixture
def dataset_copy(dataset_path, tmp_path):
    return shutil.copytree(dataset_path, tmp_path / "set")


@pytest.fixture
def output_path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.fixture(scope="module")
def training_result(dataset_path, tmp_path_factory):
    return train_network(
        dataset_path, tmp_path_factory.mktemp("out") / "m.onnx", TrainingOptions(steps=400)
    )


def test_training_learns_classes_centres_and_sizes_from_synthetic_scenes(training_result):
    summary = training_result.validation.to_dict()
    assert min(metrics["f1"] for metrics in summary["classes"].values()) > 0.9
    assert summary["centre_error_px"] < 2
    matchings = [result.matching for result in training_result.validation.image_results]
    ratios = np.concatenate(
        [
            matching.targets[matching.is_true_positive, SIZE_COLUMNS]
            / matching.matched_boxes[:, BOX_SIZE]
            for matching in matchings
        ]
    )
    assert np.median(np.abs(ratios - 1)) < 0.1
    assert (
        training_result.state.validations[-1].loss < training_result.state.validations[0].loss / 2
    )


def test_the_report_is_self_contained_with_curves_kernels_feature_maps_and_errors(training_result):
    page = training_result.report_path.read_text("utf-8")
    assert page.count("<polyline") == 3
    image_names = re.findall(r'<img alt="(.*?)" src="data:image/', page)
    assert {"Kernels", "Errors", *training_result.best.model.matrices} <= set(image_names)
    assert not re.search(r'<script|href=|src="(?!data:)', page)


def test_class_names_are_escaped_in_the_report(dataset_copy, output_path):
    (dataset_copy / "data.yaml").write_text("names: ['<b>$maps', crate, unseen]")
    page = train_network(dataset_copy, output_path, TrainingOptions(steps=1)).report_path.read_text(
        "utf-8"
    )
    assert "<b>" not in page
    assert "&lt;b&gt;$maps" in page
    assert "class &#x27;unseen&#x27;, so the model will never find one" in page


def test_a_seed_is_reproducible_regardless_of_thread_count_and_val_split(
    dataset_path, dataset_copy, output_path
):
    def train_model(data_path, **options):
        train_network(
            data_path, output_path, TrainingOptions(steps=6, pretrained_path=MODEL_V1, **options)
        )
        return output_path.read_bytes()

    shutil.rmtree(dataset_copy / "val")
    (dataset_copy / "data.yaml").write_text("train: train/images\nnames: [ball, crate]\n")
    assert (
        train_model(dataset_path, thread_count=1)
        == train_model(dataset_copy, thread_count=5)
        != train_model(dataset_path, seed=1)
    )


def test_fine_tuning_matches_reordered_classes_by_name(dataset_copy, output_path):
    (dataset_copy / "data.yaml").write_text("names: [Crate, ball, robot]")
    for label_path in dataset_copy.glob("*/labels/*.txt"):
        lines = label_path.read_text().splitlines()
        label_path.write_text("\n".join(f"{1 - int(line[0])}{line[1:]}" for line in lines))
    result = train_network(
        dataset_copy, output_path, TrainingOptions(steps=2, pretrained_path=MODEL_V1)
    )
    assert result.validation.total_counts.f1 > 0.9


def test_fine_tuning_converts_between_colour_and_gray_input(dataset_path, output_path):
    train_network(
        dataset_path,
        output_path,
        TrainingOptions(steps=1, input_mode="gray", pretrained_path=MODEL_V1),
    )
    assert (
        train_network(
            dataset_path, output_path, TrainingOptions(steps=1, pretrained_path=output_path)
        ).best.model.metadata.input
        == "gray"
    )
    train_network(
        dataset_path,
        output_path,
        TrainingOptions(steps=1, input_mode="color", pretrained_path=output_path),
    )
    before, after = (read_network(path).matrices["edges"][:-1] for path in (MODEL_V1, output_path))
    gray_kernels = [kernels.reshape(9, 3, -1).sum(axis=1) for kernels in (before, after)]
    np.testing.assert_allclose(*gray_kernels, atol=0.01)


def test_too_few_frames_for_a_holdout_set_give_a_warning(tmp_path, output_path):
    result = train_network(
        write_dataset(tmp_path / "few", 2, 0), output_path, TrainingOptions(steps=1)
    )
    assert (result.training_image_count, result.validation) == (2, None)
    assert any("too few frames" in line for line in result.format_summary())


def test_images_without_a_label_file_give_a_warning(dataset_copy, output_path):
    (dataset_copy / "train/labels/frame3.txt").unlink()
    assert (
        "count as background: train/images/frame3.jpg"
        in train_network(dataset_copy, output_path, TrainingOptions(steps=1)).warnings[0]
    )


def test_the_existing_model_is_backed_up_when_the_new_f1_is_low(dataset_path, output_path):
    shutil.copy(MODEL_V1, output_path)
    for _ in range(2):
        train_network(dataset_path, output_path, TrainingOptions(steps=1))
    assert output_path.with_name("model.earlier1.onnx").read_bytes() == MODEL_V1.read_bytes()


def test_an_existing_model_with_other_classes_is_backed_up(output_path):
    shutil.copy(MODEL_V1, output_path)
    _save_model(
        MODEL_V1.read_bytes(),
        output_path,
        ("ball", "crate", "cone"),
        stopped_early=False,
        has_low_f1=False,
    )
    assert not output_path.with_name("model.earlier1.onnx").exists()
    _save_model(b"new", output_path, ("cone",), stopped_early=False, has_low_f1=False)
    assert output_path.with_name("model.earlier1.onnx").read_bytes() == MODEL_V1.read_bytes()


def remove_images(root):
    for image_path in root.glob("*/images/*"):
        image_path.unlink()


def clear_labels(root):
    for label_path in root.glob("train/labels/*"):
        label_path.write_text("")


def truncate_image(root):
    image_path = root / "val/images/frame10001.jpg"
    image_path.write_bytes(image_path.read_bytes()[:2000])


@pytest.mark.parametrize(
    ("corrupt_dataset", "message"),
    [
        (remove_images, "label files but no images"),
        (clear_labels, "label some frames"),
    ],
)
def test_an_invalid_data_set_leaves_the_existing_model(
    dataset_copy, output_path, corrupt_dataset, message
):
    output_path.write_bytes(b"earlier")
    corrupt_dataset(dataset_copy)
    with pytest.raises(WaldoError, match=message):
        train_network(dataset_copy, output_path, TrainingOptions(steps=1))
    assert output_path.read_bytes() == b"earlier"


def test_a_corrupt_image_is_named_and_skipped(dataset_copy, output_path):
    truncate_image(dataset_copy)
    result = train_network(dataset_copy, output_path, TrainingOptions(steps=1))
    (error,) = result.input_report.errors
    assert "frame10001.jpg: damaged" in error


def test_divergence_leaves_the_existing_model(dataset_path, output_path):
    trained_model = read_network(MODEL_V1)
    unstable_model = NetworkModel(
        trained_model.metadata,
        {name: matrix * 20 for name, matrix in trained_model.matrices.items()},
    )
    output_path.write_bytes(encode_network(unstable_model))
    with pytest.raises(WaldoError, match="diverged"):
        train_network(
            dataset_path, output_path, TrainingOptions(steps=5, pretrained_path=output_path)
        )
    assert output_path.read_bytes() == encode_network(unstable_model)


def test_an_unwritable_output_path_is_rejected_before_training(dataset_path, output_path):
    output_path.touch()
    with pytest.raises(WaldoError, match="cannot write"):
        train_network(dataset_path, output_path / "model.onnx", TrainingOptions(), pytest.fail)
