"""A laptop and a coprocessor on separate hosts, so that no request is on loopback."""

import shlex
import signal
import subprocess
from contextlib import closing, contextmanager

import pytest
from playwright.sync_api import expect

from pipeline.config.loader import read_config
from tests.conftest import skip_outside_ci
from tests.support.browsing import click_button, click_dialog_button, fill_field
from tests.support.commands import run_waldo, start_waldo
from tests.support.namespaces import COPROCESSOR_ADDRESS, create_linked_hosts
from tests.support.pages import CAMERA, PASSWORD, make_password_environment, run_web_command
from tests.support.robot import write_config

URL = f"http://{COPROCESSOR_ADDRESS}:5800"
NEW_PASSWORD = "another password"
MOUNT = {"z_m": 0.6, "pitch_up_deg": -15}


@pytest.fixture(scope="module")
def hosts():
    with create_linked_hosts() as linked_hosts:
        yield linked_hosts or skip_outside_ci("network namespaces cannot be created")


@pytest.fixture(scope="module")
def laptop_browser(hosts, browser, chromium_path, tmp_path_factory):
    script = tmp_path_factory.mktemp("laptop") / "chromium"
    script.write_text(
        f'#!/bin/sh\nexec {shlex.join([*hosts[0].command_prefix, chromium_path])} "$@"\n'
    )
    script.chmod(0o755)
    with closing(browser.browser_type.launch(executable_path=script)) as laptop_browser:
        yield laptop_browser


@pytest.fixture
def page(laptop_browser):
    with laptop_browser.new_context(viewport={"width": 1366, "height": 650}) as context:
        context.set_default_timeout(60_000)
        yield context.new_page()


@pytest.fixture
def config_path(tmp_path):
    run_waldo("password", input=PASSWORD, env=make_password_environment(tmp_path))
    cameras = [CAMERA | {"fps": 10, "mount": MOUNT}]
    tables = {"web": {"host": "0.0.0.0"}, "recording": {"min_free_gb": 0}}
    return write_config(tmp_path, {}, cameras, **tables)


@contextmanager
def run_remote_coprocessor(host, config_path):
    options = {"env": make_password_environment(config_path.parent), "stderr": subprocess.PIPE}
    arguments = "run", "--config", config_path
    with start_waldo(*arguments, command_prefix=host.command_prefix, **options) as process:
        assert any(b"page is at" in line for line in process.stderr)
        yield process


def request_status(page, path):
    return page.evaluate("async (path) => (await fetch(path)).status", path)


def log_in(page, password=PASSWORD):
    click_button(page, "Log in")
    fill_field(page, "Password", password)
    expect(page.get_by_label("Threshold")).to_be_visible()


def test_login_survives_a_power_cut_and_ends_at_logout_or_a_new_password(page, hosts, config_path):
    with run_remote_coprocessor(hosts[1], config_path) as process:
        page.goto(URL)
        expect(page.locator("#picture polygon")).to_have_count(3)
        assert request_status(page, "/api/backup") == 401
        log_in(page)
        revoked_cookies = page.context.cookies()
        click_button(page, "Log out")
        expect(page.locator("#settings")).to_contain_text("need the password")
        page.context.add_cookies(revoked_cookies)
        assert request_status(page, "/api/backup") == 401
        log_in(page)
        current_cookies = page.context.cookies()
        process.kill()

    with run_remote_coprocessor(hosts[1], config_path):
        for cookies, expected_status in ((revoked_cookies, 401), (current_cookies, 200)):
            page.context.add_cookies(cookies)
            assert request_status(page, "/api/backup") == expected_status
        expect(page.locator("#picture polygon")).to_have_count(3)
        run_waldo("password", input=NEW_PASSWORD, env=make_password_environment(config_path.parent))
        fill_field(page, "Threshold", "0.6")
        fill_field(page, "Password", PASSWORD)
        expect(page.get_by_role("dialog")).to_contain_text("incorrect password")
        assert read_config(config_path).pipelines[0].threshold == 0.4
        fill_field(page, "Password", NEW_PASSWORD)
        expect(page.locator("#undo")).to_be_enabled()
        assert read_config(config_path).pipelines[0].threshold == 0.6


def test_send_to_the_robot_changes_only_what_was_edited(page, hosts, config_path, tmp_path):
    laptop, coprocessor = hosts
    on_laptop = {"command_prefix": laptop.command_prefix}

    def compare_with_robot():
        click_button(page, "Send to the robot")
        page.get_by_label("The coprocessor's address").fill(COPROCESSOR_ADDRESS)
        fill_field(page, "Its password", PASSWORD)

    def read_sent_config():
        expect(page.get_by_role("dialog")).to_have_count(0)
        expect(page.locator("#toast")).to_contain_text("is running. It is saved in waldo.toml")
        return read_config(config_path)

    with run_remote_coprocessor(coprocessor, config_path) as process:
        page.goto(URL)
        log_in(page)
        click_button(page, "Record")
        expect(page.locator("#chips")).to_contain_text("Recording")
        click_button(page, "Stop")
        expect(page.locator("#chips")).not_to_contain_text("Recording")
        for label, text in (("Exposure", "30"), ("Ignore", "0, 0.9, 1, 1")):
            with page.expect_response("**/api/settings?*"):
                fill_field(page, label, text)
        run_waldo("pull", URL, "--out", tmp_path / "laptop", input=PASSWORD, **on_laptop)

        with run_web_command("review", tmp_path / "laptop", **on_laptop) as review:
            page.goto(review.url)
            expect(page.locator("#totals")).to_contain_text("same as recorded")
            fill_field(page, "Threshold", "0.5")
            page.get_by_label("Pitch up (°)").fill("-25")  # The click on Send submits it.
            compare_with_robot()
            expect(page.locator("dialog tbody tr:has(:checked)")).to_have_text(
                ["pipeline.threshold0.40.5", "camera.mount.pitch_up_deg-15-25"]
            )
            expect(page.locator("dialog tbody tr:not(:has(:checked))")).to_have_count(2)
            assert read_config(config_path).pipelines[0].threshold == 0.4
            click_dialog_button(page, "Send")
            config = read_sent_config()
            (pipeline,), (camera,) = config.pipelines, config.cameras
            assert (pipeline.threshold, camera.mount.pitch_up_deg) == (0.5, -25)
            assert (pipeline.exposure, pipeline.input.ignore) == (30, ((0, 0.9, 1, 1),))

            fill_field(page, "Pitch up (°)", "-15")
            compare_with_robot()
            expect(page.locator("dialog tbody tr:has(:checked)")).to_have_count(1)
            process.send_signal(signal.SIGSTOP)  # A slow send cannot be cancelled.
            try:
                click_dialog_button(page, "Send")
                expect(page.get_by_role("button", name="Cancel")).to_be_disabled()
                for _ in range(2):
                    page.keyboard.press("Escape")
                expect(page.get_by_role("dialog")).to_be_visible()
            finally:
                process.send_signal(signal.SIGCONT)
            assert read_sent_config().cameras[0].mount.pitch_up_deg == -15
