import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import WaldoError
from pipeline.training.data.labels import (
    BOX_SIZE,
    BoxField,
    convert_to_pixels,
    normalize_boxes,
    read_labels,
    write_labels,
)


@pytest.fixture(scope="module")
def label_path(tmp_path_factory):
    return tmp_path_factory.mktemp("labels") / "frame.txt"


@pytest.mark.parametrize(
    "text",
    [
        "1 0.5 0.25 0.2 0.1",
        "\ufeff1\t0.5  .25 2e-1 0.1 \r\n\r\n",
        "# ours\n1.0 0.5 0.25 0.2 0.1  # a cube\n",
        "1 0.5 0.25 0.2 0.1\n1 0.50 0.25 0.20 0.10\n",
        "1 0.5 0.25 0.2 0.1 0.87",
        "1 0.5 0.25 0.2 0.1 0.87 1",
        "1 0.5 0.25 0.2 0.1 0.87 12",
        "1 0.5 0.25 0.2 0.1 12",
        "1 0.4 0.2 0.6 0.22 0.5 0.3\n",
        "1 0.5 0.25 0.2 0.1\n0 0.3 0.3 0 0\n",
    ],
)
def test_equivalent_label_syntaxes_parse_to_the_same_box(label_path, text):
    label_path.write_bytes(text.encode())
    np.testing.assert_allclose(read_labels(label_path, 2), [[1, 0.5, 0.25, 0.2, 0.1]])


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [
        ("2 0.5 0.5 0.1 0.1", "class 2 is not one"),
        ("-1 0.5 0.5 0.1 0.1", "class -1 is not one"),
        ("0.5 0.5 0.5 0.1 0.1", "class 0.5 is not one"),
        ("cone 0.5 0.5 0.1 0.1", "'cone' is not a number"),
        ("0 0,5 0,5 0,1 0,1", "'0,5' is not a number"),
        ("0 320 240 50 50", "not pixels"),
        ("0 nan 0.5 0.1 0.1", "nan is outside the image"),
        ("0 0.5 0.5 0.1", "found 3 numbers"),
        ("0 0.4 0.2 0.6 0.2 0.5 0.3 0.9", "found 7 numbers"),
        ("0 0.5 0.5 -0.1 0.1", "negative"),
    ],
)
def test_invalid_label_reports_file_and_line(label_path, line, expected_message):
    label_path.write_text(f"0 0.5 0.5 0.1 0.1\n\n{line}\n")
    with pytest.raises(WaldoError, match=rf"frame\.txt, line 3: .*{expected_message}"):
        read_labels(label_path, 2)


TOKENS = st.sampled_from(["0", "1", "0.5", "1e999", "nan", "-0.2", "\n", "\r", "#", "١", "\0"])  # noqa: RUF001


@given(
    st.binary(max_size=60)
    | st.lists(TOKENS, max_size=20).map(lambda tokens: " ".join(tokens).encode())
)
def test_arbitrary_bytes_return_valid_boxes_or_raise_waldo_error(label_path, data):
    label_path.write_bytes(data)
    try:
        boxes = read_labels(label_path, 2)
    except WaldoError:
        return
    assert np.isfinite(boxes).all()
    assert np.isin(boxes[:, BoxField.CLASS], (0, 1)).all()
    assert (boxes[:, BOX_SIZE] > 0).all()


@given(st.lists(st.tuples(st.integers(0, 2), *[st.floats(0.001, 1)] * 4), max_size=4))
def test_write_and_read_round_trip(label_path, rows):
    boxes = np.unique(np.reshape(rows, (-1, 5)).round(5), axis=0)
    write_labels(label_path, boxes, 3)
    np.testing.assert_allclose(read_labels(label_path, 3), boxes, atol=1e-6)


@pytest.mark.parametrize("row", [[3, 0.5, 0.5, 0.1, 0.1], [0, np.nan, 0.5, 0.1, 0.1], [0, 0.5]])
def test_invalid_box_leaves_the_file_unchanged(label_path, row):
    label_path.write_text("old")
    with pytest.raises(WaldoError):
        write_labels(label_path, np.array([row]), 3)
    assert label_path.read_text() == "old"


def test_frame_centre_lies_between_the_central_pixels():
    assert convert_to_pixels(np.array([[1, 0.5, 0.5, 1, 0.5]]), 4, 8).tolist() == [
        [1, 1.5, 3.5, 4, 4]
    ]


def test_boxes_are_clipped_to_the_frame():
    boxes = np.array([[0, -0.5, 49.5, 20, 20], [0, 500, 50, 20, 20]])
    np.testing.assert_allclose(normalize_boxes(boxes, 100, 100), [[0, 0.05, 0.5, 0.1, 0.2]])
