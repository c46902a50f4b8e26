import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from pipeline.config.loader import read_config
from pipeline.sources.synthetic import DemoScene
from tests.support.browsing import click_button, fill_field, fits_viewport, get_screen_point
from tests.support.commands import run_waldo
from tests.support.pages import (
    CAMERA,
    PASSWORD,
    make_password_environment,
    run_coprocessor,
    run_web_command,
    write_web_config,
)

MARKUP = "<img src=x onerror=alert(1)>"


def test_demo_prints_the_url_of_a_page_that_shows_its_targets(page, tmp_path):
    with run_web_command("demo", cwd=tmp_path) as client:
        page.goto(client.url)
        expect(page.locator("#picture polygon").first).to_be_visible()
        expect(page.locator("#targets")).to_contain_text("ball")
        expect(page.locator("#pose")).to_contain_text("±")
        expect(page.locator("#map img")).to_be_visible()
        expect(page.locator("#latency-summary")).to_contain_text("median")
        expect(page.locator("#chips")).to_contain_text("Robot connected")
        assert fits_viewport(page)
        click_button(page, "Driver mode")
        expect(page.locator("#target-count")).to_have_text("0 targets")
    expect(page.locator("body")).to_have_class("offline")
    assert client.process.returncode == 0
    assert not list(tmp_path.iterdir())


def test_settings_can_be_edited_saved_and_undone(page, tmp_path, robot):
    cameras = [CAMERA, {"name": MARKUP, "source": "missing.mp4"}]
    with run_coprocessor(write_web_config(tmp_path, robot, cameras)) as client:
        page.goto(client.url)
        threshold = fill_field(page, "Threshold", "7")
        expect(threshold).to_have_accessible_description(
            "should be less than or equal to 1 (got '7')"
        )
        robot.wait_for_result()
        fill_field(page, "Min size (px)", "500")
        robot.wait_for_result(lambda result: not result.targets)
        threshold.press("Escape")
        expect(threshold).to_have_accessible_description("")
        click_button(page, "Undo")
        robot.wait_for_result()

        click_button(page, "Copy")
        expect(page.get_by_label("Name", exact=True)).to_have_value("ball 2")
        fill_field(page, "Name", MARKUP)
        expect(page.locator("#targets")).to_contain_text(MARKUP)
        click_button(page, "Start with this one")
        expect(page.locator("#startup-note")).to_be_hidden()
        expect(page.locator("#save")).to_have_text("Saved")
        assert read_config(client.config).cameras[0].pipeline == MARKUP
        page.get_by_label("Running pipeline", exact=True).select_option("0")
        robot.wait_for_result(lambda result: result.pipeline == 0)
        for _ in range(3):
            click_button(page, "Undo")
        expect(page.locator("#pipelines option")).to_have_count(1)

        page.locator("#sections").get_by_text("Camera").click()
        expect(fill_field(page, "Width", "")).to_have_attribute("aria-invalid", "true")
        fill_field(page, "Height", "")
        expect(page.locator("[aria-invalid=true]")).to_have_count(0)
        expect(page.locator("#mode")).to_contain_text("1280x800")

        page.locator("#cameras").get_by_text(MARKUP).click()
        expect(page.locator("#picture")).to_have_text("No camera")
        expect(page.locator("#alerts")).to_contain_text(MARKUP)
        assert page.locator("img[onerror]").count() == 0


def test_clicking_the_image_picks_a_color(page, tmp_path, robot):
    scene = DemoScene(640, 400)
    (tmp_path / "still.jpg").write_bytes(scene.render_jpeg(0))
    ball = scene.locate_balls(0)[0]
    with run_coprocessor(write_web_config(tmp_path, robot, [{"source": "still.jpg"}])) as client:
        page.goto(client.url)
        expect(page.get_by_label("Name", exact=True)).to_have_value("ball")
        click_button(page, "Add")
        page.locator("dialog select").select_option("color")
        page.locator("dialog input").fill("yellow")
        page.keyboard.press("Enter")
        expect(page.locator("dialog")).to_have_count(0)
        expect(page.get_by_label("Name", exact=True)).to_have_value("yellow")
        page.mouse.click(*get_screen_point(page, "#picture .stage", ball.x / 640, ball.y / 400))
        result = robot.wait_for_result(
            lambda result: result.pipeline == 1 and len(result.targets) == 3
        )
        detected_xs = sorted(target["x"] for target in result.targets)
        assert detected_xs == pytest.approx(
            sorted(scene_ball.x for scene_ball in scene.locate_balls(0)), abs=3
        )


def test_one_login_allows_recording_downloading_keeping_and_deleting(page, tmp_path, robot):
    run_waldo("password", input=PASSWORD, env=make_password_environment(tmp_path))
    with run_coprocessor(write_web_config(tmp_path, robot, host="0.0.0.0")) as client:
        page.goto(client.url)
        expect(page.locator("#picture polygon")).to_have_count(3)
        expect(page.locator("#settings")).to_contain_text("need the password")
        click_button(page, "Record")
        fill_field(page, "Password", "wrong password")
        expect(page.get_by_role("alert")).to_have_text("incorrect password")
        fill_field(page, "Password", PASSWORD)
        expect(page.get_by_label("Threshold")).to_be_visible()
        click_button(page, "Record")
        expect(page.locator("#chips")).to_contain_text("Recording")
        click_button(page, "Stop")
        expect(page.locator("#chips")).not_to_contain_text("Recording")

        page.get_by_role("link", name="Recordings").click()
        with page.expect_download() as download:
            page.get_by_role("link", name="Download").click()
        (recording,) = (tmp_path / "recordings").glob("*.mcap")
        assert download.value.suggested_filename == recording.name
        assert download.value.path().read_bytes() == recording.read_bytes()
        click_button(page, "Keep")
        expect(page.get_by_role("button", name="Delete")).to_be_disabled()
        click_button(page, "Keep")
        click_button(page, "Delete")
        page.keyboard.press("Enter")
        expect(page.locator("#no-recordings")).to_be_visible()
        assert not recording.exists()


def test_cross_site_page_in_the_same_browser_changes_nothing(page, tmp_path, robot):
    cross_site_script = """async (url) => {
        const request = { method: "POST", body: JSON.stringify({ camera: "front", on: true }) };
        for (const options of [{ mode: "no-cors" }, { headers: { "X-Waldo": "1" } }]) {
            await fetch(`${url}/api/driver-mode`, { ...request, ...options }).catch(() => {});
        }
        const socket = new WebSocket(`${url.replace("http", "ws")}/api/live`);
        return new Promise((resolve) => {
            socket.onopen = socket.onerror = ({ type }) => resolve(type);
        });
    }"""
    other_server = ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    )
    with other_server, run_coprocessor(write_web_config(tmp_path, robot)) as client:
        threading.Thread(target=other_server.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other_server.server_port}")
        robot.wait_for_result()
        assert page.evaluate(cross_site_script, client.url) == "error"
        other_server.shutdown()
        assert all(result.targets for result in robot.collect_results(0.3))
