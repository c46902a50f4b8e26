from dataclasses import replace

from playwright.sync_api import expect

from pipeline.config.loader import read_config
from pipeline.messages.robot_state import MatchState
from tests.support.browsing import (
    click_button,
    click_dialog_button,
    fill_field,
    fits_viewport,
    get_screen_point,
)
from tests.support.commands import run_expecting_error, run_waldo
from tests.support.pages import (
    PASSWORD,
    make_password_environment,
    run_coprocessor,
    run_web_command,
    write_web_config,
)
from tests.support.recordings import (
    generate_snapshots,
    make_scene_spec,
    record_scene,
    write_recording,
)


def get_match_fields(time_s):
    marks = ("<b>missed</b>",) if time_s == 1 else ()
    return {"match": MatchState(enabled=True, autonomous=time_s < 0.5), "marks": marks}


def test_recording_is_scrubbed_and_a_candidate_is_edited_saved_and_sent(page, tmp_path, robot):
    directory = tmp_path / "pulled"
    directory.mkdir()
    record_scene(directory / "00002_EV-Q2_front_aaaa.mcap", 121, get_extra_fields=get_match_fields)
    record_scene(directory / "00001_EV-Q1_front_aaaa.mcap", 30)
    (directory / "00000 broken.mcap").write_bytes(b"no recording")
    clock, totals = page.locator("#clock"), page.locator("#totals")
    run_waldo("password", input=PASSWORD, env=make_password_environment(tmp_path))
    with run_web_command("review", directory, cwd=tmp_path) as client:
        page.goto(client.url)
        expect(totals).to_have_text("All 121 frames: same as recorded")
        expect(page.locator("#timeline .phase")).to_have_text(["autonomous", "teleop"])
        expect(page.locator("#timeline .mark")).to_have_text("<b>missed</b>")
        assert fits_viewport(page)
        page.mouse.click(*get_screen_point(page, "#timeline", 0.753, 0.5))
        expect(clock).to_have_text("1.50 of 2.0 s")
        for key, time_s in (("ArrowRight", "1.52"), ("ArrowLeft", "1.50"), ("ArrowLeft", "1.48")):
            page.keyboard.press(key)
            expect(clock).to_contain_text(time_s)
        page.keyboard.press(" ")
        expect(clock).to_contain_text("2.00")
        expect(page.locator("#play")).to_have_text("Play")

        expect(fill_field(page, "Threshold", "7")).to_have_attribute("aria-invalid", "true")
        fill_field(page, "Min size (px)", "40")
        expect(page.locator("#viewer .target")).to_have_count(1)
        expect(page.locator("#viewer .recorded")).to_have_count(3)
        expect(totals).to_have_text("All 121 frames: 0 gained, 242 lost, 0 moved")
        click_button(page, "broken")
        expect(page.locator("#viewer")).to_contain_text("not a recording")
        click_button(page, "EV-Q1")
        expect(totals).to_have_text("All 30 frames: 0 gained, 60 lost, 0 moved")

        click_button(page, "Save to a config")
        fill_field(page, "Config file", '"tuned.toml"')
        click_dialog_button(page, "Save")
        expect(page.locator("#toast")).to_contain_text("is saved in")
        replayed = run_waldo("replay", *directory.glob("*Q1*"), "--config", tmp_path / "tuned.toml")
        assert "0 gained, 60 lost" in replayed.stderr

        with run_coprocessor(write_web_config(tmp_path, robot, host="0.0.0.0")) as coprocessor:
            click_button(page, "Send to the robot")
            fill_field(page, "The coprocessor's address", f"127.0.0.1:{coprocessor.port}")
            expect(page.locator("dialog")).to_contain_text("incorrect password")
            fill_field(page, "Its password", PASSWORD)
            click_dialog_button(page, "Send")
            expect(page.locator("#toast")).to_contain_text("is running")
            assert all(target["width"] > 39 for target in robot.wait_for_result().targets)
            assert read_config(coprocessor.config).pipelines[0].filter.min_size_px == 40
            assert coprocessor.config.read_text().startswith("# Our robot.")
        click_button(page, "Reset")
        expect(totals).to_contain_text("same as recorded")


def test_directory_without_recordings_is_rejected(tmp_path):
    assert "contains no .mcap" in run_expecting_error("review", tmp_path)
    assert "does not exist" in run_expecting_error("review", tmp_path / "missing")


def test_recording_with_a_missing_model_opens_with_a_fallback_pipeline(page, tmp_path):
    spec_without_model = make_scene_spec(detector="network", model="missing.onnx")
    write_recording(
        tmp_path / "match.mcap",
        (replace(snapshot, spec=spec_without_model) for snapshot in generate_snapshots(5)),
    )
    with run_web_command("review", tmp_path / "match.mcap") as client:
        page.goto(client.url)
        expect(page.locator("#toast")).to_contain_text("missing.onnx is not in the recording")
        expect(page.locator("#viewer .target")).to_have_count(3)
