"""The installer's shell functions. Only tests/boot runs the whole installer, in a container."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pipeline.deployment.wheels import PYTHON_VERSIONS
from pipeline.settings.networktables import NetworkTablesSettings
from tests.conftest import skip_outside_ci

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the installer is for Linux")
CHECKOUT = Path(__file__).parents[2]


def call_shell_function(*arguments):
    script = 'set -euo pipefail; source deploy/system/board.sh; "$@"'
    command = ["bash", "-c", script, "bash", *map(str, arguments)]
    return subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)


def test_scripts_pass_shellcheck():
    if not shutil.which("shellcheck"):
        skip_outside_ci("needs shellcheck")
    scripts = [*CHECKOUT.glob("deploy/**/*.sh"), "deploy/system/waldo"]
    assert subprocess.run(["shellcheck", "-x", *scripts], cwd=CHECKOUT).returncode == 0


@pytest.mark.parametrize(
    ("system", "reason"),
    [
        ((32, "aarch64", "2.36", "3.11"), "32-bit"),
        ((64, "riscv64", "2.36", "3.11"), "not on riscv64"),
        ((64, "aarch64", "2.31", "3.9"), "too old: it has glibc 2.31"),
        ((64, "aarch64", "2.35", "3.10"), "too old: it has Python 3.10"),
        ((64, "aarch64", "2.36", "3.9"), "too old: it has Python 3.9"),
        ((64, "aarch64", "2.43", "3.15"), "too new: it has Python 3.15"),
    ],
)
def test_unsupported_system_is_rejected_in_one_line(system, reason):
    process = call_shell_function("check_system", *system)
    assert (process.returncode, process.stderr.count("\n")) == (2, 1)
    assert reason in process.stderr


@pytest.mark.parametrize(
    "versions",
    [("2.36", ""), *(("2.36", version) for version in PYTHON_VERSIONS), ("2.41", "3.13")],
)
def test_supported_system_is_accepted(versions):
    assert call_shell_function("check_system", 64, "aarch64", *versions).returncode == 0


@pytest.mark.parametrize(
    ("capacities", "expected_cores"),
    [
        ([414] * 4 + [1002, 1002, 1024, 1024], "4 5 6 7"),
        ([1024, *[280] * 10, 1024], "0 11"),
        ([1024] * 4, ""),
        ([], ""),
    ],
)
def test_fast_cores_are_listed_only_for_a_heterogeneous_cpu(tmp_path, capacities, expected_cores):
    for core_index, capacity in enumerate(capacities):
        (tmp_path / f"cpu{core_index}").mkdir()
        (tmp_path / f"cpu{core_index}/cpu_capacity").write_text(f"{capacity}\n")
    process = call_shell_function("list_fast_cores", tmp_path)
    assert (process.returncode, process.stdout.strip()) == (0, expected_cores)


@pytest.mark.parametrize("team", ["1", "0089", "900", "1234", "25599"])
def test_static_address_is_in_the_robot_subnet(team):
    robot_address, _ = NetworkTablesSettings(team=int(team)).addresses[0]
    assert (
        call_shell_function("format_team_address", team).stdout.strip() == f"{robot_address[:-1]}11"
    )


def test_only_a_valid_ipv4_address_is_accepted():
    assert call_shell_function("is_ipv4_address", "192.0.2.11").returncode == 0
    for text in ("192.0.2.256", "192.0.2", "192.0.02.11", "192.0.2.11\nDNS=x"):
        assert call_shell_function("is_ipv4_address", text).returncode == 1


def test_installer_accepts_the_range_of_fov_deg_and_asks_only_without_a_lens(tmp_path):
    valid, invalid = ("1", "62.5", "170"), ("0.5", "170.5", "180", "62,5", "70;x")
    statuses = [
        call_shell_function("is_field_of_view", text).returncode for text in valid + invalid
    ]
    assert statuses == [0] * len(valid) + [1] * len(invalid)
    path = tmp_path / "waldo.toml"
    assert call_shell_function("has_lens_setting", path).returncode != 0
    for text, expected_status in (("# fov_deg = 70", 1), ('calibration = "a.json"', 0)):
        path.write_text(text)
        assert call_shell_function("has_lens_setting", path).returncode == expected_status
