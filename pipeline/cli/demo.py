"""`waldo demo`."""

import json
import math
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from rich.console import Group
from rich.live import Live
from rich.table import Table

from pipeline.cli.application import open_application
from pipeline.cli.demo_robot import publish_odometry
from pipeline.cli.options import add_seconds_option
from pipeline.cli.terminal import console
from pipeline.config.root import FIRST_STREAM_PORT, Config, parse_config
from pipeline.messages.localization import POSE_STATUS_DESCRIPTIONS, PoseStatus
from pipeline.networktables.client import NtClient
from pipeline.networktables.factory import create_nt_client
from pipeline.networktables.nt4 import run_loopback_server
from pipeline.settings.camera import FIELD_DEMO_SOURCE
from pipeline.settings.networktables import NetworkTablesSettings
from pipeline.settings.web import WebSettings
from pipeline.sources import field_scene
from pipeline.sources.synthetic import BALL_RADIUS_M
from pipeline.system.sockets import find_free_loopback_port
from pipeline.targets import Field

_MAX_ROW_COUNT = 8
_COLUMN_FORMATS = {
    Field.TRACK_ID: "{:.0f}",
    **dict.fromkeys((Field.X, Field.Y, Field.WIDTH, Field.YAW_LEFT_DEG), "{:.1f}"),
    **dict.fromkeys((Field.X_M, Field.Y_M, Field.SCORE), "{:.2f}"),
}


@click.command()
@add_seconds_option
@click.option("--server", metavar="HOST", help="Publish to this server, such as a simulated robot.")
def command(seconds: float | None, server: str | None) -> None:
    """Drive a robot around a rendered field, and show what a NetworkTables client receives."""
    with ExitStack() as stack:
        # Dashboards connect to port 5810, but a simulator or another demo may be using it.
        networktables = NetworkTablesSettings.from_address(
            server or f"127.0.0.1:{find_free_loopback_port(5810)}"
        )
        directory = Path(stack.enter_context(TemporaryDirectory(prefix="waldo-demo-")))
        config = _make_demo_config(networktables, directory)
        if not server:
            stack.enter_context(run_loopback_server(networktables.addresses[0][1]))
        console.print(
            "NetworkTables server: {}:{}. Ctrl-C stops.".format(*networktables.addresses[0])
        )
        coprocessor = stack.enter_context(open_application(config))
        client = create_nt_client(networktables, "waldo-demo-client")
        stack.callback(client.close)
        if not server:  # Another server's robot program publishes its own odometry.
            odometry_client = create_nt_client(networktables, "waldo-demo-robot")
            stack.callback(odometry_client.close)
            stack.enter_context(publish_odometry(odometry_client))
        live = stack.enter_context(Live(console=console, auto_refresh=False))
        display = _ResultDisplay(client, config.cameras[0].topic_root, live)
        coprocessor.add_tick_callback(display.refresh_table)
        coprocessor.run(seconds)


def _make_demo_config(networktables: NetworkTablesSettings, directory: Path) -> Config:
    """Return the config, and write the scene's calibration to `directory`."""
    lens = field_scene.FieldScene().calibration
    calibration = {
        "camera_matrix": [[lens.fx, 0, lens.cx], [0, lens.fy, lens.cy], [0, 0, 1]],
        "distortion": lens.distortion,
        "image_size": lens.size,
    }
    calibration_path = directory / "demo.json"
    calibration_path.write_text(json.dumps(calibration), encoding="utf-8")
    camera = {
        "name": "demo",
        "source": FIELD_DEMO_SOURCE,
        "calibration": str(calibration_path),
        "mount": field_scene.MOUNT,
        "concurrent_pipelines": ["tags"],
        "stream_port": find_free_loopback_port(FIRST_STREAM_PORT),
    }
    target = {"height_m": BALL_RADIUS_M, "size_m": 2 * BALL_RADIUS_M, "sort": "nearest"}
    pipelines = [
        {"name": "ball", "detector": "blob", "input": {"channel": "yellow"}, "target": target},
        {"name": "edge", "detector": "edge"},
        {"name": "tags", "detector": "apriltag"},
    ]
    return parse_config(
        {
            "networktables": networktables,
            "field": {"layout": field_scene.LAYOUT_NAME},
            "camera": camera,
            "pipeline": pipelines,
            "web": {"port": find_free_loopback_port(WebSettings().port)},
        }
    )


def _format_pose(values: list[float]) -> str:
    """Describe a value of the `pose` topic."""
    _, header_length, tag_length, tag_count, _, _, status, x_m, y_m = values[:9]
    if not tag_count:
        return f"no pose, because {POSE_STATUS_DESCRIPTIONS[PoseStatus(int(status))]}"
    yaw_deg, std_x_m, std_y_m = values[12:15]
    tag_ids = ", ".join(f"{each:.0f}" for each in values[int(header_length) :: int(tag_length)])
    return (
        f"x {x_m:.2f} m, y {y_m:.2f} m (std {1000 * math.hypot(std_x_m, std_y_m):.1f} mm), "
        f"yaw {yaw_deg:.1f} degrees, from tags {tag_ids}"
    )


class _ResultDisplay:
    """Displays the latest `frame` and `pose` values received from the server."""

    def __init__(self, client: NtClient, topic_root: str, live: Live) -> None:
        self._client, self._live = client, live
        self._topic, self._pose_topic = f"{topic_root}/frame", f"{topic_root}/pose"
        self._result_count, self._pose_line = 0, ""
        client.subscribe(self._topic)
        client.subscribe(self._pose_topic)

    def refresh_table(self) -> None:
        updates = self._client.read_updates()
        frame_values = [value for topic, value, _ in updates if topic == self._topic]
        if poses := [value for topic, value, _ in updates if topic == self._pose_topic]:
            self._pose_line = f"{self._pose_topic}: {_format_pose(poses[-1])}"
        self._result_count += len(frame_values)
        if not frame_values:
            return
        _, header_length, target_length, target_count, _, latency_ms, _ = frame_values[-1][:7]
        table = Table(
            title=f"{self._topic}, as a client receives it",
            caption=f"{self._result_count} results, {latency_ms:.1f} ms after capture",
        )
        for field in _COLUMN_FORMATS:
            table.add_column(field.name.lower(), justify="right")
        for index in range(min(int(target_count), _MAX_ROW_COUNT)):
            target = frame_values[-1][int(header_length + index * target_length) :]
            table.add_row(
                *(template.format(target[field]) for field, template in _COLUMN_FORMATS.items())
            )
        self._live.update(Group(table, self._pose_line), refresh=True)
