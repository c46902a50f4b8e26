"""Password storage and verification.

The file holds a salt and the SHA-256 of the password's scrypt key.
"""

import hashlib
import hmac
import json
import os
import secrets
import sys
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import click

from pipeline.errors import WaldoError
from pipeline.system.files import read_text, replace_atomically

_FILE_VERSION = 1
MIN_PASSWORD_LENGTH, MAX_PASSWORD_LENGTH = 8, 1000


class _PasswordRecord(NamedTuple):
    salt: str
    key_hash: str


def get_password_path() -> Path:
    """Return the hash file's path: separate from the config and recordings, which get shared."""
    default_path = Path(click.get_app_dir("waldo")) / "password.json"
    return Path(os.environ.get("WALDO_PASSWORD_FILE") or default_path)


def is_password_set() -> bool:
    return get_password_path().exists()


def set_password(password: str) -> None:
    """Set or replace the password."""
    if not MIN_PASSWORD_LENGTH <= len(password) <= MAX_PASSWORD_LENGTH:
        raise WaldoError(
            f"the password must have from {MIN_PASSWORD_LENGTH} to {MAX_PASSWORD_LENGTH} "
            f"characters (got {len(password)})"
        )
    salt = secrets.token_hex(16)
    record = {"version": _FILE_VERSION, "salt": salt, "hash": _hash_password(password, salt)}
    with replace_atomically(get_password_path()) as temporary_path:
        temporary_path.touch(0o600)
        temporary_path.write_text(json.dumps(record) + "\n", encoding="utf-8")
        if sys.platform != "win32":
            # Under sudo, the service's user must still be able to read the file.
            with suppress(PermissionError):
                os.chown(temporary_path, temporary_path.parent.stat().st_uid, -1)


def verify_password(password: str) -> bool:
    """Return whether `password` is correct."""
    record = _read_record()
    key_hash = _hash_password(password[: MAX_PASSWORD_LENGTH + 1], record.salt)
    return hmac.compare_digest(key_hash.encode(), record.key_hash.encode(errors="replace"))


def read_password_hash() -> str:
    """Return the stored hash, which changes each time that a password is set."""
    return _read_record().key_hash


def _read_record() -> _PasswordRecord:
    path = get_password_path()
    with suppress(ValueError, KeyError, TypeError):
        record = json.loads(read_text(path, 10_000))
        if record["version"] == _FILE_VERSION:
            return _PasswordRecord(str(record["salt"]), str(record["hash"]))
    raise WaldoError(f"{path} is corrupt or from a newer Waldo; run `waldo password` again")


def _hash_password(password: str, salt: str) -> str:
    # Keyboards and terminals differ in how they compose accented characters.
    normalized = unicodedata.normalize("NFKC", password).encode(errors="replace")
    key = hashlib.scrypt(normalized, salt=salt.encode(), n=2**14, r=8, p=1, dklen=32)
    return hashlib.sha256(key.hex().encode()).hexdigest()
