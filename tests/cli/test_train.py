import json
import shutil
import signal
import subprocess
import sys

import pytest

from pipeline.training.network.initialization import read_network
from tests.support.commands import run_expecting_error, run_waldo, start_waldo
from tests.support.scenes import MODEL_V1, write_dataset


@pytest.fixture(scope="module")
def dataset_path(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("dataset"), 12, 3)


def test_a_timed_run_reports_progress_and_result_as_json(dataset_path, tmp_path):
    output_path = tmp_path / "new directory" / "m.onnx"
    options = "--minutes", 0.03, "--input", "gray", "--json"
    *progress, done = map(
        json.loads,
        run_waldo("train", dataset_path, "--out", output_path, *options).stdout.splitlines(),
    )
    fractions = [event["fraction"] for event in progress]
    assert fractions == sorted(fractions)
    assert (done["event"], done["stopped_early"], done["model"]) == (
        "done",
        False,
        str(output_path),
    )
    metadata = read_network(output_path).metadata
    assert (metadata.input, metadata.threshold) == ("gray", done["threshold"])


@pytest.mark.skipif(sys.platform == "win32", reason="Windows sends Ctrl-C to the whole console")
@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_signal_saves_the_best_model_and_backs_up_the_previous_one(
    dataset_path, tmp_path, stop_signal
):
    output_path = shutil.copy(MODEL_V1, tmp_path / "m.onnx")
    with start_waldo(
        "train",
        dataset_path,
        "--out",
        output_path,
        "--from",
        output_path,
        "--json",
        "--overwrite",
        stdout=subprocess.PIPE,
    ) as process:
        events = map(json.loads, process.stdout)
        next(event for event in events if event.get("step", 0) > 10)
        process.send_signal(stop_signal)
        *_, done = events
        assert process.wait(60) == 0
    assert done["stopped_early"]
    assert done["val_f1"] > 0.9
    assert (
        output_path.read_bytes()
        != MODEL_V1.read_bytes()
        == (tmp_path / "m.earlier1.onnx").read_bytes()
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--out", "m.json"], "should end in .onnx"),
        (["--out", "m.onnx", "--minutes", 1, "--steps", 5], "not both"),
        (["--out", "m.onnx", "--from", "gone.onnx"], "gone.onnx"),
    ],
)
def test_invalid_options_are_rejected(dataset_path, tmp_path, options, cause):
    assert cause in run_expecting_error("train", dataset_path, *options, cwd=tmp_path)
