"""Collecting packages for another platform, with the real pip and a local package index."""

import hashlib
import lzma
import zipfile

import pytest

from pipeline.deployment.debian import download_python_packages
from pipeline.deployment.wheels import TargetPlatform, collect_wheels
from pipeline.errors import WaldoError

PLATFORM = TargetPlatform("aarch64", "3.13")
CONSTRAINTS = """\
# A comment.
Fast_Lib==1.0 ; platform_machine != 'x86_64'
fast-lib==2.0 ; platform_machine == 'x86_64'
"""


def write_wheel(directory, name, version, tag="py3-none-any", requirements=()):
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    with zipfile.ZipFile(directory / f"{name}-{version}-{tag}.whl", "w") as archive:
        dist_info = f"{name}-{version}.dist-info"
        archive.writestr(
            f"{dist_info}/METADATA",
            "\n".join(lines + [f"Requires-Dist: {line}" for line in requirements]),
        )
        archive.writestr(f"{dist_info}/WHEEL", f"Wheel-Version: 1.0\nTag: {tag}\n")


@pytest.fixture
def index(tmp_path, monkeypatch):
    directory = tmp_path / "index"
    directory.mkdir()
    requirements = (
        "on_arm; platform_machine == 'aarch64' and python_version >= '3.13'",
        "on_windows; sys_platform == 'win32'",
        "for_tests; extra == 'test'",
    )
    for version in ("1.0", "2.0"):
        for platform in ("manylinux_2_28_aarch64", "manylinux_2_39_aarch64", "win_amd64"):
            write_wheel(directory, "fast_lib", version, f"cp313-cp313-{platform}", requirements)
    write_wheel(directory, "on_arm", "3", requirements=["fast-lib"])
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", directory.as_uri())
    return directory


def collect_test_wheels(cache_directory, requirements=("fast.lib>=1",)):
    return collect_wheels(requirements, CONSTRAINTS, PLATFORM, cache_directory, lambda _: None)


def test_wheels_are_selected_for_the_platform_and_cached(tmp_path, index):
    wheels = collect_test_wheels(tmp_path)
    assert [wheel.name for wheel in wheels] == [
        "fast_lib-1.0-cp313-cp313-manylinux_2_28_aarch64.whl",
        "on_arm-3-py3-none-any.whl",
    ]
    index.rename(tmp_path / "removed")
    assert collect_test_wheels(tmp_path) == wheels
    wheels[0].write_bytes(b"truncated")
    with pytest.raises(WaldoError, match="is corrupt; delete it"):
        collect_test_wheels(tmp_path)


def test_unavailable_package_is_named(tmp_path, index):
    with pytest.raises(WaldoError, match=r"absent.*needs internet access"):
        collect_test_wheels(tmp_path, ["absent"])


@pytest.fixture
def mirror(tmp_path):
    requirements = {
        "python3": "Pre-Depends: minimal (= 3.13)\nDepends: virtual | types, libc6:any (>= 2)\n",
        "minimal": "Depends: python3\n",
        **dict.fromkeys(("types", "libc6", "unrelated"), ""),
    }
    stanzas = []
    for name, lines in requirements.items():
        (tmp_path / f"{name}_1.deb").write_text(name)
        digest = hashlib.sha256(name.encode()).hexdigest()
        stanzas.append(f"Package: {name}\n{lines}Filename: {name}_1.deb\nSHA256: {digest}\n")
    directory = tmp_path / "dists/trixie/main/binary-arm64"
    directory.mkdir(parents=True)
    (directory / "Packages.xz").write_bytes(lzma.compress("\n".join(stanzas).encode()))
    return tmp_path


def test_debian_python_includes_transitive_dependencies(mirror):
    names = "python3", "minimal", "types", "libc6"
    assert download_python_packages(mirror.as_uri(), PLATFORM) == {
        f"trixie/{name}.deb": name.encode() for name in names
    }


def test_corrupt_package_and_http_mirror_are_rejected(mirror):
    (mirror / "types_1.deb").write_text("other")
    with pytest.raises(WaldoError, match="types is corrupt"):
        download_python_packages(mirror.as_uri(), PLATFORM)
    with pytest.raises(WaldoError, match="https://"):
        download_python_packages("http://127.0.0.1:1/debian", PLATFORM)


@pytest.mark.parametrize(("python_version", "expected"), [("3.11", "1.0"), ("3.14", "2.0")])
def test_pin_is_selected_by_python_version(tmp_path, index, python_version, expected):
    for version in ("1.0", "2.0"):
        write_wheel(index, "pure_lib", version)
    constraints = (
        "pure-lib==1.0 ; python_full_version < '3.12'\n"
        "pure-lib==2.0 ; python_full_version >= '3.12'\n"
    )
    platform = TargetPlatform("aarch64", python_version)
    (wheel,) = collect_wheels(["pure-lib"], constraints, platform, tmp_path, lambda _: None)
    assert wheel.name == f"pure_lib-{expected}-py3-none-any.whl"
