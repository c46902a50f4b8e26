"""The live page's routes for camera views, status and commands."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import TypedDict

from aiohttp import web

from pipeline.live.coprocessor import Coprocessor
from pipeline.system.sensors import THROTTLE_TEMPERATURE_C, get_free_disk_gb
from pipeline.web.auth import Authenticator
from pipeline.web.handlers import Responder, make_json_handler, make_websocket_handler
from pipeline.web.live.camera_view import CameraView, CameraViewRenderer
from pipeline.web.live.config_session import ConfigSession
from pipeline.web.live.snapshot_buffer import SnapshotBuffer
from pipeline.web.live.traffic_limiter import TrafficLimiter, get_match_state


class LiveResponse(TypedDict):
    view: CameraView
    cameras: list[str]
    revision: int
    link: bool
    """Every camera is connected to NetworkTables."""
    match: Mapping[str, object]
    """The fields of MatchState."""
    recording: bool
    record_requested: bool
    free_gb: float | None
    temperature_c: float | None
    hot: bool
    problems: list[Mapping[str, object]]
    """The fields of each Alert."""


class CameraRoutes:
    """Viewing is anonymous. The commands require the password."""

    def __init__(
        self,
        coprocessor: Coprocessor,
        snapshot_buffers: Mapping[str, SnapshotBuffer],
        session: ConfigSession,
        traffic_limiter: TrafficLimiter,
    ) -> None:
        self._coprocessor, self._session = coprocessor, session
        self._traffic_limiter = traffic_limiter
        self._renderers = {
            name: CameraViewRenderer(coprocessor, name, buffer)
            for name, buffer in snapshot_buffers.items()
        }

    def get_routes(self, authenticator: Authenticator) -> list[web.RouteDef]:
        live_handler = make_websocket_handler(
            self._create_responder, self._traffic_limiter.throttle_bandwidth
        )
        return [
            web.get("/api/live", authenticator.allow_anonymous(live_handler)),
            web.post("/api/driver-mode", make_json_handler(self._set_driver_mode)),
            web.post("/api/record", make_json_handler(self._set_recording)),
        ]

    def _create_responder(self) -> Responder:
        view: CameraView | None = None
        default_renderer = next(iter(self._renderers.values()))

        def handle_request(camera: str | None = None, pipeline: str | None = None) -> LiveResponse:
            nonlocal view
            renderer = self._renderers.get(camera or "", default_renderer)
            view = renderer.get_next_view(view, pipeline)
            return self._build_response(view)

        return handle_request

    def _build_response(self, view: CameraView) -> LiveResponse:
        status = self._coprocessor.get_status()
        cameras = status.cameras.values()
        free_gb = [camera.disk_free_gb for camera in cameras if camera.has_recorder]
        return LiveResponse(
            view=view,
            cameras=list(status.cameras),
            revision=self._session.revision,
            link=all(camera.networktables_connected for camera in cameras),
            match=asdict(get_match_state(status)),
            recording=any(camera.is_recording for camera in cameras),
            record_requested=any(
                camera.snapshot and camera.snapshot.record_requested for camera in cameras
            ),
            free_gb=free_gb[0] if free_gb else get_free_disk_gb(self._coprocessor.config.directory),
            temperature_c=status.temperature_c,
            hot=(status.temperature_c or 0) >= THROTTLE_TEMPERATURE_C,
            problems=[asdict(alert) for alert in status.alerts],
        )

    def _set_driver_mode(self, camera: str, on: bool) -> None:
        self._coprocessor.set_driver_mode(camera, on)

    def _set_recording(self, on: bool) -> None:
        self._coprocessor.set_recording(on)
