import json

import cv2
import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import WaldoError
from pipeline.imaging.frame import Frame
from pipeline.models.letterbox import letterbox_pixels
from pipeline.models.runtime import create_session
from pipeline.sources.images import list_images, read_image
from pipeline.targets import CENTER_COLUMNS, SIZE_COLUMNS, Field
from pipeline.web.uploads import validate_model
from tests.support.commands import run_waldo
from tests.support.fuzzing import corrupt_bytes
from tests.support.scenes import MODEL_V1, write_dataset
from tests.support.shapes import make_detector
from tests.support.yolo import build_yolo_proto, detect_with_opencv

# x, y, width, height and two scores: a ball, its duplicate, a crate at the same position, a weak
# box, a box in the letterbox's padding, and a NaN.
ANCHORS = np.array(
    [
        [20, 30, 10, 8, 0.875, 0.125],
        [20.5, 30, 10, 8, 0.75, 0],
        [20, 30, 10, 8, 0, 0.5],
        [50, 30, 10, 8, 0.125, 0],
        [20, 4, 10, 8, 0.625, 0],
        [np.nan, 30, 10, 8, 0.75, 0],
        [0, 0, 0, 0, 0, 0],
    ],
    np.float32,
)
END_TO_END_ROWS = [[15, 26, 25, 34, 0.875, 0], [15, 26, 25, 34, 0.5, 1], [0, 20, 9, 29, 0.5, 7]]
LAYOUTS = {
    "v8": (ANCHORS.T[None], {}),
    "v5": (np.insert(ANCHORS * (1, 1, 1, 1, 2, 2), 4, 0.5, axis=1)[None], {"task": None}),
    "26": (np.array([END_TO_END_ROWS]), {"end2end": "True"}),
    "dynamic": (ANCHORS.T[None], {"input_shape": ("n", 3, "h", "w"), "imgsz": "[64, 64]"}),
    "gray": (ANCHORS.T[None], {"input_shape": (1, 1, 64, 64)}),
}
FRAME = Frame.from_pixels(np.zeros((320, 640, 3), np.uint8))


def make_model(mutate=lambda _: None, output=ANCHORS.T[None], **options):
    proto = build_yolo_proto(output, **options)
    mutate(proto)
    return proto.SerializeToString()


def make_yolo_detector(model_bytes, **settings):
    return make_detector("yolo", model_bytes, model="team.onnx", **settings)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_decodes_to_pixels_of_the_frame(layout, dtype):
    output, options = LAYOUTS[layout]
    detector = make_yolo_detector(make_model(output=output.astype(dtype), **options))
    assert detector.classes == ("ball", "crate")
    expected = [[199.5, 139.5, 100, 80, 0.875, 0], [199.5, 139.5, 100, 80, 0.5, 1]]
    assert detector.detect(FRAME)[:, : Field.CLASS + 1].tolist() == expected


def test_the_settings_apply():
    assert len(make_yolo_detector(make_model(), threshold=0.1, max_iou=0.95).detect(FRAME)) == 4
    detector = make_yolo_detector(make_model(), input={"crop": [0.5, 0, 1, 1]})
    assert detector.detect(FRAME)[0, :4].tolist() == [419.5, 149.5, 50, 40]
    assert detector.feature_map(FRAME)[37, 25] == 0.875


@given(st.integers(1, 150), st.integers(1, 150))
def test_the_letterbox_matches_opencv(height, width):
    pixels = np.random.default_rng(height).integers(0, 256, (height, width, 3), np.uint8)
    planes, (left, top, *size) = letterbox_pixels(pixels, (3, 64, 96), is_float16=False)
    expected = np.full((64, 96, 3), 114.0)
    expected[top : top + size[1], left : left + size[0]] = cv2.resize(pixels, size)
    assert size[0] == 96 or size[1] == 64
    np.testing.assert_allclose(planes[0].transpose(1, 2, 0) * 255, expected, atol=1.01)


@pytest.mark.parametrize("name", ["yolov5n", "yolo11n_int8", "yolo26n_int8"])
def test_a_real_export_gives_the_reference_decoders_boxes(data_directory, name):
    model_bytes = (data_directory / "yolo" / f"{name}.onnx").read_bytes()
    session, detector = create_session(model_bytes), make_yolo_detector(model_bytes)
    side_px = session.get_inputs()[0].shape[3]
    image_path = list_images(data_directory / "fuel-piles-2026/val/images")[0]
    # A quantized model amplifies rounding differences, so neither decoder should resize.
    rgb = read_image(image_path).decode(color=True).pixels
    rgb = cv2.resize(rgb, (side_px, side_px * 9 // 16), interpolation=cv2.INTER_AREA)
    expected = detect_with_opencv(session, rgb, 0.25)
    targets = detector.detect(Frame.from_pixels(rgb))
    centres, half_sizes = targets[:, CENTER_COLUMNS] + 0.5, targets[:, SIZE_COLUMNS] / 2
    rows = np.hstack([centres - half_sizes, centres + half_sizes, targets[:, 4:6]])
    assert len(expected) > 0
    np.testing.assert_allclose(rows, expected, atol=0.01)
    assert detector.classes[32] == "sports ball"


def add_external_data(proto):
    onnx.external_data_helper.set_external_data(proto.graph.initializer[0], "weights.bin")


def add_nested_external_data(proto):
    tensor = onnx.TensorProto(name="nested", data_location=onnx.TensorProto.EXTERNAL)
    constant = onnx.helper.make_node("Constant", [], ["nested"], value=tensor)
    branch = onnx.helper.make_graph([constant], "branch", [], [])
    proto.graph.node.append(onnx.helper.make_node("If", ["boxes"], ["x"], then_branch=branch))


@pytest.mark.parametrize(
    ("model_bytes", "message"),
    [
        (make_model(add_external_data), "external data"),
        (make_model(add_nested_external_data), "external data"),
        (make_model(lambda proto: setattr(proto.graph.node[0], "domain", "x")), "custom operator"),
        (make_model(lambda proto: setattr(proto.graph.node[0], "op_type", "Loop")), "unbounded"),
        (make_model(lambda proto: setattr(proto.graph.node[0], "op_type", "X")), "does not run"),
        (make_model(task="segment"), "task 'segment'"),
        (make_model(names=None), "no class names"),
        (make_model(names="{1: 'ball'}"), "numbered from 0"),
        (make_model(names="__import__('os')"), "numbered from 0"),
        (make_model(names="{0: 'a\\n b', 1: 'c'}"), "printable"),
        (make_model(names="['a', 'b', 'c']"), r"output shape \(1, 6, 7\)"),
        (make_model(input_shape=(1, 64, 64, 3)), "input shape"),
        (make_model(input_shape=(1, 3, 9000, 9000)), "9000x9000"),
        (b"PK\x03\x04 a PyTorch checkpoint", "not an ONNX file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unsupported_model_is_rejected_with_the_export_command(model_bytes, message):
    with pytest.raises(WaldoError, match=rf"team\.onnx: .*{message}.*`yolo export model="):
        make_yolo_detector(model_bytes)


@given(corrupt_bytes(make_model()))
def test_a_corrupt_model_runs_or_is_rejected(model_bytes):
    try:
        targets = make_yolo_detector(model_bytes).detect(FRAME)
    except WaldoError:
        return
    assert np.isfinite(targets[:, : Field.CLASS + 1]).all()


def test_the_file_selects_its_detector():
    assert validate_model("team.onnx", make_model()) == "yolo"
    assert validate_model("team.onnx", MODEL_V1.read_bytes()) == "network"
    with pytest.raises(WaldoError, match='detector = "network"'):
        make_yolo_detector(MODEL_V1.read_bytes())
    with pytest.raises(WaldoError, match='detector = "yolo"'):
        make_detector("network", make_model(), model="team.onnx")


def test_a_recording_replays_without_the_model_file_and_its_model_proposes_labels(tmp_path):
    (tmp_path / "team.onnx").write_bytes(make_model())
    dataset_path = write_dataset(tmp_path / "set", 1, 2)
    evaluation = run_waldo("eval", dataset_path, "--model", "team.onnx", "--json", cwd=tmp_path)
    assert json.loads(evaluation.stdout)["targets"] == 4
    options = "--model", "team.onnx", "--set", "recording.when=always", "--seconds", 3
    run_waldo("run", "--source", dataset_path / "val/images", *options, cwd=tmp_path)
    (tmp_path / "team.onnx").unlink()
    rows = run_waldo("replay", "recordings", "--jsonl", "-", cwd=tmp_path).stdout.splitlines()
    assert {target["label"] for target in json.loads(rows[0])["targets"]} == {"ball", "crate"}
    run_waldo("label", "recordings", "--out", "new", "--count", 1, "--accept", cwd=tmp_path)
    (label_path,) = tmp_path.glob("new/train/labels/*")
    assert np.loadtxt(label_path)[:, 0].tolist() == [0, 1]
