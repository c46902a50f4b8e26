import json
import socket
import time
import tomllib
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil

from pipeline.imaging.jpeg import encode_jpeg
from tests.support.camera import MjpegCamera
from tests.support.commands import start_waldo, wait_until
from tests.support.pages import (
    CAMERA,
    WebClient,
    read_stream_ports,
    run_coprocessor,
    write_web_config,
)
from tests.support.recordings import render_scene_jpegs
from tests.support.robot import RobotServer
from tests.support.viewers import StreamClient

LAYOUT_PATH = Path(__file__).parents[3] / "deploy" / "elastic-layout.json"


def is_no_camera_image(pixels):
    return pixels[5, 5, 0] > 3 * int(pixels[5, 5, 1])


def test_the_stream_runs_without_a_robot_and_is_advertised_after_each_server_start(tmp_path):
    with (
        RobotServer(started=False) as robot,
        run_coprocessor(write_web_config(tmp_path, robot)) as web_client,
    ):
        (port,) = read_stream_ports(web_client.config)
        with StreamClient(port) as stream_client:
            stream_client.wait_for_image(lambda pixels: pixels.shape == (200, 320, 3))
        robot.start()
        expected = [f"mjpg:http://127.0.0.1:{port}/?action=stream"]
        wait_until(lambda: robot.get_value("/CameraPublisher/front/streams") == expected)
        robot.stop()
        with RobotServer(started=False) as redeployed:
            redeployed.port = robot.port
            redeployed.start()
            wait_until(lambda: redeployed.get_value("/CameraPublisher/front/streams") == expected)
            for widget in json.loads(LAYOUT_PATH.read_text())["tabs"][0]["grid_layout"][
                "containers"
            ]:
                suffix = {"Camera Stream": "/connected", "Alerts": "/.type"}.get(widget["type"], "")
                topic = widget["properties"]["topic"] + suffix
                wait_until(lambda topic=topic: redeployed.get_value(topic) is not None, 10)
        assert WebClient(port).send_request("/", headers={"Host": "other.example"}).status == 403


def test_a_frozen_camera_shows_the_no_camera_image(tmp_path, robot):
    with MjpegCamera(render_scene_jpegs()) as camera:
        config = write_web_config(tmp_path, robot, [{"source": camera.url}])
        with run_coprocessor(config), StreamClient(*read_stream_ports(config)) as stream_client:
            stream_client.wait_for_image(lambda pixels: not is_no_camera_image(pixels))
            camera.frozen = True
            stream_client.wait_for_image(is_no_camera_image)
            camera.frozen = False
            stream_client.wait_for_image(lambda pixels: not is_no_camera_image(pixels))


def test_total_bandwidth_stays_within_the_limit_with_a_stalled_client(tmp_path, robot):
    noise = np.random.default_rng(0).integers(0, 256, (4, 240, 320, 3), np.uint8)
    with ExitStack() as stack:
        camera = stack.enter_context(MjpegCamera(map(encode_jpeg, noise), fps=60))
        cameras = [{"name": name, "source": camera.url} for name in ("front", "back")]
        ports = read_stream_ports(
            stack.enter_context(run_coprocessor(write_web_config(tmp_path, robot, cameras))).config
        )
        maximum_quality_query = "&resolution=1920x1080&fps=120&compression=100"
        stream_clients = [
            stack.enter_context(StreamClient(port, maximum_quality_query)) for port in ports * 2
        ]
        stack.enter_context(StreamClient(ports[0], stalled=True))
        for stream_client in stream_clients:
            stream_client.wait_for_image(lambda pixels: not is_no_camera_image(pixels))
        start_s, initial_bytes = (
            time.monotonic(),
            sum(stream_client.received_bytes for stream_client in stream_clients),
        )
        wait_until(lambda: time.monotonic() - start_s > 3)
        sent_bytes = (
            sum(stream_client.received_bytes for stream_client in stream_clients) - initial_bytes
        )
        assert 8 * sent_bytes / (time.monotonic() - start_s) < 3e6
        for stream_client in stream_clients:
            assert stream_client.wait_for_image().shape == (240, 320, 3)
        robot.wait_for_result(lambda result: True)


def test_a_port_in_use_is_reported_and_bound_when_it_is_released(tmp_path, robot):
    config = write_web_config(tmp_path, robot, [CAMERA])
    ports = [*read_stream_ports(config), tomllib.loads(config.read_text())["web"]["port"]]
    blocking_sockets = [socket.create_server(("127.0.0.1", port)) for port in ports]
    with start_waldo("run", "--config", config):
        for port in ports:
            robot.wait_for_alert(f"cannot listen on 127.0.0.1:{port}")
        assert robot.get_value("/CameraPublisher/front/streams") == []
        robot.wait_for_result()
        for blocking_socket in blocking_sockets:
            blocking_socket.close()
        wait_until(lambda: not any("cannot listen" in alert for alert in robot.get_alerts()))
        assert WebClient(ports[1]).send_request("/").status == 200
        with StreamClient(ports[0]) as stream_client:
            stream_client.wait_for_image()


def test_a_stalled_client_is_disconnected_and_the_fps_parameter_limits_the_rate(tmp_path, robot):
    noise = np.random.default_rng(0).integers(0, 256, (2, 240, 320, 3), np.uint8)
    with (
        MjpegCamera(map(encode_jpeg, noise)) as camera,
        run_coprocessor(write_web_config(tmp_path, robot, [{"source": camera.url}])) as web_client,
    ):
        (port,) = read_stream_ports(web_client.config)

        def count_connections():
            connections = psutil.Process(web_client.process.pid).net_connections()
            return sum(
                connection.laddr.port == port and bool(connection.raddr)
                for connection in connections
            )

        with StreamClient(port, stalled=True), StreamClient(port, "&fps=1") as slow_client:
            start_s = time.monotonic()
            wait_until(lambda: count_connections() == 2)
            wait_until(lambda: count_connections() == 1 or time.sleep(0.2))
            slow_client.wait_for_image()
            assert len(slow_client.jpegs) < time.monotonic() - start_s + 3
