"""`[web]`: the web pages and the driver streams."""

import ipaddress
from typing import Annotated

from pydantic import AfterValidator, Field

from pipeline.settings.base import Settings
from pipeline.settings.camera import Port


def _normalize_bind_address(host: str) -> str:
    host = host.strip().lower()
    try:
        return host if host == "localhost" else str(ipaddress.ip_address(host))
    except ValueError:
        raise ValueError(
            f'should be an IP address with no port, such as "0.0.0.0" (got {host[:60]!r})'
        ) from None


class WebSettings(Settings):
    """The web pages and the driver streams."""

    host: Annotated[str, AfterValidator(_normalize_bind_address)] = "127.0.0.1"
    """The address that the pages and streams listen on. "0.0.0.0" opens them to the network."""
    port: Port = 5800
    """The port of the web pages."""
    stream_size_px: Annotated[int, Field(ge=160, le=1920)] = 320
    """The longer side of a driver stream's image."""
    stream_fps: Annotated[float, Field(ge=1, le=120)] = 30.0
    """The maximum frame rate of a stream."""
    stream_mbit_per_s: Annotated[float, Field(ge=0.1, le=1000)] = 3.0
    """The bandwidth limit for all streams and viewers. The field allows 7 Mbit/s per robot."""


def is_loopback(host: str) -> bool:
    """Return whether a host name or address can only refer to this machine."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
