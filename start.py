"""Install Waldo into .venv, if that is not done yet, and run it.

python3 start.py demo     or any other `waldo` command
python3 start.py test     the tests; further arguments go to pytest
python3 start.py lint     ruff, mypy and the import rules

Any Python from 3.6 on can start this script, so it uses no newer syntax.
"""

import hashlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
SCRIPTS_DIRECTORY = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
ENVIRONMENT_PYTHON = str(SCRIPTS_DIRECTORY / "python")
LINTERS = (["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"])

SUPPORTED_VERSIONS = ("3.14", "3.13", "3.12", "3.11")  # In order of preference.

# The dependencies have wheels for 64-bit CPython with the GIL only.
VERSION_PROBE = """
import platform, sys, sysconfig
if platform.python_implementation() == "CPython" and sys.maxsize > 2**32:
    if not sysconfig.get_config_var("Py_GIL_DISABLED"):
        print("%d.%d" % sys.version_info[:2])
"""


def get_python_version(command: "list[str]") -> str:
    """Return "major.minor", or "" if the interpreter does not run or is of an unsupported build."""
    try:
        output = subprocess.check_output([*command, "-c", VERSION_PROBE], stderr=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        return ""
    return output.decode().strip()


def list_python_commands(version: str) -> "list[list[str]]":
    """Return the commands that may start that version. A pyenv shim can hide a working one."""
    paths = (shutil.which(f"python{version}", path=entry) for entry in os.get_exec_path())
    launcher = [["py", f"-{version}"]] if os.name == "nt" else []
    return [[sys.executable], *launcher, *([path] for path in paths if path)]


def run_step(*command: str) -> bool:
    """Run an installation step, and return whether it succeeded. Standard output is Waldo's."""
    # With their default retries, pip and uv take minutes to report a missing network.
    limits = {"PIP_RETRIES": "1", "PIP_DEFAULT_TIMEOUT": "8", "UV_HTTP_RETRIES": "0"}
    environment = {**limits, **os.environ}
    return subprocess.call(command, cwd=str(ROOT), stdout=sys.stderr, env=environment) == 0


def create_environment() -> None:
    """Create .venv with the newest supported Python that is installed, or else one from uv."""
    for version in SUPPORTED_VERSIONS:
        for command in list_python_commands(version):
            create = [*command, "-m", "venv", "--clear", str(ENVIRONMENT)]
            if get_python_version(command) == version and run_step(*create):
                return
    version = SUPPORTED_VERSIONS[0]
    print(f"No supported Python is installed, so uv provides {version}.", file=sys.stderr)
    with tempfile.TemporaryDirectory() as download_directory:
        uv = shutil.which("uv") or download_uv(download_directory)
        options = ["--quiet", "--clear", "--seed", "--no-project", "--python", version]
        if not (uv and run_step(uv, "venv", *options, str(ENVIRONMENT))):
            sys.exit(
                f"Waldo needs 64-bit Python {SUPPORTED_VERSIONS[-1]} to {version}, and uv could "
                f"not provide it. Connect to the internet, or install Python {version} from "
                "python.org (Debian and Ubuntu: the python3-venv package), and run this again."
            )


def download_uv(directory: str) -> "str | None":
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:"]
    run_step(*pip, "--target", directory, "uv")
    return shutil.which("uv", path=str(Path(directory, "bin")))


def install_dependencies(extras: str) -> None:
    """Bring .venv up to date with the pinned versions, from wheels only."""
    pins = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    marker = ENVIRONMENT / f"installed{extras}-{hashlib.sha256(pins).hexdigest()[:12]}"
    is_supported = get_python_version([ENVIRONMENT_PYTHON]) in SUPPORTED_VERSIONS
    if is_supported and marker.exists():
        return
    print(f"Installing into {ENVIRONMENT}. This takes a minute or two, once.", file=sys.stderr)
    if not (is_supported and shutil.which("pip", path=str(SCRIPTS_DIRECTORY))):
        create_environment()
    pip = [ENVIRONMENT_PYTHON, "-m", "pip", "install", "--quiet", "--only-binary=:all:"]
    if not run_step(*pip, "--constraint", "constraints.txt", "--editable", f".{extras}"):
        sys.exit(
            "The installation failed; pip's reason is above. Connect to the internet, and run this "
            "again. The libraries need 64-bit Windows, macOS on Apple silicon, or Linux with "
            "glibc 2.35 or newer."
        )
    marker.touch()


def run_program(program: str, *arguments: str, working_directory: "str | None" = None) -> int:
    """Run one of the environment's programs, which handles Ctrl-C and SIGTERM itself."""
    command = [str(SCRIPTS_DIRECTORY / program), *arguments]
    with subprocess.Popen(command, cwd=working_directory) as process:
        signal.signal(signal.SIGINT, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: process.terminate())
    return process.returncode


def run_tests(pytest_arguments: "list[str]") -> int:
    if not pytest_arguments:
        # Compiling first keeps that delay out of the tests that have deadlines.
        run_program("python", "-m", "compileall", "-q", str(ROOT / "pipeline"))
        run_program("python", "-m", "pipeline.cli.install_steps", "compile")
        pytest_arguments = ["--numprocesses=2", "--dist=loadfile"]
    return run_program("python", "-m", "pytest", *pytest_arguments, working_directory=str(ROOT))


def main(arguments: "list[str]") -> int:
    """Return the exit status."""
    task = arguments[0] if arguments else ""
    install_dependencies("[dev]" if task in ("test", "lint") else "")
    if task == "test":
        return run_tests(arguments[1:])
    if task == "lint":
        return max([run_program(*linter, working_directory=str(ROOT)) for linter in LINTERS])
    return run_program("waldo", *arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
