from playwright.sync_api import expect

from tests.support.commands import wait_until
from tests.support.map_scene import open_map_cameras
from tests.support.pages import run_coprocessor, run_web_command, write_web_config

COUNT_PIECE_PIXELS = """(canvas) => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  return data.filter((r, i) => i % 4 === 0 && data[i + 1] > 205 && r > 150 + data[i + 2]).length;
}"""


def test_the_map_is_drawn_live_and_in_review_without_a_layout(page, tmp_path, robot):
    def count_piece_pixels():
        return page.locator("#field").evaluate(COUNT_PIECE_PIXELS)

    recording = {"when": "always", "min_free_gb": 0}
    with open_map_cameras(robot) as (cameras, pipelines, _):
        config = write_web_config(tmp_path, robot, cameras, pipelines, recording=recording)
        with run_coprocessor(config) as client:
            page.goto(client.url)
            expect(page.locator("#field-card")).to_be_visible()
            wait_until(count_piece_pixels)
    wait_until(lambda: count_piece_pixels() == 0)
    with run_web_command("review", tmp_path / "recordings", cwd=tmp_path) as client:
        page.goto(client.url)
        expect(page.locator("#totals")).to_contain_text("same as recorded")
        wait_until(lambda: page.keyboard.press("ArrowRight") or count_piece_pixels())
