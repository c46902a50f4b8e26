"""Files that an earlier release wrote still open, with all their contents."""

import json
import shutil

import numpy as np
import pytest

from pipeline.config.backup import restore_backup
from pipeline.config.loader import load_pipeline_spec, read_config
from pipeline.config.overrides import ConfigOverrides
from pipeline.config.writer import undo_save
from pipeline.detectors import parse_pipeline
from pipeline.geometry.intrinsics import CameraIntrinsics
from pipeline.messages.robot_state import MatchState
from pipeline.models.kernel import decode_kernel, encode_kernel
from pipeline.models.network import decode_network, encode_network
from pipeline.recordings.reader import Recording
from pipeline.replay.job import ReplayJob
from pipeline.settings.camera import Mount
from pipeline.sources.images import read_image
from pipeline.training.data.annotation_store import AnnotationStore
from pipeline.training.data.dataset import read_dataset
from tests.conftest import VERSION_1_DIRECTORY
from tests.support.commands import replay_to_rows

EXPECTED_CALIBRATION = CameraIntrinsics(
    fx=228.5,
    fy=228.25,
    cx=159.5,
    cy=99.5,
    distortion=(0.01, -0.02, 0.001, 0.002, 0.003, 0, 0, 0),
    size=(320, 200),
)
EXPECTED_MOUNT = Mount(x_m=0.25, z_m=0.6, pitch_up_deg=-15)


@pytest.fixture
def directory(tmp_path):
    """A copy of the fixtures, so that no test can modify the originals."""
    return shutil.copytree(VERSION_1_DIRECTORY, tmp_path / "version_1")


def assert_config_is_complete(config):
    (camera,) = config.cameras
    learned, ball, pieces, _ = config.pipelines
    assert (config.networktables.server, config.networktables.port) == ("127.0.0.1", 5811)
    assert (config.recording.when, config.recording.quota_gb) == ("always", 2)
    assert config.web.port == 5805
    assert (camera.name, camera.source, camera.pipeline) == ("front", "demo", "learned")
    assert (camera.width, camera.height, camera.fps, camera.exposure) == (320, 200, 60, 50)
    assert camera.mount == EXPECTED_MOUNT
    assert [(p.name, p.index, p.detector) for p in config.pipelines] == [
        ("learned", 3, "kernel"),
        ("ball", 0, "blob"),
        ("pieces", 1, "color"),
        ("tags", 2, "apriltag"),
    ]
    assert (learned.target.height_m, learned.target.sort) == (0.075, "nearest")
    assert (ball.polarity, ball.filter.min_size_px) == ("bright", 12)
    assert ball.input.ignore == ((0, 0.95, 1, 1),)
    assert [(color.name, color.hue) for color in pieces.classes] == [("cone", (15, 30))]
    spec = load_pipeline_spec(camera, learned, config.directory)
    assert spec.calibration == EXPECTED_CALIBRATION
    assert spec.model == (VERSION_1_DIRECTORY / "kernel.json").read_bytes()


def assert_rows_match(rows, expected_path):
    """Compare the keys in `expected_path`, allowing for another CPU's rounding."""
    expected_rows = map(json.loads, expected_path.read_text("utf-8").splitlines())
    for row, expected_row in zip(rows, expected_rows, strict=True):
        for target, expected in zip(row["targets"], expected_row.pop("targets"), strict=True):
            tolerance = 0.01
            if (
                expected["label"] == "ball"
            ):  # `blob` now scores, and so ranks, its fits differently.
                tolerance = 0.15
            assert {key: target[key] for key in expected} == pytest.approx(expected, abs=tolerance)
        assert {key: row[key] for key in expected_row} == expected_row


def test_config_loads_with_its_calibration_and_model(directory):
    assert_config_is_complete(read_config(directory / "waldo.toml"))


def test_config_history_restores_the_previous_version(directory):
    config = undo_save(directory / "waldo.toml", force=True)
    assert config.get_pipeline("ball").filter.min_size_px is None


def test_backup_restores_config_comments_and_assets(directory, tmp_path):
    config_path = tmp_path / "waldo.toml"
    restore_backup((directory / "backup.zip").read_bytes(), config_path)
    assert_config_is_complete(read_config(config_path))
    assert config_path.read_text("utf-8").startswith("# A comment that a backup must preserve.")


def test_recording_has_its_frames_settings_assets_and_robot_state(directory):
    recording = Recording(directory / "match.mcap")
    records = list(recording.read_records())
    assert recording.is_complete
    assert [(r.sequence, r.frame_number) for r in records] == [(i, i) for i in range(6)]
    assert [r.marks for r in records] == [(), ("shot",), (), (), ("intake", "équipe"), ()]
    config = read_config(directory / "waldo.toml")
    for record, pipeline_name in zip(records, ["learned"] * 4 + ["ball"] * 2, strict=True):
        assert record.frame.decode(color=True).pixels.shape == (200, 320, 3)
        assert record.match == MatchState(True, record.sequence < 3, True, "CASJ", 2, 34, 2)
        assert record.capture_time_us + record.robot_offset_us == round(1e6 * (30 + record.time_s))
        assert (record.latency_ms, record.exact, len(record.result.targets)) == (5, True, 3)
        assert record.spec.calibration == EXPECTED_CALIBRATION
        assert record.spec.camera.mount == EXPECTED_MOUNT
        settings = parse_pipeline(record.spec.pipeline.model_dump())
        assert settings.model_dump() == config.get_pipeline(pipeline_name).model_dump()
    model = recording.read_model(records[0].spec.model_sha256)
    assert model == (directory / "kernel.json").read_bytes()


def test_recording_replays_to_the_released_rows_without_its_asset_files(directory):
    for name in ("kernel.json", "calibration.json"):
        (directory / name).unlink()
    rows = replay_to_rows(directory / "match.mcap")
    assert_rows_match(rows, directory / "match.jsonl")


def test_recording_with_skipped_frames_opens_and_reproduces(directory):
    path = directory / "version-1.mcap"
    records = list(Recording(path).read_records())
    assert [record.frame is not None for record in records] == [True, False] * 6
    assert (records[0].match.match_number, records[0].spec.calibration.fx) == (12, 228.5)
    report = ReplayJob((path,), ConfigOverrides()).run(None, float)
    assert report.lines[1].startswith("  reproduced the recorded targets of every frame")


def test_kernel_model_round_trips(directory):
    data = (directory / "kernel.json").read_bytes()
    model = decode_kernel(data)
    assert (model.label, model.threshold) == ("ball", 0.29)
    assert model.kernel[1] == (0.0355, 0.2843, 0.0075)
    assert encode_kernel(model) == data


def test_network_model_round_trips(directory):
    data = (directory / "drawn-v1.onnx").read_bytes()
    model = decode_network(data)
    assert (model.metadata.classes, model.metadata.input) == (("ball", "crate"), "color")
    assert encode_network(model) == data


def test_network_model_detects_the_released_targets(directory):
    options = "--model", directory / "drawn-v1.onnx", "--set", "camera.fov_deg=70"
    rows = replay_to_rows(directory / "scene.jpg", *options)
    assert_rows_match(rows, directory / "scene.jsonl")


def test_label_set_has_every_state_image_and_box(directory):
    expected_boxes = {
        "confirmed": [
            [0, 0.5, 0.631, 0.075, 0.121],
            [0, 0.206, 0.497, 0.052, 0.084],
            [0, 0.601, 0.452, 0.044, 0.071],
        ],
        "proposed": [[0, 0.284, 0.64, 0.077, 0.123], [0, 0.393, 0.493, 0.052, 0.082]],
        "edited": [[1, 0.5, 0.25, 0.125, 0.2]],
        "discarded": [[0, 0.346, 0.68, 0.084, 0.134]],
    }
    store = AnnotationStore(directory / "label_set")
    assert store.classes == ("ball", "crate")
    assert store.get_states() == {f"{state}.jpg": state for state in expected_boxes}
    for state, boxes in expected_boxes.items():
        assert read_image(store.get_image_path(f"{state}.jpg")).width == 320
        np.testing.assert_allclose(store.read_boxes(f"{state}.jpg"), boxes, atol=1e-6)
    (example,) = read_dataset(directory / "label_set").train
    np.testing.assert_allclose(example.boxes, expected_boxes["confirmed"], atol=1e-6)
