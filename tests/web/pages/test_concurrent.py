"""The live and review pages on a camera with a concurrent pipeline."""

from playwright.sync_api import expect

from pipeline.config.loader import read_config
from tests.support.browsing import fill_field, fits_viewport
from tests.support.camera import MjpegCamera
from tests.support.commands import wait_until
from tests.support.concurrent import PIPELINES, TAG_ID, render_ball_and_tag_jpeg
from tests.support.pages import run_coprocessor, run_web_command, write_web_config


def test_a_concurrent_pipeline_is_tuned_live_and_then_reviewed(page, tmp_path, robot):
    with MjpegCamera(map(render_ball_and_tag_jpeg, range(30)), fps=10) as camera:
        cameras = [{"source": camera.url, "fov_deg": 70, "concurrent_pipelines": ["tags"]}]
        recording = {"when": "always", "min_free_gb": 0}
        path = write_web_config(tmp_path, robot, cameras, PIPELINES[:2], recording=recording)
        with run_coprocessor(path) as client:
            page.goto(client.url)
            expect(page.locator("#picture .concurrent")).to_have_text(f"tag {TAG_ID}")
            expect(page.locator("#mode")).to_contain_text("fps · tags")
            page.locator("#running-pipelines").get_by_text("tags").click()
            expect(page.locator("#targets")).to_contain_text(f"tag {TAG_ID}")
            expect(page.get_by_label("Name", exact=True)).to_have_value("tags")
            expect(page.locator("#startup-note")).to_be_hidden()
            assert fits_viewport(page)
            fill_field(page, "Min size (px)", "20")
            wait_until(lambda: read_config(path).pipelines[1].filter.min_size_px == 20)
            assert robot.wait_for_result().pipeline == 0

    with run_web_command("review", tmp_path / "recordings", cwd=tmp_path) as client:
        page.goto(client.url)
        expect(page.locator("#totals")).to_contain_text("same as recorded")
        expect(page.locator("#viewer .concurrent")).to_have_text(f"tag {TAG_ID}")
        page.locator("#pipelines").select_option("tags")
        expect(page.locator("#viewer .best")).to_have_text(f"tag {TAG_ID}")
        fill_field(page, "Min size (px)", "500")
        expect(page.locator("#totals")).to_contain_text("lost")
        expect(page.locator("#candidate-count")).to_have_text("New: 0")
