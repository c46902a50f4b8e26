"""Review of a match that a real robot server drove, and of several matches with their edits."""

from dataclasses import replace
from itertools import groupby

from playwright.sync_api import expect

from tests.support.browsing import click_button, click_dialog_button, fill_field
from tests.support.commands import run_waldo, wait_until
from tests.support.pages import CAMERA, run_coprocessor, run_web_command, write_web_config
from tests.support.recordings import make_scene_spec, record_scene
from tests.support.scenes import MODEL_V1


def test_phases_and_marks_of_a_real_match_are_on_the_timeline(page, tmp_path, robot):
    for name, value in {"EventName": "CASJ", "MatchType": 2, "MatchNumber": 7}.items():
        robot.set_value(f"/FMSInfo/{name}", value)
    with run_coprocessor(write_web_config(tmp_path, robot, [CAMERA | {"fps": 20}])) as client:

        def wait_for_frames():
            sequence = robot.wait_for_result().sequence
            robot.wait_for_result(lambda result: result.sequence > sequence + 8)

        wait_for_frames()
        for enabled, autonomous, mark in [
            (True, True, "first shot"),
            (False, False, None),
            (True, False, "missed the ball"),
            (False, False, None),
        ]:
            robot.set_enabled(enabled, autonomous, on_field=True)
            wait_for_frames()
            if mark:
                robot.set_value("/waldo/mark", mark)
                wait_for_frames()
        wait_until(lambda: not robot.get_value("/waldo/front/status/recording"))
        run_waldo("pull", client.url, "--out", tmp_path / "laptop")

    with run_web_command("review", tmp_path / "laptop") as review:
        page.goto(review.url)
        expect(page.locator("#recordings b")).to_have_text("CASJ-Q7 #1")
        expect(page.locator("#totals")).to_contain_text("same as recorded")
        # A busy machine can stall the camera for a moment.
        phases = page.locator("#timeline .phase:not([data-phase='no camera'])").all_text_contents()
        assert [phase for phase, _ in groupby(phases)] == [
            "disabled",
            "autonomous",
            "disabled",
            "teleop",
            "disabled",
        ]
        marks = page.locator("#timeline .mark")
        expect(marks).to_have_text(["first shot", "missed the ball"])
        for index, expected_phase in enumerate(["autonomous", "teleop"]):
            marks.nth(index).click(position={"x": 1, "y": 30})
            expect(page.locator("#phase")).to_have_text(expected_phase)
            expect(page.locator("#viewer .recorded")).to_have_count(3)


def test_edits_and_only_edits_follow_their_pipeline_across_matches_and_reloads(page, tmp_path):
    spec = make_scene_spec(min_contrast=20)
    camera = spec.camera.model_copy(
        update={"mount": spec.camera.mount.model_copy(update={"pitch_up_deg": -33})}
    )
    record_scene(tmp_path / "00003_practice_front_aaaa.mcap", 4, fps=1)
    record_scene(tmp_path / "00002_practice_front_aaaa.mcap", 3, spec=replace(spec, camera=camera))
    record_scene(tmp_path / "00001_practice_front_aaaa.mcap", 2, spec=make_scene_spec(name="far"))
    threshold, totals = page.get_by_label("Threshold"), page.locator("#totals")

    def open_match(number):
        click_button(page, f"practice #{number}")
        expect(totals).to_contain_text(f"All {number + 1} frames")

    with run_web_command("review", tmp_path) as review:
        page.goto(review.url)
        expect(page.locator("#recordings button").first).to_contain_text("front · 0:03")
        open_match(3)
        page.keyboard.press(" ")
        expect(page.locator("#play")).to_have_text("Pause")
        fill_field(page, "Threshold", "0.6")
        fill_field(page, "Height (m)", "0.1")
        open_match(1)
        expect(threshold).to_have_value("")
        open_match(2)
        page.reload()
        expect(totals).to_contain_text("All 3 frames")
        expect(threshold).to_have_value("0.6")
        expect(page.get_by_label("Min contrast")).to_have_value("20")
        expect(page.get_by_label("Pitch up (°)")).to_have_value("-33")

        page.get_by_label("Detector").select_option("network")
        page.get_by_label("Model file").set_input_files(MODEL_V1)
        click_dialog_button(page, "Use")
        expect(page.get_by_label("Model", exact=True)).to_have_value(f"models/{MODEL_V1.name}")
        page.get_by_label("Detector").select_option("blob")
        expect(threshold).to_have_value("0.6")

        click_button(page, "Reset 3 changes")
        expect(threshold).to_have_value("")
        click_button(page, "Undo reset")
        expect(threshold).to_have_value("0.6")
