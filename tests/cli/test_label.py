import numpy as np
import pytest

from pipeline.sources.synthetic import DemoScene
from pipeline.training.data.annotation_store import AnnotationState, AnnotationStore
from tests.support.commands import replay_to_rows, run_expecting_error, run_waldo
from tests.support.recordings import record_scene, render_scene_jpegs

FRAME_COUNT, FRAME_STEP, FRAME_SIZE = 40, 17, (640, 400)


@pytest.fixture(scope="module")
def recording_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("match") / "q1.mcap"
    return record_scene(
        path, FRAME_COUNT, jpegs=render_scene_jpegs(FRAME_COUNT, FRAME_SIZE, FRAME_STEP)
    )


@pytest.mark.parametrize(
    ("model_type", "model_name", "steps"),
    [("network", "ball.onnx", 300), ("kernel", "ball.json", 2000)],
)
def test_model_trained_on_a_labelled_recording_detects_its_balls(
    recording_path, tmp_path, model_type, model_name, steps
):
    dataset_path, model = tmp_path / "set", tmp_path / model_name
    run_waldo("label", recording_path, "--out", dataset_path, "--count", 16, "--accept")
    run_waldo("train", dataset_path, "--kind", model_type, "--out", model, "--steps", steps)
    rows = replay_to_rows(recording_path, "--model", model)
    scene, true_positive_count = DemoScene(*FRAME_SIZE), 0
    for row in rows:
        for ball in scene.locate_balls(row["frame"] * FRAME_STEP):
            distances = (
                np.hypot(target["x"] - ball.x, target["y"] - ball.y) for target in row["targets"]
            )
            true_positive_count += min(distances, default=np.inf) < ball.diameter_px / 3
    targets = [target for row in rows for target in row["targets"]]
    assert 2 * true_positive_count / (len(targets) + 3 * FRAME_COUNT) > 0.9
    assert {target["label"] for target in targets} == {"ball"}


def test_proposals_stay_pending_and_a_second_run_overwrites_nothing(recording_path, tmp_path):
    class_options = "--class", "fuel", "--class", "robot"
    run_waldo("label", recording_path, "--out", tmp_path, "--count", 3, *class_options)
    assert "accept some of its proposals" in run_expecting_error("eval", tmp_path)
    corrected = next(tmp_path.glob("proposals/labels/*.txt"))
    corrected.write_text("1 0.5 0.5 0.25 0.25\n")
    run_waldo("label", recording_path, "--out", tmp_path, "--count", 2)
    run_waldo("label", "--out", tmp_path, "--accept")
    store = AnnotationStore(tmp_path)
    assert list(store.get_states().values()) == [AnnotationState.CONFIRMED] * 5
    assert store.read_boxes(f"{corrected.stem}.jpg").tolist() == [[1, 0.5, 0.5, 0.25, 0.25]]


def test_missing_input_creates_no_dataset(tmp_path):
    assert "does not exist" in run_expecting_error(
        "label", tmp_path / "missing.mp4", "--out", tmp_path / "set"
    )
    assert not (tmp_path / "set").exists()
