import re

import numpy as np
import pytest
from playwright.sync_api import expect

from pipeline.config.loader import read_config
from pipeline.config.overrides import ConfigOverrides
from tests.support.board_renderer import BoardCamera
from tests.support.browsing import click_button, fits_viewport
from tests.support.camera import MjpegCamera
from tests.support.commands import wait_until
from tests.support.field_views import (
    CALIBRATION,
    LAYOUT_NAME,
    MOUNT,
    load_tag_transforms,
    make_transform,
    make_view,
)
from tests.support.mount_drive import record_drive, write_mount_config
from tests.support.pages import run_coprocessor, run_web_command, write_web_config
from tests.support.tag_renderer import Degradation

ROBOT_POSE = {"x": 1.8, "y": 3.8, "yaw_deg": 4.0}


def test_uncalibrated_camera_gets_a_lens_a_mount_and_a_right_pose(page, tmp_path, robot):
    rng = np.random.default_rng(0)
    board_jpegs = list(BoardCamera(CALIBRATION).capture_sweep(41, rng))
    view = make_view(make_transform(**ROBOT_POSE), load_tag_transforms())
    field_jpeg = view.render_jpeg(Degradation(0.8), rng)
    bumped_mount = MOUNT.to_dict() | {"pitch_up_deg": MOUNT.pitch_up_deg + 4}
    with MjpegCamera(board_jpegs, fps=7) as camera:
        cameras = [{"source": camera.url, "mount": bumped_mount}]
        pipelines = [{"name": "tags", "detector": "apriltag"}]
        field = {"layout": LAYOUT_NAME}
        config_path = write_web_config(tmp_path, robot, cameras, pipelines, field=field)
        with run_coprocessor(config_path) as client:
            page.goto(f"{client.url}/calibrate")
            click_button(page, "Board full screen")
            page.wait_for_function("() => document.querySelector('#board img').naturalWidth > 0")
            page.locator("#board").click()
            page.locator("#start-lens").click()
            expect(page.locator(".board-corner").first).to_be_visible()
            expect(page.locator("#apply")).to_be_disabled()

            robot.set_enabled(True)
            expect(page.locator("#instruction")).to_contain_text("Paused")
            request = {"camera": "front", "kind": "charuco", "squares": "8x8"}
            assert "disable the robot" in client.request_error("calibrate/lens", request)
            robot.set_enabled(False)

            expect(page.locator("#result")).to_contain_text("Uncertainty", timeout=120_000)
            assert fits_viewport(page)
            click_button(page, "Apply")
            expect(page.locator("#toast")).to_contain_text("The new calibration is in use")

            camera.jpegs, camera.fps = [field_jpeg], 15
            assert re.search(r"pitch_up_deg by -(3\.9|4\.[01])", robot.wait_for_alert("bumped"))
            page.locator("#start-mount").click()
            expect(page.locator("#result")).to_contain_text("not determined")
            click_button(page, "Apply")
            expect(page.locator("#toast")).to_contain_text("The new mount is in use")
            wait_until(lambda: not any("bumped" in alert for alert in robot.get_alerts()))
            pose = robot.get_value("/waldo/front/pose")
    assert pose[7:9] == pytest.approx([ROBOT_POSE["x"], ROBOT_POSE["y"]], abs=0.02)
    assert pose[12] == pytest.approx(ROBOT_POSE["yaw_deg"], abs=0.3)
    saved_mount = read_config(config_path).cameras[0].mount
    assert saved_mount.pitch_up_deg == pytest.approx(MOUNT.pitch_up_deg, abs=0.2)
    assert (saved_mount.x_m, saved_mount.yaw_deg) == (MOUNT.x_m, MOUNT.yaw_deg)


def test_review_fits_the_mount_and_fills_the_form(page, tmp_path):
    spec = ConfigOverrides(write_mount_config(tmp_path)).load_spec()
    record_drive(tmp_path / "drive.mcap", np.random.default_rng(0), 8, spec)
    with run_web_command("review", tmp_path / "drive.mcap", cwd=tmp_path) as client:
        page.goto(client.url)
        pitch = page.get_by_label("Pitch up (°)", exact=True)
        expect(pitch).to_have_value(re.compile("^17"))
        click_button(page, "Fit the mount")
        expect(page.locator("dialog")).to_contain_text("pitch_up_deg17.00")
        click_button(page, "Use these values")
        expect(pitch).to_have_value(re.compile(r"^(11\.9|12)"))
