"""Access to a coprocessor through the user's `ssh` and `scp` programs."""

import re
import shlex
import subprocess
import sys
from dataclasses import dataclass, fields
from pathlib import Path

from pipeline.deployment.wheels import ARCHITECTURES, PYTHON_VERSIONS, TargetPlatform
from pipeline.errors import WaldoError

INSTALLED_SCRIPT_PATH = "/opt/waldo/current/deploy/install.sh"
_SSH_ERROR_STATUS = 255
# Prints one line per field of HostInfo. The prefix separates them from a login banner.
_HOST_INFO_SCRIPT = """
echo waldo-word_size=$(getconf LONG_BIT)
echo waldo-architecture=$(uname -m)
echo waldo-python_version=$(/usr/bin/python3 -V 2>/dev/null | cut -d' ' -f2 | cut -d. -f1,2)
echo waldo-os_codename=$(sed -n s/^VERSION_CODENAME=//p /etc/os-release)
echo waldo-user_id=$(id -u)
echo waldo-release_id=$(cat /opt/waldo/current/release-id 2>/dev/null)
echo waldo-upload_directory=$(mktemp -d /var/tmp/waldo-deploy.XXXXXX)
""".strip().replace("\n", "; ")


@dataclass(frozen=True, slots=True)
class HostInfo:
    """The properties that a coprocessor reports. An unavailable value is an empty string."""

    word_size: str
    architecture: str
    python_version: str
    os_codename: str
    user_id: str
    release_id: str
    upload_directory: str

    def get_platform(self) -> TargetPlatform:
        """Return the platform to build a bundle for, or raise WaldoError if it is unsupported."""
        fix = "flash 64-bit Raspberry Pi OS, Debian 12 or 13, or Ubuntu 24.04"
        if self.word_size != "64" or self.architecture not in ARCHITECTURES:
            raise WaldoError(
                f"the coprocessor has a {self.word_size}-bit {self.architecture} system; {fix}"
            )
        if not self.python_version:
            raise WaldoError(
                f"the coprocessor ({self.os_codename}) has no Python; install python3 on it, or "
                "pass --bundle with a file from `waldo bundle --debian-mirror URL`"
            )
        if self.python_version not in PYTHON_VERSIONS:
            raise WaldoError(
                f"the coprocessor has Python {self.python_version}, "
                f"not {PYTHON_VERSIONS[0]} to {PYTHON_VERSIONS[-1]}; {fix}"
            )
        return TargetPlatform(self.architecture, self.python_version)


class SshHost:
    """A remote host. Each method opens one connection, which may prompt for a password."""

    def __init__(self, destination: str, ssh_options: tuple[str, ...]) -> None:
        if not re.fullmatch(r"(\w[\w.-]*@)?\w[\w.-]*", destination):
            raise WaldoError(f"{destination!r} is not USER@HOST; set a port with -o Port=NUMBER")
        self._destination = destination
        # ssh uses the first value of each option, so the user's options precede the default.
        self._option_flags = [f"-o{option}" for option in (*ssh_options, "ConnectTimeout=10")]

    def query_info(self) -> HostInfo:
        """Read the host's properties, and create a temporary upload directory on it."""
        output = self._run_client(
            "ssh",
            self._destination,
            _HOST_INFO_SCRIPT,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
        ).stdout
        values = dict(re.findall(r"^waldo-(\w+)=([\w./-]*)\r?$", output, re.MULTILINE))
        if values.keys() != {field.name for field in fields(HostInfo)}:
            raise WaldoError(
                f"{self._destination} did not respond like a Linux shell; check the address"
            )
        if not values["upload_directory"]:
            raise WaldoError(f"{self._destination}'s disk is full or read-only; make it writable")
        return HostInfo(**values)

    def upload_files(self, paths: list[Path], remote_directory: str) -> None:
        """Copy local files into `remote_directory`."""
        # scp cannot mistake an absolute path for an option or a host.
        sources = [str(path.absolute()) for path in paths]
        remote_path = f"{self._destination}:{remote_directory}/"
        if self._run_client("scp", *sources, remote_path, stdin=subprocess.DEVNULL).returncode:
            raise WaldoError(f"cannot copy to {self._destination}; see scp's message above")

    def run_as_root(self, arguments: list[str], host_info: HostInfo) -> int:
        """Run a command in the upload directory, delete that directory, and return the exit status.

        The command can prompt for input if stdin is a terminal.
        """
        command = shlex.join(arguments if host_info.user_id == "0" else ["sudo", *arguments])
        directory = host_info.upload_directory
        script = f"cd {directory} && {command}; status=$?; rm -rf {directory}; exit $status"
        tty_flag = "-t" if sys.stdin.isatty() else "-T"
        return self._run_client("ssh", tty_flag, self._destination, script).returncode

    def _run_client(
        self, program: str, *arguments: str, stdin: int | None = None, stdout: int | None = None
    ) -> subprocess.CompletedProcess[str]:
        try:
            process = subprocess.run(
                [program, *self._option_flags, *arguments],
                stdin=stdin,
                stdout=stdout,
                text=True,
                errors="replace",
            )
        except FileNotFoundError as error:
            raise WaldoError(f"{program} was not found; install the OpenSSH client") from error
        if process.returncode == _SSH_ERROR_STATUS:
            raise WaldoError(
                f"cannot reach {self._destination}; check the cable, the address, the user name, "
                "and that SSH was enabled when the SD card was flashed"
            )
        return process
