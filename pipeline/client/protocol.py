"""Constants and types shared by the HTTP server and its clients."""

from typing import TypedDict

from pipeline.errors import WaldoError

API_VERSION = 1
"""The version of the routes that `waldo pull` uses."""
LOGIN_COOKIE = "waldo_login"
CSRF_HEADER = "X-Waldo"
"""A cross-origin page needs a CORS preflight to send this header, which the server never grants."""
IN_MATCH_STATUS = 423
"""The HTTP status (Locked) of a download that is requested during a match."""


class MessageResponse(TypedDict):
    """A confirmation that the page shows to the user."""

    message: str


class HttpStatusError(WaldoError):
    """An error with a specific HTTP status. The server maps any other WaldoError to 400."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
