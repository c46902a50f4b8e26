from playwright.sync_api import expect

from tests.conftest import CASES_DIRECTORY
from tests.support.browsing import choose_file, click_button
from tests.support.pages import run_coprocessor, write_web_config


def type_in_focused_field(page, key, text):
    expect(page.locator(f'[data-key="{key}"]')).to_be_focused()
    page.keyboard.type(text)
    page.keyboard.press("Enter")


def test_page_leads_to_the_lens_and_then_to_the_height(page, tmp_path, robot):
    camera = {"source": str(CASES_DIRECTORY / "calibration-formats/ball.png"), "fps": 5}
    with run_coprocessor(write_web_config(tmp_path, robot, [camera])) as client:
        page.goto(client.url)
        expect(page.locator("#alerts")).to_contain_text("no fov_deg")
        click_button(page, "Set the field of view")
        type_in_focused_field(page, "fov_deg", "62")
        click_button(page, "Set the lens height")
        type_in_focused_field(page, "mount.z_m", "0.5")
        expect(page.locator("#missing-setting")).to_be_hidden()
        expect(page.locator("#alerts")).not_to_contain_text("no fov_deg")

        choose_file(page, "Upload calibration", CASES_DIRECTORY / "calibration-formats/opencv.yml")
        expect(page.locator('[data-key="calibration"]')).to_have_value("calibrations/opencv.yml")
