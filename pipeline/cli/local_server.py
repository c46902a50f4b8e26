"""The loopback HTTP server of `waldo review` and `waldo label`."""

import signal
import socket
import sys
import time
import webbrowser
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from pipeline.cli.terminal import console
from pipeline.errors import WaldoError

if TYPE_CHECKING:
    from aiohttp.web import RouteDef

_HOST = "127.0.0.1"

add_port_option = click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    help="The page's port. By default, a free one.",
)


def is_interactive() -> bool:
    """Whether the command runs in a terminal rather than in a script."""
    return sys.stdin.isatty() and console.is_terminal


def serve_locally(routes: Iterable["RouteDef"], url_path: str, port: int) -> None:
    """Serve `routes` on loopback until Ctrl-C. If interactive, open `url_path` in a browser."""
    from pipeline.web.auth import Authenticator
    from pipeline.web.server import serve_routes

    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        raise WaldoError(f"port {port} cannot be used; omit --port to get a free one") from error
    # Frame requests compete for the GIL with the comparison of the whole recording.
    sys.setswitchinterval(0.0005)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        listener,
        serve_routes(listener, Authenticator(_HOST), routes),
        suppress(KeyboardInterrupt),
    ):
        url = f"http://{_HOST}:{listener.getsockname()[1]}{url_path}"
        console.print(f"The page is at {url} (Ctrl-C stops).")
        if is_interactive():
            webbrowser.open(url)
        while True:
            time.sleep(60)
