"""Package the running Waldo as a wheel, from either a checkout or an installed distribution."""

import base64
import hashlib
import io
import zipfile
from importlib import metadata
from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_PACKAGED_FILES_DIRECTORY = _PACKAGE_DIRECTORY / "deployment" / "files"
"""Where a wheel stores the installer files that a checkout has at its root."""
_WHEEL_METADATA = (
    b"Wheel-Version: 1.0\nGenerator: waldo\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
)
_ZIP_SYSTEM_UNIX = 3


def read_installer_files() -> dict[str, bytes]:
    """Return the installer's files and constraints.txt, with the LF endings that a shell needs."""
    is_installed = _PACKAGED_FILES_DIRECTORY.is_dir()
    root = _PACKAGED_FILES_DIRECTORY if is_installed else _PACKAGE_DIRECTORY.parent
    paths = [root / "constraints.txt", root / "deploy/install.sh"]
    return {
        path.relative_to(root).as_posix(): path.read_bytes().replace(b"\r\n", b"\n")
        for path in [*paths, *_list_files(root / "deploy/system")]
    }


def build_waldo_wheel() -> tuple[str, bytes]:
    """Return the wheel's file name and contents. The build is reproducible."""
    distribution = metadata.distribution("waldo-vision")
    stem = f"waldo_vision-{distribution.version}"
    members = {
        path.relative_to(_PACKAGE_DIRECTORY.parent).as_posix(): path.read_bytes()
        for path in _list_files(_PACKAGE_DIRECTORY)
    }
    for name, data in read_installer_files().items():
        members[f"pipeline/deployment/files/{name}"] = data
    for name in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
        members[f"{stem}.dist-info/{name}"] = (distribution.read_text(name) or "").encode()
    members[f"{stem}.dist-info/WHEEL"] = _WHEEL_METADATA
    record = "".join(
        f"{name},sha256={_compute_record_hash(data)},{len(data)}\n"
        for name, data in sorted(members.items())
    )
    members[f"{stem}.dist-info/RECORD"] = f"{record}{stem}.dist-info/RECORD,,\n".encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in sorted(members.items()):
            member = zipfile.ZipInfo(name)
            # Fixed attributes make a wheel built on Windows identical.
            member.create_system, member.external_attr = _ZIP_SYSTEM_UNIX, 0o100644 << 16
            archive.writestr(member, data)
    return f"{stem}-py3-none-any.whl", buffer.getvalue()


def compute_release_id() -> str:
    """Hash the code and the constraints. `waldo deploy` skips the upload if the hashes match."""
    _, wheel_data = build_waldo_wheel()
    return hashlib.sha256(wheel_data).hexdigest()[:16]


def _list_files(directory: Path) -> list[Path]:
    paths = (path for path in directory.rglob("[!.]*") if path.is_file())
    return [path for path in paths if path.parent.name != "__pycache__"]


def _compute_record_hash(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
