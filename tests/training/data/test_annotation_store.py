import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.errors import WaldoError
from pipeline.imaging.frame import Frame
from pipeline.sources.images import read_image
from pipeline.training.data.annotation_store import AnnotationState, AnnotationStore
from pipeline.training.data.dataset import read_dataset
from tests.support.scenes import CLASSES, render_labelled_scene, write_dataset

FRAME = render_labelled_scene(0)[0]
PROPOSED_BOXES = np.array([[0, 0.5, 0.5, 0.25, 0.25]])
USER_BOXES = np.array([[1, 0.25, 0.25, 0.125, 0.125]])


@pytest.fixture
def store(tmp_path):
    return AnnotationStore.open_or_create(tmp_path / "set", CLASSES)


def test_training_reads_a_frame_only_after_it_is_accepted(store):
    name = store.add_frame(FRAME, "q1_000007", PROPOSED_BOXES)
    store.save_boxes(name, USER_BOXES)
    with pytest.raises(WaldoError, match="accept some of its proposals"):
        read_dataset(store.root)
    store.accept_frame(name)
    (example,) = read_dataset(store.root).train
    assert (example.image_path.read_bytes(), example.boxes.tolist()) == (
        FRAME.data,
        USER_BOXES.tolist(),
    )


@settings(max_examples=40)
@given(st.lists(st.sampled_from(["save", "empty", "propose", "accept", "reopen", "discard"])))
def test_user_boxes_survive_any_sequence_of_actions(tmp_path_factory, actions):
    store = AnnotationStore.open_or_create(tmp_path_factory.mktemp("set"), CLASSES)
    name = store.add_frame(FRAME, "a", PROPOSED_BOXES)
    expected, is_user_labelled, confirmed = PROPOSED_BOXES, False, False
    for action in actions:
        if action in ("save", "empty"):
            expected, is_user_labelled = USER_BOXES[: action == "save"], True
            store.save_boxes(name, expected)
        elif action == "propose":
            if store.propose_boxes(name, PROPOSED_BOXES / 2):
                assert not is_user_labelled
                expected = PROPOSED_BOXES / 2
        else:
            getattr(store, f"{action}_frame")(name)
            confirmed = action == "accept"
            is_user_labelled |= confirmed
        reopened = AnnotationStore(store.root)
        assert reopened.read_boxes(name).tolist() == expected.tolist()
        assert (reopened.get_states()[name] is AnnotationState.CONFIRMED) == confirmed
        assert len(list(store.root.glob("train/*/a.*"))) == 2 * confirmed


def test_accept_pending_frames_skips_discarded_frames(store):
    names = [store.add_frame(FRAME, "same", PROPOSED_BOXES) for _ in range(3)]
    store.discard_frame(names[1])
    assert store.accept_pending_frames() == 2
    assert [store.get_state(name) for name in names] == ["confirmed", "discarded", "confirmed"]


def test_adding_to_an_exported_dataset_overwrites_no_file(tmp_path):
    root = write_dataset(tmp_path, 2, 1)
    (root / "train/images/frame1.jpg").rename(root / "train/images/frame1.jpeg")
    original_files = {path: path.read_bytes() for path in root.rglob("*.*")}
    store = AnnotationStore.open_or_create(root, ["other"])
    name = store.add_frame(FRAME, "Frame1", PROPOSED_BOXES)
    store.accept_frame(name)
    assert name == "Frame1-2.jpg"
    assert all(path.read_bytes() == data for path, data in original_files.items())
    assert len(read_dataset(root).train) == 3


POLYGON_TEXT = "# checked\r\n0 0.1 0.1 0.3 0.1 0.2 0.30\r\n1 0.5 0.5 0.7 0.5 0.6 0.9 # crate\r\n"


@pytest.fixture
def polygon_path(tmp_path):
    path = write_dataset(tmp_path, 1, 1) / "val/labels/frame10000.txt"
    path.write_bytes(POLYGON_TEXT.encode())
    return path


@pytest.mark.parametrize(
    ("edit_boxes", "expected_line"),
    [
        (
            lambda boxes: boxes + np.array([[0] * 5, [0, 0.1, 0, 0, 0]]),
            "1 0.600000 0.500000 0.800000 0.500000 0.700000 0.900000 # crate",
        ),
        (lambda boxes: boxes * [0, 1, 1, 1, 1], "0 0.5 0.5 0.7 0.5 0.6 0.9 # crate"),
        (lambda boxes: boxes[:1], ""),
    ],
)
def test_editing_one_box_preserves_polygons_and_comments(
    tmp_path, polygon_path, edit_boxes, expected_line
):
    store = AnnotationStore(tmp_path)
    store.save_boxes("val/frame10000.jpg", edit_boxes(store.read_boxes("val/frame10000.jpg")))
    assert polygon_path.read_bytes().decode().split("\r\n")[:3] == [
        *POLYGON_TEXT.splitlines()[:2],
        expected_line,
    ]


@pytest.mark.parametrize("state", list(AnnotationState))
def test_restoring_an_annotation_returns_the_exact_file_to_its_split(tmp_path, polygon_path, state):
    store, name = AnnotationStore(tmp_path), "val/frame10000.jpg"
    annotation = store.read_annotation(name)
    store.save_boxes(name, USER_BOXES[:0])
    store.set_state(name, state)
    store.restore_annotation(name, annotation)
    assert polygon_path.read_bytes().decode() == POLYGON_TEXT
    assert len(read_dataset(tmp_path).val) == 1


def test_image_list_follows_accepted_and_discarded_frames(tmp_path):
    write_dataset(tmp_path, 2, 0)
    (tmp_path / "data.yaml").write_text("train: train.txt\nnames: [ball, crate]")
    (tmp_path / "train.txt").write_text("data/train/images/frame0.jpg\ntrain/images/frame1.jpg")
    store = AnnotationStore(tmp_path)
    store.discard_frame("frame0.jpg")
    store.accept_frame(store.add_frame(FRAME, "new", USER_BOXES))
    assert {example.image_path.stem for example in read_dataset(tmp_path).train} == {
        "frame1",
        "new",
    }


@pytest.mark.parametrize(
    ("file_name", "text", "expected_text"),
    [
        (
            "data.yaml",
            "nc: 1 # count\nnames: ['a'] # end",
            "nc: 2 # count\nnames: ['a', \"b: #\"] # end",
        ),
        ("data.yaml", "names:\r\n  - a # x\r\nnc: 1", 'names:\r\n  - a # x\r\n  - "b: #"\r\nnc: 2'),
        ("data.yaml", "names:\n  0: a", 'names:\n  0: a\n  1: "b: #"'),
        ("data.yaml", '{"names": {"0": "a"}}', '{"names": {"0": "a", 1: "b: #"}}'),
        ("classes.txt", "a", "a\nb: #\n"),
    ],
)
def test_adding_a_class_preserves_the_rest_of_the_file(tmp_path, file_name, text, expected_text):
    (tmp_path / file_name).write_bytes(text.encode())
    assert AnnotationStore(tmp_path).add_classes(["A", " b: #"]) == ["b: #"]
    assert (tmp_path / file_name).read_bytes().decode() == expected_text


def test_stored_frame_is_found_after_reopening_the_store(store):
    name = store.add_frame(FRAME, "q1 000007", PROPOSED_BOXES)
    store.accept_frame(name)
    reopened = AnnotationStore(store.root)
    assert reopened.find_frame(FRAME, "q1 000007") == name
    assert reopened.find_frame(render_labelled_scene(1)[0], "q1 000007") is None


def test_non_empty_directory_is_not_initialized_as_a_dataset(tmp_path):
    (tmp_path / "thesis.doc").touch()
    with pytest.raises(WaldoError, match="not a YOLO data set"):
        AnnotationStore.open_or_create(tmp_path, CLASSES)


def test_frames_are_stored_upright(store):
    pixels = np.zeros((40, 80), np.uint8)
    pixels[:, :40] = 200
    name = store.add_frame(Frame.from_pixels(pixels).with_rotation(1), "a", PROPOSED_BOXES)
    stored = read_image(store.get_image_path(name)).decode(color=False).pixels
    assert stored.shape == (80, 40)
    assert stored[:35].min() > 190


@pytest.mark.parametrize(
    "name", ["../images/a.jpg", "..\\images\\a.jpg", "", "a.txt", "é" * 150 + ".jpg"]
)
def test_frame_name_cannot_escape_the_image_directory(store, name):
    store.add_frame(FRAME, "a", PROPOSED_BOXES)
    with pytest.raises(WaldoError, match="no frame named"):
        store.save_boxes(name, USER_BOXES)
    assert (
        store.get_image_path(store.add_frame(FRAME, name, PROPOSED_BOXES)).parent.name == "images"
    )
