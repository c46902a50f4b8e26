import time

import pytest

from pipeline.imaging.frame import Frame
from pipeline.settings.web import WebSettings
from pipeline.sinks.stream.bandwidth import BandwidthLimiter
from pipeline.sinks.stream.encoder import StreamEncoder
from tests.support.commands import wait_until


@pytest.fixture
def encoder():
    encoder = StreamEncoder(WebSettings(), BandwidthLimiter(3))
    yield encoder
    encoder.close()


def test_nothing_is_encoded_without_a_subscriber(encoder, snapshot):
    def send_snapshots(duration_s):
        for _ in range(round(duration_s / 0.005)):
            encoder.send(snapshot)
            time.sleep(0.005)

    send_snapshots(0.1)
    assert encoder.encoded_count == 0
    with encoder.subscribe():
        encoder.send(snapshot)
        wait_until(lambda: encoder.encoded_count)
    send_snapshots(0.1)
    assert encoder.encoded_count == 1


def test_subscribers_share_one_jpeg(encoder, snapshot):
    with encoder.subscribe() as first, encoder.subscribe() as second:
        encoder.send(snapshot)
        assert next(first) is next(second)
    assert encoder.encoded_count == 1


def test_a_snapshot_timeout_shows_the_no_camera_image(encoder):
    with encoder.subscribe() as jpegs:
        encoder.check_snapshot_timeout()
        red, green, _ = Frame.from_jpeg(next(jpegs)).decode(color=True).pixels[5, 5]
    assert red > 3 * green
