"""The tokens of current logins. They survive a restart, and end at logout or a new password."""

import hmac
import logging
import secrets
import threading
from contextlib import suppress
from pathlib import Path

from pipeline.errors import WaldoError
from pipeline.system.files import read_text, write_atomically
from pipeline.web.password import read_password_hash

MAX_LOGIN_COUNT = 1000
_logger = logging.getLogger(__name__)


class LoginStore:
    """Stores each token's HMAC, keyed by the password's hash, so the file reveals no token."""

    def __init__(self, path: Path | None) -> None:
        """Without `path`, logins last until the process exits."""
        self._path = path
        self._digests: list[str] = []
        self._lock = threading.Lock()
        with suppress(WaldoError):
            self._digests = read_text(path, 100 * MAX_LOGIN_COUNT).split() if path else []

    def create_token(self) -> str:
        """Start a login, and end the oldest one beyond `MAX_LOGIN_COUNT`."""
        token = secrets.token_urlsafe(32)
        with self._lock:
            self._digests = [*self._digests[1 - MAX_LOGIN_COUNT :], _compute_digest(token)]
            try:
                self._write_digests()
            except WaldoError as error:  # A full disk must not prevent deleting recordings.
                _logger.warning("this login lasts only until a restart: %s", error)
        return token

    def is_valid_token(self, token: str) -> bool:
        try:
            return _compute_digest(token) in self._digests
        except WaldoError:
            return False

    def revoke_token(self, token: str) -> None:
        """End a login. Raise if the file cannot be written, as a restart would then revive it."""
        with self._lock:
            if self.is_valid_token(token):
                self._digests.remove(_compute_digest(token))
                self._write_digests()

    def _write_digests(self) -> None:
        if self._path:
            write_atomically(self._path, "\n".join(self._digests).encode())


def _compute_digest(token: str) -> str:
    key = read_password_hash().encode(errors="replace")
    return hmac.digest(key, token.encode(errors="replace"), "sha256").hex()
