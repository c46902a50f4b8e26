"""A camera's credentials stay in its config."""

import json
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.config.loader import read_config
from pipeline.settings.base import SettingsError
from pipeline.settings.camera import CameraSettings
from pipeline.settings.source_url import redact_source
from tests.support.camera import MjpegCamera
from tests.support.commands import start_waldo, wait_until
from tests.support.pages import WebClient, make_password_environment, write_web_config
from tests.support.recordings import render_scene_jpegs
from tests.support.viewers import connect_when_listening

SECRET = "hunter2"
URL_TEMPLATES = [
    "http://admin:{}@127.0.0.1/a.mjpg",
    "http://127.0.0.1:81/s.mjpg?user=a&pwd={}",
    "http://127.0.0.1/user=admin_password={}_channel=1",
    "http://127.0.0.1/{}/video",
    "http://127.0.0.1/a#{}",
    "rtsp://admin:{}@127.0.0.1/a",
    "admin:{}@127.0.0.1/a",
    "127.0.0.1/a?pwd={}",
    "http:/admin:{}@127.0.0.1",
]


@given(template=st.sampled_from(URL_TEMPLATES), affix=st.text("@/:?#&%[]1a", max_size=3))
def test_no_part_of_a_url_but_its_address_is_displayed(template, affix):
    source = template.format(affix + SECRET + affix)
    try:
        camera = CameraSettings.parse({"name": "front", "source": source})
    except SettingsError as error:
        shown = str(error)
    else:
        shown = f"{camera!r} {camera.display_source}"
        assert CameraSettings(name="front", source=camera.display_source).source_type == "http"
    assert SECRET not in shown


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("http://127.0.0.1:1181/stream.mjpg", "http://127.0.0.1:1181/stream.mjpg"),
        ("http://a:b@127.0.0.1/s.mjpg?pwd=c", "http://***@127.0.0.1/s.mjpg?***"),
        ("C:/team@school/match.mp4", "C:/team@school/match.mp4"),
    ],
)
def test_settings_form_keeps_a_plain_path(source, expected):
    camera = CameraSettings(name="front", source=source)
    assert redact_source(camera.source, keep_plain_path=True) == expected


def test_password_reaches_no_recording_log_alert_or_page(tmp_path, robot):
    with MjpegCamera(render_scene_jpegs(1, (320, 200)), fps=10) as webcam:
        cameras = [{"source": f"{webcam.url}?user=a&pwd={SECRET}"}]
        recording = {"when": "always", "min_free_gb": 0}
        config = write_web_config(tmp_path, robot, cameras, recording=recording)
        options = {"stderr": subprocess.PIPE, "env": make_password_environment(tmp_path)}
        with start_waldo("run", "--config", config, **options) as process:
            robot.wait_for_result()
            wait_until(lambda: robot.get_value("/waldo/front/status/recording"))
            client = WebClient(read_config(config).web.port)
            connect_when_listening(client.port).close()
            settings = client.request_json("settings", camera="front", index=0)
            edit = {"table": "camera", "name": "front", "texts": {"source": f"{webcam.url}?***"}}
            assert "whole URL" in client.request_error("settings", edit)
            webcam.disconnect()
            robot.wait_for_alert("is disconnected")
            shown = json.dumps([settings, robot.get_alerts()]).encode()
            process.terminate()
            shown += process.stderr.read()
    (recording_path,) = tmp_path.glob("recordings/*.mcap")
    assert SECRET.encode() not in shown + recording_path.read_bytes()
