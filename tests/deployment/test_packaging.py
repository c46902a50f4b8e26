"""Waldo installed from a wheel, outside the checkout."""

import hashlib
import os
import re
import shutil
import site
import subprocess
import sys
import tomllib
import venv
import zipfile
from pathlib import Path
from urllib.request import urlopen

import pytest
from packaging.utils import canonicalize_name

from pipeline.deployment.wheel_builder import build_waldo_wheel
from pipeline.deployment.wheels import ARCHITECTURES, PYTHON_VERSIONS, TargetPlatform

CHECKOUT = Path(__file__).parents[2]
PRINT_WHEEL_SCRIPT = """
import sys, pathlib, pipeline.deployment.wheel_builder as module
assert pathlib.Path(module.__file__).is_relative_to(sys.prefix)
sys.stdout.buffer.write(module.build_waldo_wheel()[1])
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """A wheel from a checkout whose scripts have CRLF endings, as git on Windows writes them."""
    checkout_copy = tmp_path_factory.mktemp("checkout")
    for directory in ("pipeline", "deploy"):
        shutil.copytree(
            CHECKOUT / directory,
            checkout_copy / directory,
            ignore=shutil.ignore_patterns("__pycache__"),
        )
    for name in ("pyproject.toml", "constraints.txt", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(CHECKOUT / name, checkout_copy)
    for script in checkout_copy.glob("deploy/**/*.sh"):
        script.write_bytes(script.read_bytes().replace(b"\n", b"\r\n"))
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=checkout_copy, check=True
    )
    return next(checkout_copy.glob("dist/*.whl"))


@pytest.fixture(scope="module")
def scripts_directory(wheel, tmp_path_factory):
    """The scripts of a new virtual environment that shares this one's libraries, except Waldo."""
    directory = tmp_path_factory.mktemp("installed")
    venv.create(directory)
    scripts_directory = directory / ("Scripts" if os.name == "nt" else "bin")
    pip = [sys.executable, "-m", "pip", "--python", shutil.which("python", path=scripts_directory)]
    subprocess.run([*pip, "install", "--quiet", "--no-deps", "--no-index", wheel], check=True)
    packages = next(directory.glob("**/site-packages"))
    (packages / "shared.pth").write_text("\n".join(site.getsitepackages()))
    for cache_file in CHECKOUT.glob("pipeline/**/*.nbc"):  # Reuses the numba cache.
        shutil.copy(cache_file, packages / cache_file.parent.relative_to(CHECKOUT))
    return scripts_directory


def hash_package_files(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = [name for name in archive.namelist() if name.startswith("pipeline/")]
        return {name: hashlib.sha256(archive.read(name)).hexdigest() for name in names}


def test_installed_demo_serves_its_pages(scripts_directory, tmp_path):
    command = [scripts_directory / "waldo", "demo", "--seconds", "200"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as demo:
        try:
            url = next(
                match[0] for line in demo.stderr if (match := re.search(r"http://[\d.:]+", line))
            )
            page = urlopen(url).read().decode()
            asset_paths = re.findall(r'(?:src|href)="/?([\w/.-]+\.(?:js|css))"', page)
            assert asset_paths
            assert all(urlopen(f"{url}/{asset_path}").read() for asset_path in asset_paths)
        finally:
            demo.terminate()
            demo.communicate()
    assert demo.returncode == 0 or os.name == "nt"


def test_installed_package_bundles_the_same_files_as_the_checkout_with_lf_endings(
    scripts_directory, wheel, tmp_path
):
    installed, checkout = tmp_path / "installed.whl", tmp_path / "checkout.whl"
    script = [scripts_directory / "python", "-c", PRINT_WHEEL_SCRIPT]
    installed.write_bytes(subprocess.check_output(script, cwd=tmp_path))
    checkout.write_bytes(build_waldo_wheel()[1])
    assert hash_package_files(installed) == hash_package_files(checkout)
    assert hash_package_files(installed).keys() == hash_package_files(wheel).keys()
    assert (
        b"\r"
        not in zipfile.Path(installed, "pipeline/deployment/files/deploy/install.sh").read_bytes()
    )


@pytest.mark.parametrize(
    "platform",
    [
        TargetPlatform(architecture, version)
        for architecture in ARCHITECTURES
        for version in PYTHON_VERSIONS
    ],
    ids=str,
)
def test_every_dependency_has_exactly_one_compatible_pin(platform):
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    pins = platform.select_requirements((CHECKOUT / "constraints.txt").read_text().splitlines())
    for requirement in platform.select_requirements(
        [*project["dependencies"], *project["optional-dependencies"]["dev"]]
    ):
        # A pinned pip would have to replace itself, which fails on Windows.
        if requirement.name != "pip":
            (pin,) = (pin for pin in pins if pin.name == canonicalize_name(requirement.name))
            assert str(pin.specifier).removeprefix("==") in requirement.specifier
