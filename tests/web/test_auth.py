import re
from pathlib import Path

import pytest

import pipeline.web.live
from pipeline.web.auth import MAX_FAILED_LOGINS_PER_MINUTE
from tests.support.commands import run_waldo
from tests.support.pages import (
    PASSWORD,
    make_password_environment,
    run_coprocessor,
    write_web_config,
)
from tests.support.robot import RobotServer

ROUTE_SOURCE = "".join(
    path.read_text() for path in Path(pipeline.web.live.__file__).parent.glob("*.py")
)
ROUTES = set(re.findall(r'web\.(get|post)\(\s*"(/api/[^"]+)"', ROUTE_SOURCE))
ANONYMOUS_ROUTES = {("get", "/api/live"), ("get", "/api/playground"), ("get", "/api/kernels")}
SETTINGS_EDIT = {"table": "pipeline", "name": "ball", "texts": {"threshold": "0.9"}}


def collect_protected_statuses(client):
    protected_routes = ROUTES - ANONYMOUS_ROUTES
    assert len(protected_routes) > 15
    return {
        client.send_request(path, {} if method == "post" else None).status
        for method, path in protected_routes
    }


def test_network_server_requires_the_password_except_for_viewing(tmp_path, robot):
    with run_coprocessor(write_web_config(tmp_path, robot, host="0.0.0.0")) as client:
        assert {client.send_request(path).status for path in ("/", "/playground", "kernels")} == {
            200
        }
        assert collect_protected_statuses(client) == {401}
        assert "waldo password" in client.log_in("").json["error"]

        run_waldo("password", input=PASSWORD, env=make_password_environment(tmp_path))
        assert client.log_in("wrong password").status == 401
        assert collect_protected_statuses(client) == {401}
        cookie = client.log_in().headers["Set-Cookie"]
        assert {"HttpOnly", "SameSite=Strict", "Max-Age=31536000"} <= set(cookie.split("; "))
        client.request_json("settings", SETTINGS_EDIT)
        assert PASSWORD.encode() not in client.send_request("backup").body

        run_waldo("password", input="another password", env=make_password_environment(tmp_path))
        assert collect_protected_statuses(client) == {401}
        for _ in range(MAX_FAILED_LOGINS_PER_MINUTE):
            client.log_in("wrong password")
        assert client.log_in("another password").status == 429


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    directory = tmp_path_factory.mktemp("auth")
    with RobotServer() as robot, run_coprocessor(write_web_config(directory, robot)) as client:
        yield client


@pytest.mark.parametrize(
    "headers",
    [
        {"X-Waldo": None},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "other.example", "Origin": "http://other.example"},
    ],
    ids=str,
)
def test_cross_site_request_is_rejected_on_loopback(client, headers):
    assert client.send_request("settings", SETTINGS_EDIT, headers).status == 403
    assert not client.request_json("settings", camera="front", index=0)["unsaved"]


def test_cross_origin_websocket_and_framing_are_blocked(client):
    assert client.send_request("live", headers={"Origin": "http://other.example"}).status == 403
    assert "frame-ancestors 'none'" in client.send_request("/").headers["Content-Security-Policy"]


@pytest.mark.parametrize(
    "body", [b"", b"[", b"[]", b"[" * 100_000, b'{"table": 1}', b"\xff"], ids=len
)
def test_malformed_request_returns_an_error_message(client, body):
    assert client.request_error("settings", body)


def test_oversized_upload_is_rejected_before_its_body_is_read(client):
    response = client.send_request("model", b"", {"Content-Length": "100000001"})
    assert (response.status, response.json["error"]) == (
        413,
        "the request body is larger than the limit of 100 MB",
    )


def test_path_traversal_is_rejected_for_recordings_and_static_files(client):
    assert client.request_error("recordings/file", name="../waldo.toml")
    assert client.send_request("/static/../auth.py").status in (403, 404)
