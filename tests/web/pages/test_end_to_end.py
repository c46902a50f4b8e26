import time

from playwright.sync_api import expect

from pipeline.config.loader import read_config
from pipeline.training.data.annotation_store import AnnotationState, AnnotationStore
from tests.support.browsing import choose_file, click_button, click_dialog_button, fill_field
from tests.support.commands import run_waldo, wait_until
from tests.support.pages import CAMERA, run_coprocessor, run_web_command, write_web_config

FRAME_COUNT = 8


def test_record_review_label_train_upload_and_see_the_new_targets(page, tmp_path, robot):
    laptop_directory, model = tmp_path / "laptop", tmp_path / "ball-1.onnx"
    with run_coprocessor(write_web_config(tmp_path, robot, [CAMERA | {"fps": 60}])) as coprocessor:
        page.goto(coprocessor.url)
        expect(page.locator("#target-count")).to_have_text("3 targets")
        click_button(page, "Record")
        expect(page.locator("#chips")).to_contain_text("Recording")
        time.sleep(3)
        click_button(page, "Stop")
        expect(page.locator("#chips")).not_to_contain_text("Recording")
        coprocessor.edit_settings("camera", "front", fps="5")
        run_waldo("pull", coprocessor.url, "--out", laptop_directory)

        with run_web_command("review", laptop_directory) as review:
            page.goto(review.url)
            expect(page.locator("#totals")).to_contain_text("same as recorded")
            for number in range(1, FRAME_COUNT + 2):
                page.locator("#timeline").click(position={"x": 100 * number, "y": 40})
                with page.expect_response("**/review/label*"):
                    page.keyboard.press("l")

            page.goto(f"{review.url}/label")
            for number in range(1, FRAME_COUNT + 1):
                expect(page.locator("#viewer")).to_have_attribute("aria-busy", "false")
                page.keyboard.press("Enter")
                expect(page.locator("#confirmed-count")).to_contain_text(
                    f"{number} of {FRAME_COUNT + 1}"
                )
            click_button(page, "Train")
            wait_until(
                lambda: (review.request_json("training").get("step") or 0) > 400 or time.sleep(0.2),
                200,
            )
            expect(page.locator("#loss-chart")).to_be_visible()
            click_button(page, "Stop, and keep the best")
            click_button(page, "Propose labels for the rest")
            expect(page.locator("#toast")).to_have_text("ball-1.onnx proposed labels for 1 frames")
            with page.expect_download() as download:
                page.get_by_role("link", name="Download ball-1.onnx").click()
            download.value.save_as(model)
            store = AnnotationStore(laptop_directory / "dataset")
            (pending_name,) = (
                name
                for name, state in store.get_states().items()
                if state is AnnotationState.PROPOSED
            )
            assert len(store.read_boxes(pending_name)) == 3

            page.goto(coprocessor.url)
            expect(page.get_by_label("Detector")).to_have_value("blob")
            choose_file(page, "Upload model", model)
            expect(page.get_by_label("Detector")).to_have_value("network")
            robot.wait_for_result(lambda frame: frame.pipeline == 1 and len(frame.targets) == 3)
            assert robot.get_value("/waldo/front/classes") == ["ball"]
            click_button(page, "Save")
            expect(page.locator("#save")).to_have_text("Saved")
            saved = read_config(coprocessor.config).get_pipeline("ball-1")
            assert (tmp_path / saved.model).read_bytes() == model.read_bytes()
            assert "ball-1 8" in (
                kernel["name"] for kernel in coprocessor.request_json("kernels")["kernels"]
            )

            page.goto(review.url)
            expect(page.get_by_label("Detector")).to_have_value("blob")
            choose_file(page, "Try a model", model)
            expect(page.get_by_label("Detector")).to_have_value("network")
            click_button(page, "Send to the robot")
            fill_field(page, "The coprocessor's address", coprocessor.url)
            click_dialog_button(page, "Send")
            expect(page.locator("#toast")).to_contain_text("no camera is running it")
            assert read_config(coprocessor.config).get_pipeline("ball").model == saved.model
