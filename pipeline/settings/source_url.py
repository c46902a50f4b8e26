"""Validation of a camera's URL, and removal of the credentials that it may contain."""

import re
from urllib.parse import urlsplit

REDACTED = "***"
_URL_WITHOUT_SCHEME = re.compile(r"^[^/\\]{2,}:[^\\]*@|\?\w+=|^https?:", re.IGNORECASE)


def check_source_url(source: str) -> None:
    """Raise ValueError for a malformed URL. The message never quotes it."""
    if "://" not in source and not _URL_WITHOUT_SCHEME.search(source):
        return
    try:
        url = urlsplit(source)
        is_valid = url.scheme == "http" and bool(url.hostname) and url.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise ValueError("a camera's URL must be an MJPEG stream at http://HOST:PORT/PATH")


def redact_source(source: str, *, keep_plain_path: bool = False) -> str:
    """Reduce a URL to its host and port. Cameras take credentials in each of the other parts.

    Args:
        source: A valid `source` setting. Anything but a URL is returned unchanged.
        keep_plain_path: Keep a path that has no parameters, for a page that needs the password.
    """
    if "://" not in source:
        return source
    url = urlsplit(source)
    user_info, _, address = url.netloc.rpartition("@")
    remainder = source.partition(url.netloc)[2]
    if "@" in remainder:  # With an unescaped / in the password, `address` is the user info.
        address = REDACTED
    path = url.path if keep_plain_path and re.fullmatch(r"[\w./-]*", url.path) else "/"
    if address == REDACTED or remainder not in ("", path):
        remainder = f"/{REDACTED}" if path == "/" or address == REDACTED else f"{path}?{REDACTED}"
    return f"http://{f'{REDACTED}@' if user_info else ''}{address}{remainder}"
