import json

import pytest
from PIL import Image

from tests.support.commands import run_expecting_error, run_waldo
from tests.support.scenes import MODEL_V1, write_dataset


@pytest.fixture
def dataset_path(tmp_path):
    return write_dataset(tmp_path / "set", 2, 4)


def test_json_has_each_class_and_each_frame(dataset_path):
    summary = json.loads(run_waldo("eval", dataset_path, "--model", MODEL_V1, "--json").stdout)
    assert (summary["part"], summary["f1"], list(summary["classes"])) == (
        "val",
        1,
        ["ball", "crate"],
    )
    assert summary["centre_error_px"] < 1.5
    assert [frame["time_ms"] > 0 for frame in summary["frames"]] == [True] * 4


def test_table_and_error_sheet_show_false_negatives(dataset_path, tmp_path):
    (dataset_path / "data.yaml").write_text("names: [ball, '[bold]crate']")
    options = "--model", MODEL_V1, "--set", "filter.labels=['ball']", "--sheet", tmp_path / "s.png"
    rows = [line.split() for line in run_waldo("eval", dataset_path, *options).stdout.splitlines()]
    recalls = {row[0]: row[5] for row in rows if len(row) > 7}
    assert (recalls["ball"], recalls["[bold]crate"]) == ("1.000", "0.000")
    assert Image.open(tmp_path / "s.png").height > 200


def test_invalid_label_reports_file_and_line(dataset_path):
    (dataset_path / "val/labels/frame10002.txt").write_text("0 0.5 0.5 0.1 0.1\n0 160 120 30 30\n")
    assert "frame10002.txt, line 2" in run_expecting_error("eval", dataset_path)


def test_error_sheet_never_overwrites_a_dataset_image(dataset_path):
    assert "also an input" in run_expecting_error(
        "eval", dataset_path, "--sheet", dataset_path / "train/images/frame0.jpg"
    )
