"""The client of a coprocessor's HTTP API."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException, HTTPResponse
from http.cookies import SimpleCookie
from urllib.parse import urlencode, urlsplit

from pipeline.client.protocol import CSRF_HEADER, LOGIN_COOKIE, HttpStatusError
from pipeline.errors import WaldoError
from pipeline.settings.web import WebSettings

_MAX_JSON_RESPONSE_BYTES = 50_000_000
_TRUNCATED_RESPONSE_MESSAGE = "the connection closed before the end of the response"


class ConnectionLostError(WaldoError):
    """The coprocessor is unreachable, or the connection dropped."""


class CoprocessorClient:
    """Logs in before its first request, and calls `get_password` only if a password is required."""

    def __init__(
        self, address: str, get_password: Callable[[], str], timeout_s: float = 10
    ) -> None:
        """`address` is HOST, HOST:PORT or the URL of the live page."""
        address = address.strip()
        try:
            url = urlsplit(address if "//" in address else f"//{address}")
            self._host, self._port = url.hostname or "", url.port or WebSettings().port
        except ValueError:
            self._host = ""
        if not self._host or any(character <= " " for character in self._host):
            raise WaldoError(f"{address!r:.80} is not a valid address; use HOST or HOST:PORT")
        self.address = f"{self._host}:{self._port}"
        self._get_password, self._timeout_s = get_password, timeout_s
        self._headers = {CSRF_HEADER: "1"}

    def request_json(
        self, path: str, body: Mapping[str, object] | bytes | None = None, **query: str
    ) -> dict[str, object]:
        """Send a GET to `/api/<path>`, or a POST if there is a `body`, and parse the response."""
        data = json.dumps(body).encode() if isinstance(body, Mapping) else body
        with self.open_response(path, query, data) as response:
            return self._read_json(response)

    @contextmanager
    def open_response(
        self,
        path: str,
        query: dict[str, str],
        body: bytes | None = None,
        headers: dict[str, str] | None = None,
    ) -> Iterator[HTTPResponse]:
        """Yield a successful response, to be read with `read_chunk`."""
        if "Cookie" not in self._headers:
            self._log_in()
        with self._send_request(f"{path}?{urlencode(query)}", body, headers or {}) as response:
            yield response

    def read_chunk(self, response: HTTPResponse, max_bytes: int) -> bytes:
        """Return up to `max_bytes` of the body, or b"" at its end."""
        with self._translate_connection_errors():
            chunk = response.read(max_bytes)
            if not chunk and response.length:
                raise ConnectionResetError(_TRUNCATED_RESPONSE_MESSAGE)
            return chunk

    def _log_in(self) -> None:
        with self._send_request("login", None, {}) as response:
            login_state = self._read_json(response)
        token = ""
        if not login_state.get("allowed"):
            password = self._get_password() if login_state.get("set") else ""
            body = json.dumps({"password": password}).encode()
            with self._send_request("login", body, {}) as response:
                morsel = SimpleCookie(response.getheader("Set-Cookie", "")).get(LOGIN_COOKIE)
                token = morsel.value if morsel else ""
        self._headers["Cookie"] = f"{LOGIN_COOKIE}={token}"

    @contextmanager
    def _send_request(
        self, path: str, body: bytes | None, headers: dict[str, str]
    ) -> Iterator[HTTPResponse]:
        with closing(HTTPConnection(self._host, self._port, timeout=self._timeout_s)) as connection:
            with self._translate_connection_errors():
                method = "GET" if body is None else "POST"
                connection.request(method, f"/api/{path}", body, self._headers | headers)
                response = connection.getresponse()
            if response.status >= 300:
                reason = self._read_json(response).get("error", response.reason)
                raise HttpStatusError(response.status, f"{self.address}: {reason}")
            yield response

    def _read_json(self, response: HTTPResponse) -> dict[str, object]:
        with self._translate_connection_errors():
            data = response.read(_MAX_JSON_RESPONSE_BYTES)
            if response.length:
                raise ConnectionResetError(_TRUNCATED_RESPONSE_MESSAGE)
        try:
            return dict(json.loads(data))
        except (ValueError, TypeError, RecursionError) as error:
            raise WaldoError(
                f"the response from {self.address} is not a JSON object; "
                "check that this is the address of Waldo's web server"
            ) from error

    @contextmanager
    def _translate_connection_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, HTTPException, UnicodeError) as error:
            reason = getattr(error, "strerror", None) or error
            hint = 'check that it is on, and that its config has host = "0.0.0.0" under [web]'
            raise ConnectionLostError(f"cannot reach {self.address} ({reason}); {hint}") from error
