"""Listening sockets on ports that may be in use."""

import os
import socket

from pipeline.system.alerts import AlertRegistry


def open_listener(
    host: str, port: int, service_name: str, alerts: AlertRegistry
) -> socket.socket | None:
    """Return a listening socket, or set an alert and return None. Call it again to retry."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        message = f"{service_name} cannot listen on {host}:{port} ({reason}); retrying"
        alerts.set_alert(service_name, message)
        return None
    alerts.set_alert(service_name, None)
    return listener


def find_free_loopback_port(preferred_port: int) -> int:
    """Return `preferred_port` if it is free on loopback, or else any free port."""
    try:
        probe = socket.create_server(("127.0.0.1", preferred_port))
    except OSError:
        probe = socket.create_server(("127.0.0.1", 0))
    with probe:
        port: int = probe.getsockname()[1]
        return port


def format_http_url(host: str, port: int) -> str:
    """Return the URL of an HTTP server, without a trailing slash."""
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
