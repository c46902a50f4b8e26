"""The offline installer: a self-extracting shell script with an appended tar archive."""

import hashlib
import io
import shutil
import tarfile
from collections.abc import Callable, Mapping
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryFile

from pipeline.deployment.debian import download_python_packages
from pipeline.deployment.wheel_builder import (
    build_waldo_wheel,
    compute_release_id,
    read_installer_files,
)
from pipeline.deployment.wheels import TargetPlatform, collect_wheels
from pipeline.system.files import replace_atomically


def format_bundle_name(platform: TargetPlatform) -> str:
    """Return a bundle's default file name."""
    return f"waldo-{metadata.version('waldo-vision')}-{platform}.run"


def build_bundle(
    output_path: Path,
    platform: TargetPlatform,
    cache_directory: Path,
    report_progress: Callable[[str], None],
    mirror_url: str | None = None,
) -> None:
    """Write an installer for the running Waldo.

    Wheels are cached in `cache_directory`. With `mirror_url`, the bundle includes Debian's Python.
    """
    installer_files = read_installer_files()
    debian_packages = download_python_packages(mirror_url, platform) if mirror_url else {}
    requirements = metadata.requires("waldo-vision") or []
    constraints = installer_files["constraints.txt"].decode()
    wheels = collect_wheels(requirements, constraints, platform, cache_directory, report_progress)
    wheel_name, wheel_data = build_waldo_wheel()
    members: dict[str, bytes | Path] = {
        **installer_files,
        "release-id": f"{compute_release_id()}\n".encode(),
        f"wheels/{platform}/{wheel_name}": wheel_data,
        **{f"wheels/{platform}/{wheel.name}": wheel for wheel in wheels},
        **{f"packages/{path}": data for path, data in debian_packages.items()},
    }
    write_bundle(output_path, members)


def write_bundle(output_path: Path, members: Mapping[str, bytes | Path]) -> None:
    """Write a script that verifies its checksum, extracts `members` and runs deploy/install.sh."""
    with (
        replace_atomically(output_path) as temporary_path,
        temporary_path.open("wb") as output_file,
        TemporaryFile() as archive_file,
    ):
        with tarfile.open(fileobj=archive_file, mode="w") as archive:
            for name, content in members.items():
                data = content.read_bytes() if isinstance(content, Path) else content
                member = tarfile.TarInfo(name)
                member.size, member.mode = len(data), 0o755 if name.endswith(".sh") else 0o644
                archive.addfile(member, io.BytesIO(data))
        archive_file.seek(0)
        digest = hashlib.file_digest(archive_file, "sha256").hexdigest()
        script = read_installer_files()["deploy/system/unpack.sh"]
        script = script.replace(b"@FIRST_LINE@", b"%d" % (script.count(b"\n") + 1))
        output_file.write(script.replace(b"@SHA256@", digest.encode()))
        archive_file.seek(0)
        shutil.copyfileobj(archive_file, output_file)
