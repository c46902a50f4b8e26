import shutil

import numpy as np
from playwright.sync_api import expect

from tests.support.browsing import click_button
from tests.support.pages import run_web_command
from tests.support.scenes import MODEL_V1
from tests.training.network.test_uncertainty import make_store_with_one_uncertain_frame


def test_proposing_opens_the_least_certain_frame_and_training_uses_pending_frames(page, tmp_path):
    store = make_store_with_one_uncertain_frame(tmp_path)
    store.save_boxes("a.jpg", np.array([[0, x / 320, 0.29, 0.11, 0.15] for x in (40, 100)]))
    store.accept_frame("a.jpg")
    (tmp_path / "models").mkdir()
    shutil.copy(MODEL_V1, tmp_path / "models/ball-1.onnx")
    with run_web_command("label", "--out", tmp_path, "--page") as client:
        page.goto(f"{client.url}/label")
        current_frame = page.locator("#frames [aria-pressed=true]")
        expect(current_frame).to_have_text("b.jpg")
        click_button(page, "Propose labels for the rest")
        expect(current_frame).to_have_text("c.jpg", timeout=60_000)
        page.locator("#minutes").fill("0.02")
        click_button(page, "Train")
        expect(page.locator("#report")).to_contain_text("2 unlabelled frames", timeout=200_000)
