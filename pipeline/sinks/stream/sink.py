"""One camera's driver stream: its encoder, HTTP server and discovery topics."""

import time

from pipeline.messages.result import Snapshot
from pipeline.networktables.client import NtClient
from pipeline.settings.networktables import NetworkTablesSettings
from pipeline.settings.web import WebSettings
from pipeline.sinks.networktables.status import TablePublisher
from pipeline.sinks.stream.bandwidth import BandwidthLimiter
from pipeline.sinks.stream.camera_publisher import list_stream_hosts, make_stream_topic_values
from pipeline.sinks.stream.encoder import StreamEncoder
from pipeline.sinks.stream.server import StreamServer
from pipeline.system.alerts import AlertRegistry
from pipeline.system.sockets import open_listener

_REFRESH_INTERVAL_S = 2.0
"""A port in use may be released, and the radio's DHCP lease may arrive long after boot."""


class DriverStream:
    """A sink, whose `refresh_state` must be called several times per second."""

    def __init__(
        self,
        camera_name: str,
        port: int,
        web: WebSettings,
        networktables: NetworkTablesSettings,
        bandwidth_limiter: BandwidthLimiter,
        client: NtClient,
        alerts: AlertRegistry,
    ) -> None:
        self._camera_name, self._port = camera_name, port
        self._web, self._networktables = web, networktables
        self._alerts = alerts
        self._encoder = StreamEncoder(web, bandwidth_limiter)
        self._discovery_publisher = TablePublisher(client, f"/CameraPublisher/{camera_name}")
        self._server: StreamServer | None = None
        self._frame_size = 4, 3
        self._next_refresh_s = 0.0
        self._ensure_server()

    def send(self, snapshot: Snapshot) -> None:
        """See `Sink`."""
        if snapshot.frame is not None:
            self._frame_size = snapshot.result.width, snapshot.result.height
        self._encoder.send(snapshot)

    def close(self) -> None:
        """See `Sink`."""
        self._encoder.close()
        if self._server is not None:
            self._server.close()

    def refresh_state(self) -> None:
        """Detect a blocked camera loop, retry the port, and update the discovery topics."""
        self._encoder.check_snapshot_timeout()
        if time.monotonic() < self._next_refresh_s:
            return
        self._next_refresh_s = time.monotonic() + _REFRESH_INTERVAL_S
        self._ensure_server()
        web = self._web
        # Advertising a port that another program holds would show drivers that program's stream.
        hosts = list_stream_hosts(web.host, self._networktables) if self._server else []
        width, height = (
            round(side * web.stream_size_px / max(self._frame_size)) for side in self._frame_size
        )
        mode = f"{width}x{height} MJPEG {web.stream_fps:g} fps"
        self._discovery_publisher.publish_values(
            make_stream_topic_values(self._camera_name, hosts, self._port, mode)
        )

    def _ensure_server(self) -> None:
        if self._server is None:
            service_name = f"the stream of camera {self._camera_name}"
            listener = open_listener(self._web.host, self._port, service_name, self._alerts)
            self._server = StreamServer(listener, self._encoder) if listener else None
