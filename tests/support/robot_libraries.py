"""Robot-side libraries that conflict with Waldo's, installed into pytest's cache."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.conftest import skip_outside_ci

ROBOTPY_2027_VERSION = "2027.0.0a7"
_ROBOTPY_2027_GLIBC = (2, 39)
_PIP_COMMAND = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile"]


def _install_once(cache, name, command):
    """Run `command` with a directory as its last argument, and return that directory's path."""
    cache_directory = cache.mkdir("robot_libraries")
    directory = cache_directory / name
    if not directory.exists():
        with tempfile.TemporaryDirectory(dir=cache_directory) as staging_directory:
            staged = Path(staging_directory, name)
            process = subprocess.run([*command, staged], capture_output=True, text=True)
            if process.returncode:
                skip_outside_ci(f"cannot install {name}: {process.stderr}")
            if not directory.exists():  # Another test process may have installed it meanwhile.
                staged.rename(directory)
    return directory


def install_photonlibpy(cache):
    """Return a directory for PYTHONPATH. photonlibpy requires a conflicting OpenCV package."""
    command = [*_PIP_COMMAND, "--no-deps", "photonlibpy==2026.3.4", "--target"]
    return _install_once(cache, "photonlibpy-2026.3.4", command)


def install_robotpy_2027(cache):
    """Return the command that starts Python for RobotPy 2027, and a directory for PYTHONPATH."""
    python_command, options = [sys.executable], []
    libc_name, libc_version = platform.libc_ver()
    if libc_name == "glibc" and tuple(map(int, libc_version.split("."))) < _ROBOTPY_2027_GLIBC:
        python_command = [*_install_newer_loader(cache), sys.executable]
        options = ["--only-binary=:all:", "--platform=manylinux_2_39_x86_64"]
        options.append("--platform=manylinux_2_41_x86_64")
    packages = [f"{name}=={ROBOTPY_2027_VERSION}" for name in ("wpilib", "robotpy-commands-v2")]
    name = f"robotpy-{ROBOTPY_2027_VERSION}-{sys.implementation.cache_tag}"
    command = [*_PIP_COMMAND, *options, *packages, "--target"]
    return python_command, _install_once(cache, name, command)


def _install_newer_loader(cache):
    """Return a command prefix that runs a program with conda-forge's glibc and libstdc++."""
    if platform.machine() != "x86_64" or not shutil.which("micromamba"):
        skip_outside_ci("RobotPy 2027 needs glibc 2.39, or micromamba on x86-64 to install it")
    command = ["micromamba", "create", "--yes", "--quiet", "--no-deps", "--channel=conda-forge"]
    command += ["sysroot_linux-64=2.39", "libstdcxx", "libgcc", "--prefix"]
    prefix = _install_once(cache, "glibc-2.39", command)
    libraries = prefix / "x86_64-conda-linux-gnu/sysroot/lib64"
    library_path = os.pathsep.join(map(str, (libraries, prefix / "lib")))
    return [libraries / "ld-linux-x86-64.so.2", "--library-path", library_path]
