"""Resolve and download Waldo's dependencies for another platform.

`pip download` evaluates environment markers such as `sys_platform` for the local machine, so on
Windows it would select Windows dependencies. This module evaluates the markers for the target
platform, and uses pip only to download.
"""

import subprocess
import sys
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory

from packaging.requirements import Requirement
from packaging.utils import NormalizedName, canonicalize_name, parse_wheel_filename

from pipeline.errors import WaldoError

# check_system in deploy/system/board.sh enforces the same limits on the coprocessor.
ARCHITECTURES = ("aarch64", "x86_64")
PYTHON_VERSIONS = ("3.11", "3.12", "3.13", "3.14")
_MAX_GLIBC_MINOR_VERSION = 35


@dataclass(frozen=True, slots=True)
class TargetPlatform:
    """A coprocessor's CPU architecture and Python version."""

    architecture: str
    python_version: str

    def __str__(self) -> str:
        return f"{self.architecture}-{self.python_version}"

    def select_requirements(self, lines: Iterable[str]) -> list[Requirement]:
        """Parse requirement lines, and return those whose markers match this platform."""
        environment = {
            "os_name": "posix",
            "sys_platform": "linux",
            "platform_system": "Linux",
            "platform_machine": self.architecture,
            "implementation_name": "cpython",
            "platform_python_implementation": "CPython",
            "python_version": self.python_version,
            "python_full_version": f"{self.python_version}.0",
            "extra": "",
        }
        requirements = (Requirement(line) for line in lines if line.partition("#")[0].strip())
        return [
            requirement
            for requirement in requirements
            if requirement.marker is None or requirement.marker.evaluate(environment)
        ]


def collect_wheels(
    requirement_lines: Iterable[str],
    constraints: str,
    platform: TargetPlatform,
    cache_directory: Path,
    report_progress: Callable[[str], None],
) -> list[Path]:
    """Return a wheel for each requirement and transitive dependency, downloading uncached ones.

    The traversal is breadth-first, with at most one pip call per level. A pin in `constraints`,
    the text of a constraints file, replaces the requirement's own version specifier.
    """
    pins = {
        canonicalize_name(pin.name): pin
        for pin in platform.select_requirements(constraints.splitlines())
    }
    wheel_directory = cache_directory / str(platform)
    wheel_directory.mkdir(parents=True, exist_ok=True)
    resolved: dict[NormalizedName, Path] = {}
    while pending := {
        name: pins.get(name, requirement)
        for requirement in platform.select_requirements(requirement_lines)
        if (name := canonicalize_name(requirement.name)) not in resolved
    }:
        uncached = [
            requirement
            for requirement in pending.values()
            if _find_cached_wheel(requirement, wheel_directory) is None
        ]
        if uncached:
            names = ", ".join(requirement.name for requirement in uncached)
            report_progress(f"Downloading {names}")
            _download_wheels(uncached, platform, wheel_directory)
        wheels = {
            name: wheel
            for name, requirement in pending.items()
            if (wheel := _find_cached_wheel(requirement, wheel_directory))
        }
        resolved |= wheels
        requirement_lines = [
            line for wheel in wheels.values() for line in _read_requirements(wheel)
        ]
    return sorted(resolved.values())


def _find_cached_wheel(requirement: Requirement, wheel_directory: Path) -> Path | None:
    for wheel in sorted(wheel_directory.glob("*.whl")):
        name, version, _, _ = parse_wheel_filename(wheel.name)
        if name == canonicalize_name(requirement.name) and version in requirement.specifier:
            return wheel
    return None


def _download_wheels(
    requirements: list[Requirement], platform: TargetPlatform, wheel_directory: Path
) -> None:
    manylinux_tags = [
        *(f"manylinux_2_{minor}" for minor in range(_MAX_GLIBC_MINOR_VERSION, 16, -1)),
        "manylinux2014",
    ]
    # A staging directory keeps an interrupted download out of the cache.
    with TemporaryDirectory(dir=wheel_directory) as staging_directory:
        command = [
            *(sys.executable, "-m", "pip", "download", "--quiet", "--disable-pip-version-check"),
            *("--no-deps", "--only-binary=:all:", "--retries=2", f"--dest={staging_directory}"),
            *("--implementation=cp", f"--python-version={platform.python_version}"),
            *(f"--platform={tag}_{platform.architecture}" for tag in manylinux_tags),
            *(f"{requirement.name}{requirement.specifier}" for requirement in requirements),
        ]
        process = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if process.returncode:
            reason = process.stderr.strip().rpartition("\n")[2].removeprefix("ERROR: ")
            raise WaldoError(
                f"cannot download the packages for {platform} ({reason}); "
                "the first bundle for each platform needs internet access"
            )
        for wheel in Path(staging_directory).iterdir():
            wheel.replace(wheel_directory / wheel.name)


def _read_requirements(wheel: Path) -> list[str]:
    try:
        with zipfile.ZipFile(wheel) as archive:
            entries = zipfile.Path(archive).iterdir()
            dist_info = next(entry for entry in entries if entry.name.endswith(".dist-info"))
            return metadata.PathDistribution(dist_info).requires or []
    except zipfile.BadZipFile as error:
        raise WaldoError(f"{wheel} is corrupt; delete it and retry") from error
