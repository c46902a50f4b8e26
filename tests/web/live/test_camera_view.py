import asyncio
import json
import time
from dataclasses import replace

import aiohttp
import numpy as np
import pytest

from pipeline.errors import WaldoError
from pipeline.imaging.jpeg import encode_jpeg
from pipeline.system.clock import get_time_us
from pipeline.web.live.camera_view import check_snapshot_age
from tests.support.camera import MjpegCamera
from tests.support.commands import wait_until
from tests.support.pages import read_stream_ports, run_coprocessor, write_web_config
from tests.support.recordings import generate_snapshots
from tests.support.viewers import StreamClient


def request_live_views(client, requests, duration_s=0):
    """Send `requests` once, or repeatedly for `duration_s`, and return the responses."""

    async def exchange_messages():
        async with (
            aiohttp.ClientSession() as session,
            session.ws_connect(f"{client.url}/api/live") as socket,
        ):
            responses, end_s = [], time.monotonic() + duration_s
            while not responses or time.monotonic() < end_s:
                for request in requests:
                    await socket.send_str(request)
                    responses.append(await socket.receive_str())
            return responses

    return asyncio.run(exchange_messages())


def test_last_result_of_a_blocked_pipeline_is_not_shown_as_live():
    (snapshot,) = generate_snapshots(1)
    check_snapshot_age(replace(snapshot, done_time_us=get_time_us()))
    with pytest.raises(WaldoError, match="ball has stopped responding"):
        check_snapshot_age(replace(snapshot, done_time_us=get_time_us() - 6_000_000))


def test_live_page_shares_the_stream_bandwidth_limit_on_a_field(tmp_path, robot):
    noise = np.random.default_rng(0).integers(0, 256, (2, 240, 320, 3), np.uint8)
    with (
        MjpegCamera(map(encode_jpeg, noise)) as camera,
        run_coprocessor(write_web_config(tmp_path, robot, [{"source": camera.url}])) as client,
    ):
        robot.set_enabled(False, on_field=True)
        wait_until(
            lambda: (
                json.loads(request_live_views(client, ["{}"])[0]).get("match", {}).get("on_field")
            )
        )
        with StreamClient(*read_stream_ports(client.config)) as stream_client:
            start_s = time.monotonic()
            responses = request_live_views(client, ["{}"], duration_s=3)
            # Throttling follows each response, so the last one is not yet accounted for.
            sent_bytes = stream_client.received_bytes + sum(map(len, responses[:-1]))
            assert 8 * sent_bytes / (time.monotonic() - start_s) < 3e6

        wrong_type, malformed, unknown_camera = map(
            json.loads, request_live_views(client, ['{"camera": 3}', "[", '{"camera": "gone"}'])
        )
        assert (list(wrong_type), list(malformed), unknown_camera["view"]["camera"]) == (
            ["error"],
            ["error"],
            "front",
        )
