"""The HTTP server, which runs on a background thread."""

import asyncio
import socket
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from pipeline.client.protocol import HttpStatusError
from pipeline.errors import WaldoError
from pipeline.web.auth import Authenticator
from pipeline.web.handlers import MAX_SOCKETS_PER_ROUTE, describe_error

_STATIC_DIRECTORY = Path(__file__).parent / "static"
_RESPONSE_HEADERS = {
    # Injected markup cannot run a script, and no other site can embed a page in a frame.
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def make_page_route(url_path: str, page_name: str) -> web.RouteDef:
    """Return the route that serves `static/<page_name>.html` at `url_path`."""

    async def handle_request(_: web.Request) -> web.FileResponse:
        return web.FileResponse(_STATIC_DIRECTORY / f"{page_name}.html")

    return web.get(url_path, handle_request)


@contextmanager
def serve_routes(
    listener: socket.socket, authenticator: Authenticator, routes: Iterable[web.RouteDef]
) -> Iterator[None]:
    """Serve `routes`, the static files and the login routes until the context exits."""
    started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = Future()

    async def run_server() -> None:
        # Each open WebSocket may block one worker while it waits for the next frame.
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(3 * MAX_SOCKETS_PER_ROUTE))
        application = _create_application(authenticator, routes)
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.05)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        stop_event = asyncio.Event()
        started.set_result((loop, stop_event))
        await stop_event.wait()
        await runner.cleanup()

    def run_event_loop() -> None:
        try:
            asyncio.run(run_server())
        except Exception as error:
            started.set_exception(error)

    thread = threading.Thread(target=run_event_loop, name="web server", daemon=True)
    thread.start()
    loop, stop_event = started.result()
    try:
        yield
    finally:
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(stop_event.set)
        thread.join(2)


def _create_application(
    authenticator: Authenticator, routes: Iterable[web.RouteDef]
) -> web.Application:
    @web.middleware
    async def dispatch_request(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            authenticator.authorize_request(request)
            return await handler(request)
        except (WaldoError, ValidationError) as error:
            status = error.status if isinstance(error, HttpStatusError) else 400
            return web.json_response(describe_error(error), status=status)
        except OSError as error:  # A removed or read-only disk, or a client that disconnected.
            return web.json_response(describe_error(error), status=500)

    async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_RESPONSE_HEADERS)

    application = web.Application(middlewares=[dispatch_request])
    application.on_response_prepare.append(add_headers)
    static_route = web.static("/static", _STATIC_DIRECTORY)
    application.add_routes([*authenticator.get_routes(), *routes, static_route])
    return application
