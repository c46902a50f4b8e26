import os
import subprocess
import sys

import pytest

HELPER_SOURCE = """
from pipeline.system.jit import compiled

@compiled()
def helper(x):
    return x + {}
"""
MAIN_SOURCE = """
from constants import FACTOR
from helpers import helper
from pipeline.system.jit import compiled

@compiled()
def loop(x):
    return FACTOR * helper(x)

print(loop(1), "loaded" if loop.stats.cache_hits else "compiled")
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "helpers.py").write_text(HELPER_SOURCE.format(1))
    (tmp_path / "constants.py").write_text("FACTOR = 10")
    (tmp_path / "main.py").write_text(MAIN_SOURCE)
    return tmp_path


def run_script(project, **variables):
    environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-B", project / "main.py"]
    return subprocess.check_output(command, env=environment | variables, text=True).strip()


def test_change_in_another_file_invalidates_the_cache(project):
    assert run_script(project) == "20 compiled"
    assert run_script(project) == "20 loaded"
    (project / "helpers.py").write_text(HELPER_SOURCE.format(2))
    assert run_script(project) == "30 compiled"
    (project / "constants.py").write_text("FACTOR = 11")
    assert run_script(project) == "33 compiled"


def test_corrupt_cache_files_are_replaced(project):
    run_script(project)
    first, second = sorted(project.rglob("*.nbc"))
    first.write_bytes(b"")
    code = second.read_bytes()
    second.write_bytes(code[:1000] + bytes(500) + code[1500:])
    assert run_script(project) == "20 compiled"
    assert run_script(project) == "20 loaded"


def test_function_runs_without_a_writable_cache_directory(project):
    blocked = project / "__pycache__"
    blocked.write_text("A file, so that even root can create nothing in it.")
    variables = dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"), str(blocked))
    assert run_script(project, **variables).startswith("20")


def test_importing_the_package_loads_no_heavy_library():
    code = "import sys, pipeline; print(*sys.modules); assert 'detect_blob' in dir(pipeline)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numba", "numpy", "cscore", "ntcore", "aiohttp"} & set(loaded)
