"""Authentication, and protection against cross-site requests.

On a server that listens on the network, every API route requires the password unless it is
registered with `allow_anonymous`. On loopback, none does. Cross-site requests are always rejected.
"""

import asyncio
import time
from collections import deque
from pathlib import Path
from typing import TypedDict

from aiohttp import web
from aiohttp.typedefs import Handler

from pipeline.client.protocol import CSRF_HEADER, LOGIN_COOKIE, HttpStatusError
from pipeline.settings.web import is_loopback
from pipeline.web.handlers import read_json_body
from pipeline.web.logins import LoginStore
from pipeline.web.password import is_password_set, verify_password

MAX_FAILED_LOGINS_PER_MINUTE = 10
_COOKIE_MAX_AGE_S = 365 * 24 * 3600
_NO_PASSWORD_MESSAGE = (
    "no password is set, so nothing can be changed; run `waldo password` on the coprocessor"
)
_CROSS_SITE_MESSAGE = "cross-site requests are not allowed; use Waldo's own pages"


class LoginState(TypedDict):
    local: bool
    """The server listens on loopback only."""
    allowed: bool
    """The requester may use the protected routes."""
    set: bool
    """A password is set."""


class Authenticator:
    """Authorizes the requests of the server that listens on `host`."""

    def __init__(self, host: str, logins_path: Path | None = None) -> None:
        self._logins = LoginStore(logins_path)
        self._is_loopback = is_loopback(host)
        self._anonymous_handlers: list[Handler] = [
            self._get_login_state,
            self._log_in,
            self._log_out,
        ]
        self._failed_logins: deque[tuple[float, str | None]] = deque(maxlen=1000)
        """The monotonic time and the remote address of each."""
        self._login_lock = asyncio.Lock()

    def allow_anonymous(self, handler: Handler) -> Handler:
        """Exempt a read-only handler from the password, and return it."""
        self._anonymous_handlers.append(handler)
        return handler

    def get_routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/login", self._get_login_state),
            web.post("/api/login", self._log_in),
            web.post("/api/logout", self._log_out),
        ]

    def authorize_request(self, request: web.Request) -> None:
        """Raise HttpStatusError (401 or 403) unless the request is permitted."""
        # DNS rebinding: a site that resolves its own name to 127.0.0.1 passes the origin check.
        if self._is_loopback and not is_loopback(request.url.host or ""):
            raise HttpStatusError(403, "open this page at localhost or 127.0.0.1")
        server_origin = f"{request.scheme}://{request.host}"
        is_cross_origin = request.headers.get("Origin", server_origin) != server_origin
        is_mutating = request.method not in ("GET", "HEAD")
        if is_cross_origin or (is_mutating and CSRF_HEADER not in request.headers):
            raise HttpStatusError(403, _CROSS_SITE_MESSAGE)
        if not request.path.startswith("/api/"):
            return
        if request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site"):
            raise HttpStatusError(403, _CROSS_SITE_MESSAGE)
        requires_login = request.match_info.handler not in self._anonymous_handlers
        if requires_login and not self._is_authenticated(request):
            raise HttpStatusError(
                401, "log in first" if is_password_set() else _NO_PASSWORD_MESSAGE
            )

    def _is_authenticated(self, request: web.Request) -> bool:
        token = request.cookies.get(LOGIN_COOKIE, "")
        return self._is_loopback or self._logins.is_valid_token(token)

    async def _get_login_state(self, request: web.Request) -> web.Response:
        allowed = self._is_authenticated(request)
        state = LoginState(local=self._is_loopback, allowed=allowed, set=is_password_set())
        return web.json_response(state)

    async def _log_in(self, request: web.Request) -> web.Response:
        password = str((await read_json_body(request)).get("password", ""))
        if not is_password_set():
            raise HttpStatusError(401, _NO_PASSWORD_MESSAGE)
        # Serialized, so concurrent attempts can neither occupy every core nor evade the rate limit.
        async with self._login_lock:
            window_start_s = time.monotonic() - 60
            failure_count = sum(
                time_s > window_start_s and address == request.remote
                for time_s, address in self._failed_logins
            )
            if failure_count >= MAX_FAILED_LOGINS_PER_MINUTE:
                raise HttpStatusError(429, "too many failed logins; wait a minute")
            if not await asyncio.to_thread(verify_password, password):
                self._failed_logins.append((time.monotonic(), request.remote))
                raise HttpStatusError(401, "incorrect password")
        token = await asyncio.to_thread(self._logins.create_token)
        response = web.json_response({})
        response.set_cookie(
            LOGIN_COOKIE, token, max_age=_COOKIE_MAX_AGE_S, httponly=True, samesite="Strict"
        )
        return response

    async def _log_out(self, request: web.Request) -> web.Response:
        await asyncio.to_thread(self._logins.revoke_token, request.cookies.get(LOGIN_COOKIE, ""))
        response = web.json_response({})
        response.del_cookie(LOGIN_COOKIE)
        return response
