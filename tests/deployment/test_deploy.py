"""`waldo deploy` through a real sshd. The bundle contains a stub installer."""

import getpass
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from pipeline.config.backup import unpack_backup
from pipeline.deployment.bundle import write_bundle
from pipeline.deployment.ssh import HostInfo
from pipeline.deployment.wheels import TargetPlatform
from pipeline.errors import WaldoError
from tests.conftest import skip_outside_ci
from tests.support.commands import find_free_port, run_expecting_error, run_waldo, wait_until
from tests.support.robot import write_config

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the remote host must be Linux")


@pytest.fixture(scope="module")
def ssh_arguments(tmp_path_factory):
    """The `waldo deploy` arguments for a loopback sshd whose `sudo` grants no privileges."""
    sshd = shutil.which("sshd", path=f"/usr/sbin:{os.defpath}")
    if sshd is None:
        skip_outside_ci("needs sshd")
    directory, port = tmp_path_factory.mktemp("sshd"), find_free_port()
    key = directory / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    (directory / "sudo").write_text('#!/bin/sh\nexec "$@"\n')
    (directory / "sudo").chmod(0o755)
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    (directory / "config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {key}\nAuthorizedKeysFile {key}.pub\n"
        f"StrictModes no\nPidFile none\nPasswordAuthentication no\nUsePAM yes\n"
        f"KbdInteractiveAuthentication no\nSubsystem sftp internal-sftp\n"
        f"SetEnv PATH={directory}:{os.defpath}\n"
    )
    options = f"Port={port}", f"IdentityFile={key}", f"UserKnownHostsFile={directory}/known"
    options += "StrictHostKeyChecking=accept-new", "LogLevel=ERROR"
    flags = [f"-o{option}" for option in options]
    with subprocess.Popen([sshd, "-D", "-f", directory / "config"]) as server:
        try:
            wait_until(lambda: is_listening(port))
            yield [f"{getpass.getuser()}@127.0.0.1", *flags]
        finally:
            server.terminate()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def write_stub_bundle(path, script):
    write_bundle(path, {"deploy/install.sh": script.encode()})
    return path


def test_bundle_config_options_and_password_arrive_unmodified(ssh_arguments, tmp_path):
    script = f'read -r line; printf "%s\\n" "$PWD" "$line" "$@"; cp settings.zip {tmp_path}/'
    bundle = write_stub_bundle(tmp_path / "-it's $a bündle.run", script)
    config = write_config(tmp_path, {}, [{"source": "demo"}])
    shell_metacharacters = "a b'; echo $(id)"
    arguments = "--bundle", bundle, "--config", config, "--server", shell_metacharacters
    directory, *installer_inputs = run_waldo(
        "deploy", *ssh_arguments, *arguments, input="secret\n"
    ).stdout.splitlines()
    assert installer_inputs == [
        "secret",
        "--server",
        shell_metacharacters,
        "--settings",
        "settings.zip",
    ]
    assert unpack_backup((tmp_path / "settings.zip").read_bytes())[0] == config.read_text()
    assert not Path(directory).exists()


def test_installer_error_becomes_the_command_error(ssh_arguments, tmp_path):
    bundle = write_stub_bundle(tmp_path / "a.run", "echo 'waldo: no' >&2; exit 2")
    assert (
        run_expecting_error("deploy", *ssh_arguments, "--bundle", bundle, input="") == "waldo: no"
    )


def test_truncated_bundle_does_not_run(tmp_path):
    bundle = write_stub_bundle(tmp_path / "a.run", "echo ran")
    assert subprocess.check_output(["sh", bundle]) == b"ran\n"
    bundle.write_bytes(bundle.read_bytes()[:-1])
    process = subprocess.run(["sh", bundle], capture_output=True, text=True)
    assert (process.returncode, process.stdout) == (2, "")
    assert "corrupt or truncated" in process.stderr


def test_unreachable_host_is_named():
    process = run_waldo("deploy", "pi@127.0.0.1", f"-oPort={find_free_port()}", expected_status=2)
    assert "cannot reach pi@127.0.0.1" in process.stderr


def test_invalid_arguments_are_rejected_before_connecting(tmp_path):
    assert "-o Port=" in run_expecting_error("deploy", "pi@127.0.0.1:22")
    assert "is not USER@HOST" in run_expecting_error("deploy", "--", "-V")
    config = write_config(tmp_path, {}, [{"source": "demo", "calibration": "lens.json"}])
    assert "refers to lens.json" in run_expecting_error(
        "deploy", "pi@127.0.0.1", "-oPort=1", "--config", config
    )


def make_host_info(word_size="64", architecture="aarch64", python_version="3.11"):
    return HostInfo(word_size, architecture, python_version, "bookworm", "1000", "", "/var/tmp/x")


def test_host_info_selects_the_platform():
    assert make_host_info().get_platform() == TargetPlatform("aarch64", "3.11")
    assert make_host_info(python_version="3.14").get_platform() == TargetPlatform("aarch64", "3.14")
    for host_info, reason in (
        (make_host_info(word_size="32"), "32-bit"),
        (make_host_info(python_version="3.10"), "Python 3.10"),
        (make_host_info(python_version="3.15"), "Python 3.15, not 3.11 to 3.14"),
        (make_host_info(python_version=""), "no Python"),
    ):
        with pytest.raises(WaldoError, match=reason):
            host_info.get_platform()
