"""Download Debian's Python packages for a coprocessor without Python. This does not need apt."""

import hashlib
import lzma
import re
from urllib.request import urlopen

from pipeline.deployment.wheels import TargetPlatform
from pipeline.errors import WaldoError

_CODENAME_BY_PYTHON_VERSION = {"3.11": "bookworm", "3.13": "trixie"}
_DEBIAN_ARCHITECTURES = {"aarch64": "arm64", "x86_64": "amd64"}
_FIELD_PATTERN = re.compile(r"^(Package|Pre-Depends|Depends|Filename|SHA256): (.*)", re.MULTILINE)
_DOWNLOAD_TIMEOUT_S = 60

_PackageIndex = dict[str, dict[str, str]]
"""Control fields by package name."""


def download_python_packages(mirror_url: str, platform: TargetPlatform) -> dict[str, bytes]:
    """Return python3 and its transitive dependencies, keyed by `codename/package.deb`."""
    codename = _CODENAME_BY_PYTHON_VERSION.get(platform.python_version)
    if codename is None:
        raise WaldoError(
            f"--debian-mirror needs --python {' or '.join(_CODENAME_BY_PYTHON_VERSION)} "
            f"(got {platform.python_version}); omit --debian-mirror"
        )
    # The packages are installed as root, and only the transport authenticates them.
    if not mirror_url.startswith(("https://", "file://")):
        raise WaldoError(
            f"--debian-mirror must be https://HOST/debian or a file:// URL (got {mirror_url!r})"
        )
    architecture = _DEBIAN_ARCHITECTURES[platform.architecture]
    index_path = f"dists/{codename}/main/binary-{architecture}/Packages.xz"
    index = _parse_package_index(_download_file(mirror_url, index_path))
    packages = {}
    for name in _resolve_dependencies("python3", index):
        data = _download_file(mirror_url, index[name]["Filename"])
        if hashlib.sha256(data).hexdigest() != index[name]["SHA256"]:
            raise WaldoError(
                f"package {name} is corrupt (SHA-256 mismatch); retry, or use another mirror"
            )
        packages[f"{codename}/{name}.deb"] = data
    return packages


def _parse_package_index(compressed_index: bytes) -> _PackageIndex:
    try:
        stanzas = lzma.decompress(compressed_index).decode().split("\n\n")
    except lzma.LZMAError as error:
        raise WaldoError("the mirror's Packages.xz is corrupt; check --debian-mirror") from error
    packages = (dict(_FIELD_PATTERN.findall(stanza)) for stanza in stanzas)
    return {package["Package"]: package for package in packages if package}


def _resolve_dependencies(root_name: str, index: _PackageIndex) -> list[str]:
    """Traverse dependencies breadth-first, taking the first alternative that `index` has."""
    names = [root_name]
    for name in names:
        dependencies = f"{index[name].get('Pre-Depends', '')},{index[name].get('Depends', '')}"
        for dependency in dependencies.split(","):
            alternatives = re.findall(r"(?:^|\|)\s*([a-z0-9][a-z0-9+.-]*)", dependency)
            selected = next((package for package in alternatives if package in index), None)
            if selected and selected not in names:
                names.append(selected)
    return names


def _download_file(mirror_url: str, relative_path: str) -> bytes:
    url = f"{mirror_url.rstrip('/')}/{relative_path}"
    try:
        with urlopen(url, timeout=_DOWNLOAD_TIMEOUT_S) as response:
            data: bytes = response.read()
    except OSError as error:
        raise WaldoError(f"cannot download {url}: {getattr(error, 'reason', error)}") from error
    return data
