import json
import re

from playwright.sync_api import expect
from robotpy_apriltag import AprilTagField, AprilTagFieldLayout

from tests.support import field_views
from tests.support.browsing import (
    choose_file,
    click_button,
    click_dialog_button,
    fill_field,
    fits_viewport,
)
from tests.support.field_recordings import record_field_scene
from tests.support.pages import run_coprocessor, run_web_command, write_web_config

COUNT_POSE_PIXELS = """(canvas) => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  return data.filter((green, index) => index % 4 === 1 && green > 100 + data[index + 1]).length;
}"""


def test_an_uploaded_layout_gives_a_pose_on_the_live_page(page, tmp_path, robot):
    camera = field_views.write_view(tmp_path, field_views.FACING_BLUE_HUB)
    pipelines = [{"name": "tags", "detector": "apriltag"}]
    layout_path = tmp_path / "upload" / "our field.json"
    layout_path.parent.mkdir()
    AprilTagFieldLayout.loadField(AprilTagField.k2026RebuiltWelded).serialize(str(layout_path))
    with run_coprocessor(write_web_config(tmp_path, robot, [camera], pipelines)) as client:
        page.goto(client.url)
        expect(page.locator("#targets tbody tr")).to_have_count(5)
        expect(page.locator("#field-card")).to_be_hidden()
        assert "not a valid field layout" in client.request_error("layout", b"{}", name="a.json")
        click_button(page, "Field")
        choose_file(page, "Upload layout", layout_path)
        expect(page.locator("#pose")).to_contain_text("x 7.60, y 5.90 m")
        assert page.locator("#field").evaluate(COUNT_POSE_PIXELS) > 50
        assert fits_viewport(page)
        assert 'layout = "layouts/our field.json"' in client.config.read_text()
        fill_field(page, "Layout", "2025-reefscape-welded")
        expect(page.locator("#pose")).to_contain_text("No pose: the tags contradict the layout")
        click_button(page, "Undo")
        expect(page.locator("#pose")).to_contain_text("x 7.60")
    expect(page.locator("#pose")).to_have_text("No pose: Waldo is offline")
    assert page.locator("#field").evaluate(COUNT_POSE_PIXELS) == 0


def test_review_shows_what_another_mount_layout_or_calibration_changes(page, tmp_path):
    record_field_scene(tmp_path / "match.mcap")
    lens = {"camera_matrix": [[930, 0, 639.5], [0, 930, 399.5], [0, 0, 1]], "distortion": [0] * 5}
    (tmp_path / "lens.json").write_text(json.dumps(lens | {"width": 1280, "height": 800}))
    shifted = re.compile(r"cm from the recorded pose")
    with run_web_command("review", tmp_path, cwd=tmp_path) as client:
        page.goto(client.url)
        expect(page.locator("#totals")).to_have_text("All 12 frames: same as recorded")
        expect(page.locator("#pose")).to_contain_text("x 8.82, y 5.42 m")
        assert fits_viewport(page)
        fill_field(page, "X (m)", "0.5")
        expect(page.locator("#pose")).to_contain_text("30.0 cm from the recorded pose")
        expect(page.locator("#totals")).to_contain_text("12 poses changed")
        click_button(page, "Reset")
        expect(page.locator("#pose")).not_to_contain_text(shifted)
        click_button(page, "Try a layout")
        page.get_by_role("dialog").get_by_label("Layout").select_option("2026-rebuilt-andymark")
        click_dialog_button(page, "Try")
        expect(page.locator("#layout-name")).to_have_text("2026-rebuilt-andymark")
        expect(page.locator("#pose")).to_contain_text(shifted)
        click_button(page, "Reset")
        expect(page.locator("#pose")).not_to_contain_text(shifted)
        choose_file(page, "Try a calibration", tmp_path / "lens.json")
        expect(page.locator("#pose")).to_contain_text(shifted)
