import json
from itertools import pairwise

import numpy as np
import pytest
from playwright.sync_api import expect

from pipeline.imaging.frame import Frame
from pipeline.training.data.annotation_store import AnnotationState, AnnotationStore
from tests.support.browsing import click_button, drag_pointer
from tests.support.pages import run_web_command
from tests.support.recordings import record_scene, render_scene_jpegs
from tests.support.scenes import write_dataset

STAGE = "#viewer .stage"
POLYGON_TEXT = "0 0.1 0.1 0.3 0.1 0.2 0.3\n1 0.5 0.5 0.7 0.5 0.6 0.9\n"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return AnnotationStore(write_dataset(tmp_path_factory.mktemp("set"), 8, 1))


@pytest.fixture(scope="module")
def url(store):
    with run_web_command("label", "--out", store.root, "--page") as client:
        yield f"{client.url}/label"


@pytest.fixture
def name(store):
    """A new proposed frame with no boxes."""
    return store.add_frame(Frame.from_jpeg(render_scene_jpegs(1)[0]), "new", np.empty((0, 5)))


def open_frame(page, url, name):
    page.goto(url)
    expect(page.locator("#viewer")).to_have_attribute("aria-busy", "false")
    page.get_by_title(name, exact=True).click()
    wait_until_saved(page)


def wait_until_saved(page):
    expect(page.locator("#save-status")).to_have_text("Saved")
    expect(page.locator("#viewer")).to_have_attribute("aria-busy", "false")


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        wait_until_saved(page)


def test_polygons_of_a_validation_frame_survive_edits_undo_and_redo(page, store, url):
    label_path = store.root / "val/labels/frame10000.txt"
    label_path.write_text(POLYGON_TEXT)
    open_frame(page, url, "val/frame10000.jpg")
    for key in "xe":
        press_keys(page, key, "z")
        assert label_path.read_text() == POLYGON_TEXT
    drag_pointer(page, STAGE, (0.6, 0.7), (0.7, 0.7))
    wait_until_saved(page)
    moved_text = label_path.read_text()
    unchanged_line, moved_line = moved_text.splitlines()
    assert unchanged_line == POLYGON_TEXT.splitlines()[0]
    expected_values = [1, 0.6, 0.5, 0.8, 0.5, 0.7, 0.9]
    assert [*map(float, moved_line.split())] == pytest.approx(expected_values, abs=0.004)
    press_keys(page, "z")
    assert label_path.read_text() == POLYGON_TEXT
    press_keys(page, "Shift+Z")
    assert label_path.read_text() == moved_text


def test_stale_tab_cannot_overwrite_another_tabs_edit(page, store, url, name):
    stale_page = page.context.new_page()
    for tab in (page, stale_page):
        open_frame(tab, url, name)
    drag_pointer(page, STAGE, (0.1, 0.1), (0.3, 0.3))
    wait_until_saved(page)
    drag_pointer(stale_page, STAGE, (0.5, 0.5), (0.9, 0.9))
    expect(stale_page.locator("#toast")).to_contain_text("changed in another tab")
    expect(stale_page.locator("#save-status")).to_have_text("Not saved")
    np.testing.assert_allclose(store.read_boxes(name), [[0, 0.2, 0.2, 0.2, 0.2]], atol=0.004)
    expect(stale_page.locator("#viewer")).to_have_attribute("aria-busy", "false")
    drag_pointer(stale_page, STAGE, (0.5, 0.5), (0.9, 0.9))
    wait_until_saved(stale_page)
    assert len(store.read_boxes(name)) == 2


def test_frame_accepted_without_a_connection_is_not_shown_as_confirmed(page, store, url, name):
    open_frame(page, url, name)
    confirmed_count = page.locator("#confirmed-count").text_content()
    page.context.set_offline(True)
    expect(page.locator("#save-status")).to_have_text("Offline")
    page.keyboard.press("Enter")
    expect(page.locator("#save-status")).to_have_text("Not saved")
    expect(page.locator("#state")).to_have_text("Proposed")
    expect(page.locator("#confirmed-count")).to_have_text(confirmed_count)
    page.context.set_offline(False)
    expect(page.locator("#viewer")).to_have_attribute("aria-busy", "false")
    press_keys(page, "Enter")
    assert store.get_state(name) is AnnotationState.CONFIRMED


def test_class_key_after_drawing_applies_to_the_next_box_and_classes_can_be_added(
    page, store, url, name
):
    open_frame(page, url, name)
    drag_pointer(page, STAGE, (0.1, 0.1), (0.3, 0.3))
    press_keys(page, "2")
    drag_pointer(page, STAGE, (0.09, 0.1), (0.02, 0.3))
    wait_until_saved(page)
    assert page.locator("#viewer .box").count() == 2
    click_button(page, "Add")
    page.get_by_label("Name").fill("robot")
    page.keyboard.press("Enter")
    expect(page.locator("#classes [aria-pressed=true]")).to_contain_text("robot")
    drag_pointer(page, STAGE, (0.6, 0.6), (0.8, 0.8))
    wait_until_saved(page)
    store.reload_layout()
    assert store.read_boxes(name)[:, 0].tolist() == [0, 1, 2]


def test_crowded_frame_has_no_overlapping_labels(page, store, url, name):
    store.propose_boxes(
        name, np.array([[0, 0.4 + 0.01 * index, 0.5, 0.1, 0.1] for index in range(20)])
    )
    open_frame(page, url, name)
    labels = [label.bounding_box() for label in page.locator("#viewer text").all()]
    spans = sorted((label["x"], label["x"] + label["width"]) for label in labels)
    assert len(spans) > 1
    assert all(left[1] <= right[0] + 3 for left, right in pairwise(spans))


def test_enter_does_not_stop_training_and_a_stopped_model_is_not_the_default(
    page, store, url, name
):
    (store.root / "models").mkdir()
    for number, summary in enumerate(
        [{"held_out_f1": 0.9}, {"stopped_early": True, "held_out_f1": 0.1}], 1
    ):
        (store.root / f"models/ball-{number}.onnx").write_text(f"model {number}")
        (store.root / f"models/.ball-{number}.onnx.summary").write_text(json.dumps(summary))
    open_frame(page, url, name)
    expect(page.locator("#download")).to_have_text("Download ball-1.onnx")
    page.get_by_label("Model", exact=True).select_option(label="ball-2.onnx, F1 0.10, stopped")
    with page.expect_download() as download:
        page.locator("#download").click()
    assert download.value.path().read_text() == "model 2"
    page.locator("#train").dblclick()
    expect(page.locator("#train")).to_contain_text("Stop")
    press_keys(page, "Enter")
    assert store.get_state(name) is AnnotationState.CONFIRMED
    expect(page.locator("#train")).to_contain_text("Stop")


def test_review_adds_missing_classes_and_no_duplicate_frame(tmp_path):
    record_scene(tmp_path / "q1.mcap", 2)
    store = AnnotationStore.open_or_create(tmp_path / "dataset", ["cone"])
    position = {"name": "q1.mcap", "time_s": 0}
    for expected_message in ("with the new class ball", "is already in"):
        with run_web_command("review", tmp_path) as client:
            candidate = client.request_json("review/start", position)["trial"]
            response = client.request_json("review/label", position | {"trial": candidate})
            assert expected_message in response["message"]
    store.reload_layout()
    (name,) = store.get_states()
    assert (store.classes, store.read_boxes(name)[:, 0].tolist()) == (("cone", "ball"), [1, 1, 1])
