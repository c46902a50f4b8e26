"""Assembles the routes of all the coprocessor's pages into one server."""

import socket
from collections.abc import Mapping
from contextlib import AbstractContextManager

from pipeline.live.coprocessor import Coprocessor
from pipeline.sinks.stream.bandwidth import BandwidthLimiter
from pipeline.web.auth import Authenticator
from pipeline.web.live.calibration_routes import CalibrationRoutes
from pipeline.web.live.camera_routes import CameraRoutes
from pipeline.web.live.candidate_routes import CandidateRoutes
from pipeline.web.live.config_session import ConfigSession
from pipeline.web.live.playground_routes import PlaygroundRoutes
from pipeline.web.live.recording_routes import RecordingRoutes
from pipeline.web.live.settings_routes import SettingsRoutes
from pipeline.web.live.snapshot_buffer import SnapshotBuffer
from pipeline.web.live.traffic_limiter import TrafficLimiter
from pipeline.web.server import make_page_route, serve_routes


def serve_pages(
    coprocessor: Coprocessor,
    snapshot_buffers: Mapping[str, SnapshotBuffer],
    bandwidth_limiter: BandwidthLimiter,
    listener: socket.socket,
) -> AbstractContextManager[None]:
    """Serve the pages on `listener` until the context exits."""
    # The service cannot write to the directory of the password file.
    logins_path = coprocessor.config.path and coprocessor.config.directory / ".logins"
    authenticator = Authenticator(listener.getsockname()[0], logins_path)
    session = ConfigSession(coprocessor)
    traffic_limiter = TrafficLimiter(coprocessor, snapshot_buffers, bandwidth_limiter)
    cameras = CameraRoutes(coprocessor, snapshot_buffers, session, traffic_limiter)
    settings = SettingsRoutes(coprocessor, session, traffic_limiter)
    playground = PlaygroundRoutes(coprocessor, snapshot_buffers, settings, traffic_limiter)
    routes = [
        make_page_route("/", "live"),
        make_page_route("/calibrate", "calibrate"),
        make_page_route("/playground", "playground"),
        make_page_route("/recordings", "recordings"),
        *cameras.get_routes(authenticator),
        *settings.get_routes(),
        *CandidateRoutes(coprocessor, session).get_routes(),
        *CalibrationRoutes(coprocessor, snapshot_buffers, session, traffic_limiter).get_routes(),
        *playground.get_routes(authenticator),
        *RecordingRoutes(coprocessor, traffic_limiter).get_routes(),
    ]
    return serve_routes(listener, authenticator, routes)
