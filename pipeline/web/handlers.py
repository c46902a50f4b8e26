"""Adapters from synchronous functions to aiohttp handlers.

Each function runs on a worker thread. Its parameter names are the request's keys, and pydantic
validates the values against its annotations.
"""

import asyncio
import json
from collections.abc import Callable, Mapping
from typing import NotRequired, TypedDict
from urllib.parse import quote

from aiohttp import WSMsgType, web
from aiohttp.typedefs import Handler
from pydantic import ValidationError, validate_call

from pipeline.client.protocol import HttpStatusError
from pipeline.config.assets import MAX_ASSET_BYTES
from pipeline.errors import WaldoError
from pipeline.settings.base import SettingsError

Responder = Callable[..., Mapping[str, object]]
"""Takes a request's keys as arguments, and returns a JSON-serializable response."""

MAX_JSON_BYTES = 1_000_000
MAX_SOCKETS_PER_ROUTE = 16


class ErrorResponse(TypedDict):
    """`key` and `reason` let a form show the error beside the invalid field."""

    error: str
    key: NotRequired[str]
    reason: NotRequired[str]


def describe_error(error: WaldoError | ValidationError | OSError) -> ErrorResponse:
    if isinstance(error, ValidationError):
        first_error = error.errors()[0]
        return {"error": f"{'.'.join(map(str, first_error['loc']))}: {first_error['msg']}"}
    if isinstance(error, SettingsError):
        return {"error": str(error), "key": error.key, "reason": error.reason}
    return {"error": str(error)}


async def read_json_body(request: web.Request) -> dict[str, object]:
    """Return the JSON object in the request's body. An empty body is an empty object."""
    return _parse_json_object(await _read_body(request, MAX_JSON_BYTES) or b"{}")


def make_json_handler(function: Callable[..., Mapping[str, object] | None]) -> Handler:
    """Return a handler that calls `function` with a GET's query or a POST's JSON body."""
    call_validated = validate_call(function)

    async def handle_request(request: web.Request) -> web.Response:
        is_post = request.method == "POST"
        arguments = await read_json_body(request) if is_post else dict(request.query)
        return web.json_response(await asyncio.to_thread(lambda: call_validated(**arguments)) or {})

    return handle_request


def make_upload_handler(function: Responder) -> Handler:
    """Return a handler that calls `function` with the body's bytes, and the query as keywords."""
    call_validated = validate_call(function)

    async def handle_request(request: web.Request) -> web.Response:
        data, arguments = await _read_body(request, MAX_ASSET_BYTES), dict(request.query)
        return web.json_response(await asyncio.to_thread(lambda: call_validated(data, **arguments)))

    return handle_request


def make_websocket_handler(
    create_responder: Callable[[], Responder],
    throttle_bandwidth: Callable[[int], None] = lambda _: None,
) -> Handler:
    """Return a WebSocket handler that sends one JSON response for each JSON request.

    A page sends its next request only after rendering a response, so a slow one builds no backlog.

    Args:
        create_responder: Called once per connection, so a responder can hold that page's state.
        throttle_bandwidth: Receives the size in bytes of each response sent, and may block.
    """
    sockets: set[web.WebSocketResponse] = set()

    async def handle_request(request: web.Request) -> web.WebSocketResponse:
        if len(sockets) >= MAX_SOCKETS_PER_ROUTE:
            raise HttpStatusError(503, f"{MAX_SOCKETS_PER_ROUTE} pages are already open; close one")
        socket = web.WebSocketResponse(heartbeat=10, compress=False, max_msg_size=MAX_JSON_BYTES)
        sockets.add(socket)
        try:
            await socket.prepare(request)
            responder = validate_call(create_responder())
            async for message in socket:
                if message.type is WSMsgType.TEXT:
                    response = await asyncio.to_thread(_call_responder, responder, message.data)
                    await socket.send_str(response)
                    await asyncio.to_thread(throttle_bandwidth, len(response))
        except ConnectionError:
            pass
        finally:
            sockets.discard(socket)
        return socket

    return handle_request


def make_attachment_headers(file_name: str) -> dict[str, str]:
    """Return the headers that make a browser save the response as `file_name`."""
    quoted_name = quote(file_name, "", errors="replace")
    return {
        "Content-Type": "application/octet-stream",
        "Content-Disposition": f"attachment; filename*=UTF-8''{quoted_name}",
    }


def _call_responder(responder: Responder, request_text: str) -> str:
    try:
        return json.dumps(responder(**_parse_json_object(request_text)))
    except (WaldoError, ValidationError) as error:
        return json.dumps(describe_error(error))


async def _read_body(request: web.Request, max_bytes: int) -> bytes:
    size_error = HttpStatusError(
        413, f"the request body is larger than the limit of {max_bytes / 1e6:g} MB"
    )
    if (request.content_length or 0) > max_bytes:
        raise size_error
    try:
        return await request.clone(client_max_size=max_bytes + 1).read()
    except web.HTTPRequestEntityTooLarge as error:
        raise size_error from error


def _parse_json_object(text: str | bytes) -> dict[str, object]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise WaldoError("the request is not valid JSON") from error
    if not isinstance(value, dict):
        raise WaldoError(f"the request must be a JSON object (got {type(value).__name__})")
    return value
