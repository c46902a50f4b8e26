"""start.py, run by real interpreters in a copy of the checkout's top level."""

import importlib.util
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
pytestmark = pytest.mark.skipif(os.name == "nt", reason="the fake programs are shell scripts")


@pytest.fixture
def start(tmp_path):
    for name in ("start.py", "pyproject.toml", "constraints.txt"):
        shutil.copy(CHECKOUT / name, tmp_path)
    spec = importlib.util.spec_from_file_location("start", tmp_path / "start.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


def test_unsupported_environment_is_rebuilt_and_missing_wheels_name_the_fix(start, tmp_path):
    write_script(tmp_path / ".venv/bin/python", "echo 3.15")
    stale_file = Path(write_script(tmp_path / ".venv/bin/pip", "exit 1"))
    process = subprocess.run(
        [sys.executable, tmp_path / "start.py", "demo"],
        env={**os.environ, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 1
    assert "Connect to the internet" in process.stderr
    assert "exit 1" not in stale_file.read_text()
    assert start.get_python_version([start.ENVIRONMENT_PYTHON]) in start.SUPPORTED_VERSIONS


def test_broken_shim_does_not_hide_a_working_interpreter(start, tmp_path, monkeypatch):
    version = "{}.{}".format(*sys.version_info)
    write_script(tmp_path / f"shims/python{version}", "exit 127")
    write_script(tmp_path / f"real/python{version}", f'echo {version}; echo "$@" >>{tmp_path}/log')
    monkeypatch.setattr(sys, "executable", write_script(tmp_path / "newer", "echo 3.15"))
    monkeypatch.setenv("PATH", f"{tmp_path}/shims:{tmp_path}/real")
    start.create_environment()
    assert f"-m venv --clear {tmp_path}/.venv" in (tmp_path / "log").read_text()


def test_uv_provides_python_when_none_is_supported(start, tmp_path, monkeypatch):
    write_script(tmp_path / "bin/uv", f'echo "$@" >{tmp_path}/log')
    monkeypatch.setattr(sys, "executable", write_script(tmp_path / "newer", "echo 3.15"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    start.create_environment()
    assert f"--python {start.SUPPORTED_VERSIONS[0]}" in (tmp_path / "log").read_text()

    write_script(tmp_path / "bin/uv", "exit 2")
    with pytest.raises(SystemExit, match=r"install Python 3\.1\d from python\.org"):
        start.create_environment()


def test_installed_environment_is_reused(start, monkeypatch):
    venv.create(start.ENVIRONMENT, symlinks=True)
    write_script(start.SCRIPTS_DIRECTORY / "pip", "")
    commands = []
    monkeypatch.setattr(start, "run_step", lambda *command: not commands.append(command))
    start.install_dependencies("")
    start.install_dependencies("")
    (command,) = commands
    assert "--only-binary=:all:" in command
