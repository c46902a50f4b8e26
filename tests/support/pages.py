"""Runs Waldo's web servers as subprocesses, and sends HTTP requests to them."""

import json
import os
import re
import subprocess
import threading
import tomllib
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode

from tests.support.commands import start_waldo
from tests.support.robot import write_config
from tests.support.viewers import connect_when_listening

PASSWORD = "pit crew caf\u00e9"
CAMERA = {"source": "demo", "width": 640, "height": 400, "fps": 30, "fov_deg": 70}


@dataclass
class HttpResponse:
    status: int
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class WebClient:
    port: int
    config: Path | None = None
    process: subprocess.Popen | None = None
    cookie: str = ""

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def send_request(self, path, body=None, headers=None, **query):
        """Send a GET, or with `body` a POST, with the pages' headers. A None header is omitted."""
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        headers = {"X-Waldo": "1", "Cookie": self.cookie, **(headers or {})}
        headers = {name: value for name, value in headers.items() if value}
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            target = path if path.startswith("/") else f"/api/{path}"
            target += f"?{urlencode(query)}" if query else ""
            connection.request("GET" if data is None else "POST", target, data, headers)
            response = connection.getresponse()
            return HttpResponse(response.status, dict(response.headers), response.read())

    def request_json(self, path, body=None, **query):
        """Assert status 200, and return the parsed response."""
        response = self.send_request(path, body, **query)
        assert response.status == 200, response.body
        return response.json

    def request_error(self, path, body=None, **query):
        """Assert status 400, and return the error message."""
        response = self.send_request(path, body, **query)
        assert response.status == 400, response.body
        return response.json["error"]

    def log_in(self, password=PASSWORD):
        response = self.send_request("login", {"password": password})
        self.cookie = response.headers.get("Set-Cookie", "").partition(";")[0]
        return response

    def edit_settings(self, table, name, **texts):
        return self.request_json("settings", {"table": table, "name": name, "texts": texts})


def make_password_environment(directory):
    """Return environment variables that put the password file under `directory`."""
    return {**os.environ, "WALDO_PASSWORD_FILE": str(directory / "secret" / "password.json")}


def write_web_config(directory, robot, cameras=(CAMERA,), pipelines=None, host=None, **tables):
    tables.setdefault("recording", {"min_free_gb": 0})
    path = write_config(directory, robot.get_settings(), cameras, pipelines, **tables)
    text = path.read_text(encoding="utf-8")
    if host:
        text = text.replace("[web]\n", f'[web]\nhost = "{host}"\n')
    path.write_text("# Our robot.\n" + text, encoding="utf-8")
    return path


def read_stream_ports(config_path):
    return [camera["stream_port"] for camera in tomllib.loads(config_path.read_text())["camera"]]


@contextmanager
def run_coprocessor(config_path, *options):
    """Start `waldo run`, and yield a WebClient once its server responds."""
    port = tomllib.loads(config_path.read_text(encoding="utf-8-sig"))["web"]["port"]
    environment = make_password_environment(config_path.parent)
    with start_waldo("run", "--config", config_path, *options, env=environment) as process:
        connect_when_listening(port).close()
        client = WebClient(port, config_path, process)
        client.request_json("login")
        yield client


@contextmanager
def run_web_command(*arguments, **options):
    """Start a command that prints its page's URL, and yield a WebClient for that URL."""
    with start_waldo(*arguments, stderr=subprocess.PIPE, encoding="utf-8", **options) as process:
        output = ""
        while not (match := re.search(r"page is at http://127\.0\.0\.1:(\d+)", output)):
            line = process.stderr.readline()
            assert line, output
            output += line
        threading.Thread(target=process.stderr.read, daemon=True).start()
        yield WebClient(int(match[1]), process=process)
