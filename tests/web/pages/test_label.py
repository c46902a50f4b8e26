import numpy as np
from playwright.sync_api import expect

from pipeline.imaging.frame import Frame
from pipeline.training.data.annotation_store import AnnotationState, AnnotationStore
from tests.support.browsing import click_button, drag_pointer, fits_viewport, get_screen_point
from tests.support.pages import run_web_command
from tests.support.recordings import render_scene_jpegs

STAGE = "#viewer .stage"
PROPOSED_BOX = [0, 0.2, 0.2, 0.1, 0.1]


def test_pointer_and_keyboard_edits_are_saved_immediately(page, tmp_path):
    store = AnnotationStore.open_or_create(tmp_path, ["ball", "<b>robot</b>"])
    first, second, third = (
        store.add_frame(Frame.from_jpeg(jpeg), "frame", np.array([PROPOSED_BOX]))
        for jpeg in render_scene_jpegs(3)
    )

    def assert_saved(name, state, *boxes):
        expect(page.locator("#save-status")).to_have_text("Saved")
        assert store.get_state(name) is state
        np.testing.assert_allclose(store.read_boxes(name), np.reshape(boxes, (-1, 5)), atol=0.004)

    def assert_frame_shown(name):
        expect(page.locator("#frames [aria-pressed=true]")).to_have_text(name)
        expect(page.locator("#viewer")).to_have_attribute("aria-busy", "false")

    def press_keys(*names):
        for name in names:
            page.keyboard.press(name)

    with run_web_command("label", "--out", tmp_path, "--page") as client:
        page.goto(f"{client.url}/label")
        assert_frame_shown(first)
        assert fits_viewport(page)
        click_button(page, "Train")
        expect(page.locator("#report.error")).not_to_be_empty()
        drag_pointer(page, STAGE, (0.7, 0.8), (0.5, 0.4))
        assert_saved(first, AnnotationState.EDITED, PROPOSED_BOX, [0, 0.6, 0.6, 0.2, 0.4])
        drag_pointer(page, STAGE, (0.6, 0.6), (0.5, 0.5))
        drag_pointer(page, STAGE, (0.6, 0.7), (0.8, 0.5))
        press_keys("2")
        resized = [1, 0.6, 0.4, 0.4, 0.2]
        assert_saved(first, AnnotationState.EDITED, PROPOSED_BOX, resized)
        expect(page.locator("#viewer text").first).to_be_visible()
        page.mouse.click(*get_screen_point(page, STAGE, 0.2, 0.2))
        press_keys("Delete")
        assert_saved(first, AnnotationState.EDITED, resized)
        press_keys("Control+z")
        assert_saved(first, AnnotationState.EDITED, PROPOSED_BOX, resized)
        assert_frame_shown(first)

        press_keys("Enter")
        assert_frame_shown(second)
        assert_saved(first, AnnotationState.CONFIRMED, PROPOSED_BOX, resized)
        press_keys("e")
        assert_frame_shown(third)
        assert_saved(second, AnnotationState.CONFIRMED)
        press_keys("z")
        assert_frame_shown(second)
        assert_saved(second, AnnotationState.PROPOSED, PROPOSED_BOX)
        expect(page.locator("#state")).to_have_text("Proposed")
        press_keys("x")
        assert_frame_shown(third)
        assert_saved(second, AnnotationState.DISCARDED, PROPOSED_BOX)
        press_keys("b", "Delete", "n", *["ArrowRight"] * 8, *["Shift+ArrowDown"] * 4, "Enter")
        assert_saved(third, AnnotationState.CONFIRMED, [1, 0.525, 0.51, 0.08, 0.148])
        assert page.locator("main b").count() == 0
