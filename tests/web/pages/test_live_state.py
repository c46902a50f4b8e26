"""The live and recordings pages lose no edit, and show only what is true."""

import itertools
import re
import signal

import pytest
from PIL import Image, ImageDraw
from playwright.sync_api import expect

from pipeline.config.backup import make_backup
from pipeline.config.loader import read_config
from pipeline.sources.video import open_video
from tests.support.browsing import (
    choose_file,
    click_button,
    click_dialog_button,
    fill_field,
    get_screen_point,
)
from tests.support.commands import wait_until
from tests.support.pages import CAMERA, run_coprocessor, write_web_config
from tests.support.recordings import START_US, record_scene
from tests.support.robot import RobotServer
from tests.support.scenes import MODEL_V1

SLOW_CAMERA = CAMERA | {"fps": 10}


@pytest.fixture(scope="module")
def shared_client(tmp_path_factory):
    directory = tmp_path_factory.mktemp("live")
    with RobotServer() as robot:
        config_path = write_web_config(directory, robot, [SLOW_CAMERA])
        with run_coprocessor(config_path) as client:
            yield client, make_backup(config_path)


@pytest.fixture
def client(shared_client, page):
    """The shared coprocessor with its initial config, and its live page open."""
    client, backup = shared_client
    client.request_json("backup", backup)
    page.goto(client.url)
    expect(page.get_by_label("Detector")).to_have_value("blob")
    return client


def apply_field(page, label, text):
    fill_field(page, label, text)
    expect(page.locator("#save")).to_have_text("Saved")


def select_detector(page, detector):
    page.get_by_label("Detector").select_option(detector)
    expect(page.locator("#active-pipeline")).to_contain_text(detector)
    expect(page.locator("#save")).to_have_text("Saved")


def read_pipeline(client):
    return read_config(client.config).pipelines[0]


def test_tuning_survives_a_power_cut_and_can_still_be_undone(page, tmp_path, robot):
    config_path = write_web_config(tmp_path, robot, [SLOW_CAMERA])
    original_text = config_path.read_text()
    with run_coprocessor(config_path) as client:
        page.goto(client.url)
        apply_field(page, "Min size (px)", "500")
        click_button(page, "Record")
        expect(page.locator("#chips")).to_contain_text("Recording")
        client.process.kill()
        expect(page.locator("#chips")).to_have_text("Waldo is offline")
    with run_coprocessor(config_path):
        expect(page.locator("#target-count")).to_have_text("0 targets")
        click_button(page, "Undo")
        expect(page.locator("#target-count")).to_have_text("3 targets")
    assert config_path.read_text() == original_text


def test_one_click_saves_a_typed_value_and_a_double_click_undoes_once(page, client):
    apply_field(page, "Min contrast", "20")
    page.get_by_label("Threshold").fill("0.6")
    page.locator("#save").click()
    expect(page.locator("#toast")).to_have_text("Saved in waldo.toml")
    assert read_pipeline(client).threshold == 0.6
    page.locator("#undo").dblclick(delay=150)
    expect(page.locator("#toast")).to_contain_text("threshold from 0.6 to not set")
    click_button(page, "Redo")
    expect(page.get_by_label("Threshold")).to_have_value("0.6")
    expect(page.locator("#redo")).to_be_disabled()
    assert (read_pipeline(client).min_contrast, read_pipeline(client).threshold) == (20, 0.6)

    fill_field(page, "Threshold", "7")
    page.locator("#save").click()
    expect(page.locator("#toast")).to_contain_text("invalid, and not saved")
    expect(page.locator("#save")).to_have_text("Save")


def test_manual_edit_is_announced_and_undo_asks_before_replacing_it(page, client):
    apply_field(page, "Threshold", "0.6")
    edited_text = client.config.read_text().replace("0.6", "0.7  # by hand")
    client.config.write_text(edited_text)
    expect(page.locator("#restart")).to_contain_text("threshold from 0.6 to 0.7")
    click_button(page, "Undo")
    expect(page.get_by_role("dialog")).to_contain_text("threshold from 0.7 to not set")
    assert client.config.read_text() == edited_text
    click_dialog_button(page, "Undo")
    click_button(page, "Redo")
    expect(page.get_by_label("Threshold")).to_have_value("0.7")
    assert client.config.read_text() == edited_text


def test_tuning_survives_changing_the_detector_and_adding_classes(page, client):
    apply_field(page, "Threshold", "0.6")
    select_detector(page, "color")
    apply_field(page, "Hue", "20, 40")
    apply_field(page, "Classes", "ball, cube")
    assert read_pipeline(client).classes[0].hue == (20, 40)
    select_detector(page, "blob")
    expect(page.get_by_label("Threshold")).to_have_value("0.6")
    select_detector(page, "color")
    expect(page.get_by_label("Classes")).to_have_value("ball, cube")


def test_network_detector_prompts_for_its_model(page, client):
    page.get_by_label("Detector").select_option("network")
    click_dialog_button(page, "Cancel")
    expect(page.get_by_label("Detector")).to_have_value("blob")
    page.get_by_label("Detector").select_option("network")
    page.get_by_label("Model file").set_input_files(MODEL_V1)
    click_dialog_button(page, "Use")
    expect(page.locator("#active-pipeline")).to_have_text("ball · network")
    model_path = client.config.parent / read_pipeline(client).model
    assert model_path.read_bytes() == MODEL_V1.read_bytes()


def test_backup_of_another_camera_locks_the_running_settings_until_undone(page, client, tmp_path):
    text = client.config.read_text().replace('"front"', '"left"').replace('"blob"', '"edge"')
    (tmp_path / "left.zip").write_bytes(make_backup(tmp_path / "waldo.toml", text))
    click_button(page, "System")
    choose_file(page, "Restore", tmp_path / "left.zip")
    click_dialog_button(page, "Restore")
    expect(page.locator("#restart")).to_contain_text("no camera named front")
    click_button(page, "Pipeline")
    expect(page.get_by_label("Detector")).to_have_value("blob")
    expect(page.get_by_label("Threshold")).to_be_disabled()
    edit = {"table": "pipeline", "name": "ball", "texts": {"threshold": "0.9"}}
    assert "Restart Waldo" in client.request_error("settings", edit)
    assert client.config.read_text() == text
    click_button(page, "Undo")
    apply_field(page, "Threshold", "0.6")
    assert read_config(client.config).cameras[0].name == "front"


@pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="Windows cannot suspend a process")
def test_frozen_coprocessor_is_not_shown_as_recording_or_connected(page, client):
    (directory := client.config.parent / "recordings").mkdir(exist_ok=True)
    record_scene(directory / "00001_practice_front_aaaa.mcap", 14, fps=0.2)
    recordings_page = page.context.new_page()
    recordings_page.goto(f"{client.url}/recordings")
    click_button(page, "Record")
    expect(recordings_page.locator("#rows .chip")).to_have_text("Recording")
    oldest_cells = recordings_page.locator("#rows tr").last.locator("td")
    expect(oldest_cells.nth(0)).to_have_text("practice #1")
    expect(oldest_cells.nth(3)).to_have_text(format_local_time(page, START_US / 1000))
    expect(oldest_cells.nth(4)).to_have_text("1:05")
    expect(page.locator("#chips")).to_contain_text("Robot connected")
    client.process.send_signal(signal.SIGSTOP)
    try:
        expect(page.locator("#chips")).to_have_text("Waldo is offline")
        expect(page.locator("#record")).to_have_text("Record")
        expect(page.locator("#targets tbody tr, #picture polygon")).to_have_count(0)
        expect(recordings_page.locator("#offline-banner")).to_be_visible()
        expect(recordings_page.locator("#rows .chip")).to_have_count(0)
    finally:
        client.process.send_signal(signal.SIGCONT)
    click_button(page, "Stop")
    expect(page.locator("#offline-banner")).to_be_hidden()


def format_local_time(page, unix_time_ms):
    options = {"month": "short", "day": "numeric", "hour": "2-digit", "minute": "2-digit"}
    script = "([ms, options]) => new Date(ms).toLocaleString([], options)"
    return page.evaluate(script, [unix_time_ms, options])


def test_stray_click_on_the_image_changes_nothing(page, client):
    apply_field(page, "Channel", "yellow")
    expect(page.locator("#picture polygon")).to_have_count(3)
    page.mouse.click(*get_screen_point(page, "#picture .stage", 0.05, 0.95))
    click_dialog_button(page, "Cancel")
    assert read_pipeline(client).input.channel == "yellow"


def test_labels_of_a_crowded_frame_do_not_overlap(page, client):
    image = Image.new("L", (640, 400), 40)
    for x, y in itertools.product(range(200, 400, 34), range(100, 230, 34)):
        ImageDraw.Draw(image).ellipse((x, y, x + 26, y + 26), 220)
    image.save(client.config.parent / "crowd.png")
    client.edit_settings("camera", "front", source="crowd.png")
    expect(page.locator("#target-count")).to_have_text("24 targets")
    script = "labels => labels.map((label) => label.getBoundingClientRect().toJSON())"
    boxes = page.locator("#picture text").evaluate_all(script)
    assert len(boxes) >= 6
    for a, b in itertools.combinations(boxes, 2):
        overlap_x = min(a["right"], b["right"]) - max(a["left"], b["left"])
        overlap_y = min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])
        assert min(overlap_x, overlap_y) <= 1


@pytest.mark.parametrize("detector", ["blob", "color"])
def test_clicking_a_real_red_ball_makes_it_the_best_target(page, client, data_directory, detector):
    ball_x, ball_y = 868, 187  # A red pillar, which is larger, is at (1125, 125).
    _, frame = next(open_video(data_directory / "cargo-2022" / "cargo.mp4").read_frames())
    Image.fromarray(frame.decode(color=True).pixels).save(client.config.parent / "cargo.jpg")
    client.edit_settings("camera", "front", source="cargo.jpg", width="", height="", fps="2")
    client.edit_settings("pipeline", "ball", detector=detector)
    if detector == "color":  # It remembers the classes that another test gave it.
        client.edit_settings("pipeline", "ball", classes="")
    expect(page.locator("#picture svg")).to_have_attribute("viewBox", "0 0 1920 1080")
    expect(page.get_by_label("Detector")).to_have_value(detector)
    expect(page.locator("#active-pipeline")).to_contain_text(detector)
    expect(page.locator("#map img")).to_have_attribute("src", re.compile("^data:"))
    page.mouse.click(*get_screen_point(page, "#picture .stage", ball_x / 1920, ball_y / 1080))
    if detector == "color":
        click_dialog_button(page, "Use blob")
    expect(page.get_by_label("Channel")).not_to_have_value("")
    best_cells = page.locator("#targets tbody tr:first-child td")

    def is_best_target_at_ball():
        position = best_cells.all_text_contents()[2:4]
        return [*map(float, position)] == pytest.approx([ball_x, ball_y], abs=10)

    wait_until(is_best_target_at_ball)


def test_playground_buttons_act_once_and_leave_the_shortcuts_working(page, client):
    page.goto(f"{client.url}/playground")
    page.locator("#presets button").nth(1).click()
    page.keyboard.press(" ")
    expect(page.locator("#pause")).to_have_attribute("aria-pressed", "true")
    page.get_by_role("button", name="Make it a pipeline").dblclick()
    expect(page.get_by_label("Weights", exact=True)).to_be_visible()
    assert len(read_config(client.config).pipelines) == 2
