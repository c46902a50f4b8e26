"""Fuzz tests with mutated requests. None of the requests names another host."""

import json
from urllib.parse import urlencode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.fuzzing import corrupt_bytes, mutate_json
from tests.support.pages import run_coprocessor, run_web_command, write_web_config
from tests.support.recordings import record_scene
from tests.support.robot import RobotServer
from tests.support.scenes import MODEL_V1

PICK = {"pixels": [[200, 100, 0]], "position": [0.5, 0.5], "class_index": 0}
BALL = {"name": "ball", "detector": "blob", "input": {"crop": [0, 0, 1, 1]}}
FRONT = {"name": "front", "source": "demo"}
CANDIDATE = {
    "pipeline": BALL,
    "camera": FRONT | {"fov_deg": 60},
    "edited": {"camera": [["fov_deg"]]},
}
CALIBRATION_JSON = (
    b'{"camera_matrix": [400, 0, 320, 0, 400, 200, 0, 0, 1], "distortion": [0.1, 0, 0, 0]}'
)
LIVE_REQUESTS = {
    "GET settings": {"camera": "front", "index": 0},
    "GET recordings/file": {"name": "a.mcap"},
    "POST settings": {"table": "pipeline", "name": "ball", "texts": {"input.crop": "0, 0, 1, 1"}},
    "POST pipelines/add": {"camera": "front", "values": BALL},
    "POST pipelines/copy": {"camera": "front", "name": "ball"},
    "POST pipelines/remove": {"name": "ball 2"},
    "POST pipelines/select": {"camera": "front", "index": 0},
    "POST pipelines/color": {"camera": "front", "name": "ball", "pick": PICK},
    "POST pipelines/model": {"name": "ball", "detector": "network", "path": "a.onnx"},
    "POST settings/undo": {"force": False},
    "POST settings/redo": {"force": False},
    "POST pipelines/kernel": {
        "camera": "front",
        "name": "own",
        "kernel": [[1, 2, 1]] * 3,
        "convolution": True,
    },
    "POST trial": {"candidate": CANDIDATE, "paths": [["camera", "fov_deg"], ["pipeline", "input"]]},
    "POST trial/differences": {"candidate": CANDIDATE, "model_sha256": None},
    "POST recordings/keep": {"name": "a.mcap", "keep": True},
    "POST recordings/delete": {"name": "a.mcap"},
    "POST driver-mode": {"camera": "front", "on": False},
    "POST login": {"password": "none is set"},
}


@pytest.fixture(scope="module")
def live_client(tmp_path_factory):
    directory = tmp_path_factory.mktemp("live")
    with RobotServer() as robot, run_coprocessor(write_web_config(directory, robot)) as client:
        yield client
        assert robot.wait_for_result(lambda result: True)


@pytest.fixture(scope="module")
def review_session(tmp_path_factory):
    directory = tmp_path_factory.mktemp("review")
    record_scene(directory / "a.mcap", 5)
    with run_web_command("review", directory) as client:
        position = {"name": "a.mcap", "time_s": 0}
        candidate = {"trial": client.request_json("review/start", position)["trial"]}
        client.request_json("review/label", position | candidate)
        (frame,) = client.request_json("labels")["frames"]
        requests = {
            "GET review/timeline": {"name": "a.mcap"},
            "POST review/start": position | {"previous": [candidate["trial"]]},
            "POST review/label": position | candidate,
            "POST review/compare": candidate | {"name": "a.mcap", "start_s": 0},
            "POST review/type": candidate | {"table": "pipeline", "texts": {"threshold": "0.5"}},
            "POST review/color": position | candidate | {"pick": PICK},
            "POST review/use-model": candidate | {"detector": "network", "path": "a.onnx"},
            "GET labels/frame": {"name": frame["name"]},
            "POST labels/frame": frame | {"boxes": [[0, 0.5, 0.5, 0.1, 0.1]]},
        }
        yield client, requests


def assert_handled(response):
    assert response.status in (200, 400, 401), response.body
    assert response.status == 200 or response.json["error"]


def send_mutated_request(client, requests, data):
    route = data.draw(st.sampled_from(sorted(requests)))
    method, path = route.split()
    body = data.draw(mutate_json(requests[route]).filter(lambda body: isinstance(body, dict)))
    if method == "POST":
        assert_handled(client.send_request(path, json.dumps(body).encode()))
    else:
        assert_handled(client.send_request(f"{path}?{urlencode(body, errors='surrogatepass')}"))


@settings(max_examples=500)
@given(st.data())
def test_live_routes_succeed_or_return_an_error_message(live_client, data):
    send_mutated_request(live_client, LIVE_REQUESTS, data)


@settings(max_examples=500)
@given(st.data())
def test_review_and_label_routes_succeed_or_return_an_error_message(review_session, data):
    send_mutated_request(*review_session, data)


@settings(max_examples=40)
@given(st.sampled_from(["model", "calibration", "backup"]), st.data())
def test_corrupt_upload_succeeds_or_returns_an_error_message(live_client, route, data):
    name, valid_bytes = {
        "model": ("a.onnx", MODEL_V1.read_bytes()),
        "calibration": ("a.json", CALIBRATION_JSON),
        "backup": (None, live_client.send_request("backup").body),
    }[route]
    query = {"name": name, "camera": "front", "pipeline": "ball"} if name else {}
    assert_handled(live_client.send_request(route, data.draw(corrupt_bytes(valid_bytes)), **query))
