"""cscore sources and sinks. A `cscore.CvSource` substitutes for a USB camera."""

import threading

import cscore
import numpy as np
import pytest
from cscore import VideoMode

from pipeline.settings.camera import CameraSettings
from pipeline.sources import video_modes
from pipeline.sources.cscore_camera import HttpCamera
from pipeline.sources.cscore_sink import DecodingSink, create_sink
from pipeline.sources.usb_camera import UsbCamera
from pipeline.system.clock import get_time_us
from tests.support.camera import MjpegCamera
from tests.support.commands import wait_until
from tests.support.recordings import render_scene_jpegs

FORMAT = VideoMode.PixelFormat


def make_settings(**settings):
    return CameraSettings(**{"name": "front", "source": "0", **settings})


def test_http_camera_returns_original_jpeg_and_never_a_stale_frame():
    with MjpegCamera(render_scene_jpegs(1)) as server:
        camera = HttpCamera(make_settings(source=server.url))
        frame = wait_until(lambda: camera.read_frame(0.2))
        assert frame.data == server.jpegs[0]
        assert 0 <= get_time_us() - frame.capture_time_us < 1_000_000

        server.jpegs = render_scene_jpegs(1, (320, 240))
        assert (
            wait_until(lambda: (f := camera.read_frame(0.2)) and f.width == 320 and f).data
            == server.jpegs[0]
        )
        server.frozen = True
        wait_until(lambda: camera.read_frame(0.2) is None)
        assert [camera.read_frame(0.02) for _ in range(3)] == [None] * 3
        camera.close()


@pytest.mark.parametrize("make_sink", [create_sink, DecodingSink])
@pytest.mark.parametrize(
    ("pixel_format", "input_pixel", "expected_rgb"),
    [(FORMAT.kBGR, (10, 20, 200), (200, 20, 10)), (FORMAT.kGray, 90, (90, 90, 90))],
)
def test_uncompressed_frames_are_converted_to_rgb(
    make_sink, pixel_format, input_pixel, expected_rgb
):
    camera = cscore.CvSource("plain", pixel_format, 64, 48, 30)
    sink, stop_event = make_sink(camera), threading.Event()

    def send_frames():
        while not stop_event.wait(0.01):
            camera.putFrame(np.full((48, 64, *np.shape(input_pixel)), input_pixel, np.uint8))

    sender = threading.Thread(target=send_frames)
    sender.start()
    try:
        frame = wait_until(lambda: sink.grab_frame(0.2))
    finally:
        stop_event.set()
        sender.join()
    assert (frame.decode(color=True).pixels == expected_rgb).all()
    wait_until(lambda: sink.grab_frame(0.05) is None)
    sink.close()


def test_missing_usb_camera_returns_no_frame_and_reports_its_path():
    camera = UsbCamera(make_settings(source="/dev/v4l/by-path/nothing-here"))
    assert camera.read_frame(0.01) is None
    assert "nothing-here" in camera.failure_reason


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "1280x800 at 120 fps (MJPEG)"),
        ({"fps": 30}, "1280x800 at 30 fps (MJPEG)"),
        ({"fps": 200}, "320x240 at 200 fps (MJPEG)"),
        ({"width": 1280, "height": 800, "fps": 15}, "1280x800 at 30 fps (MJPEG)"),
        ({"width": 640, "height": 480}, "640x480 at 30 fps (YUYV)"),
        ({"width": 1280, "height": 720, "fps": 100}, "1280x800 at 120 fps (MJPEG)"),
    ],
)
def test_closest_video_mode_is_selected(settings, expected):
    modes = [
        VideoMode(FORMAT.kMJPEG, 320, 240, 200),
        VideoMode(FORMAT.kYUYV, 640, 480, 30),
        VideoMode(FORMAT.kYUYV, 1280, 800, 10),
        VideoMode(FORMAT.kMJPEG, 1280, 800, 30),
        VideoMode(FORMAT.kMJPEG, 1280, 800, 120),
    ]
    assert (
        video_modes.describe_mode(video_modes.select_mode(modes, make_settings(**settings)))
        == expected
    )
