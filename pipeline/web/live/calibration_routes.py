"""The calibration page's routes. All of them require the password.

OpenCV is imported only when a lens calibration starts or a board is drawn.
"""

import asyncio
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Literal, TypedDict

from aiohttp import web

from pipeline.calibration.board import Board, BoardKind, parse_squares
from pipeline.calibration.mount_session import MountSession
from pipeline.client.protocol import MessageResponse
from pipeline.config import operations
from pipeline.config.root import Config
from pipeline.errors import BadFrameError, WaldoError
from pipeline.live.coprocessor import Coprocessor
from pipeline.web.handlers import make_attachment_headers, make_json_handler, make_websocket_handler
from pipeline.web.images import encode_frame_url
from pipeline.web.live.calibration_runner import CalibrationRunner
from pipeline.web.live.config_session import ConfigSession
from pipeline.web.live.snapshot_buffer import SnapshotBuffer
from pipeline.web.live.traffic_limiter import TrafficLimiter, get_match_state

if TYPE_CHECKING:
    from pipeline.calibration.lens_session import LensSession

_IMAGE_LONG_SIDE_PX = 480
_STATUS_PERIOD_S = 0.08


class LensStatus(TypedDict):
    view_count: int
    cell_view_counts: tuple[int, ...]
    target_cell: int | None
    points: tuple[tuple[float, ...], ...]
    summary: list[str]


class CalibrationStatus(TypedDict, total=False):
    cameras: list[str]
    camera: str
    picture: str | None
    mode: Literal["lens", "mount"]
    """Absent if no calibration of this camera is in progress."""
    instruction: str
    can_apply: bool
    lens: LensStatus
    mount: Mapping[str, object] | None
    """The fields of MountFit."""


@dataclass(frozen=True, slots=True)
class _Calibration:
    camera: str
    session: "LensSession | MountSession"
    runner: CalibrationRunner


class CalibrationRoutes:
    """One calibration runs at a time, and every open page shows it."""

    def __init__(
        self,
        coprocessor: Coprocessor,
        snapshot_buffers: Mapping[str, SnapshotBuffer],
        session: ConfigSession,
        traffic_limiter: TrafficLimiter,
    ) -> None:
        self._coprocessor, self._snapshot_buffers = coprocessor, snapshot_buffers
        self._config_session, self._traffic_limiter = session, traffic_limiter
        self._calibration: _Calibration | None = None
        self._lock = threading.RLock()

    def get_routes(self) -> list[web.RouteDef]:
        status_handler = make_websocket_handler(
            lambda: self._get_status, self._traffic_limiter.throttle_bandwidth
        )
        return [
            web.get("/api/calibrate/status", status_handler),
            web.get("/api/calibrate/board", self._download_board),
            web.post("/api/calibrate/lens", make_json_handler(self._start_lens)),
            web.post("/api/calibrate/mount", make_json_handler(self._start_mount)),
            web.post("/api/calibrate/stop", make_json_handler(self.stop_calibration)),
            web.post("/api/calibrate/apply", make_json_handler(self._apply_result)),
        ]

    def stop_calibration(self) -> None:
        with self._lock:
            if self._calibration:
                self._calibration.runner.stop()
            self._calibration = None

    def _check_idle(self) -> None:
        if self._calibration and self._calibration.runner.poll():
            raise WaldoError(
                f"camera {self._calibration.camera} is being calibrated; apply or discard that"
            )

    def _is_robot_enabled(self) -> bool:
        status = self._coprocessor.get_status()
        return get_match_state(status).enabled or self._traffic_limiter.in_match

    def _start_lens(self, camera: str, kind: BoardKind, squares: str) -> None:
        self._coprocessor.get_camera_status(camera)  # Raises for an unknown camera.
        if self._is_robot_enabled():
            raise WaldoError("disable the robot before calibrating a lens")
        from pipeline.calibration.lens_session import LensSession

        session = LensSession(Board(kind, *parse_squares(squares)))
        with self._lock:
            self._check_idle()
            runner = CalibrationRunner(
                self._snapshot_buffers[camera].wait_for_snapshot,
                lambda snapshot: session.add_frame(snapshot.frame) if snapshot.frame else None,
                self._is_robot_enabled,
            )
            self._calibration = _Calibration(camera, session, runner)

    def _start_mount(self, camera: str) -> None:
        self._coprocessor.get_camera_status(camera)  # Raises for an unknown camera.
        session = MountSession()
        with self._lock:
            self._check_idle()
            # The robot may drive, since x, y and yaw need its motion. Only a match pauses it.
            runner = CalibrationRunner(
                self._snapshot_buffers[camera].get_tag_snapshot,
                session.add_snapshot,
                lambda: self._traffic_limiter.in_match,
            )
            self._calibration = _Calibration(camera, session, runner)

    def _get_status(self, camera: str | None = None) -> CalibrationStatus:
        time.sleep(_STATUS_PERIOD_S)
        cameras = list(self._snapshot_buffers)
        camera = camera if camera in cameras else cameras[0]
        status = CalibrationStatus(cameras=cameras, camera=camera, picture=None)
        calibration = self._calibration
        if calibration and calibration.camera == camera and calibration.runner.poll():
            status |= _describe_session(calibration.session)
            if calibration.runner.is_paused():
                status["instruction"] = "Paused while the robot is enabled."
        snapshot = self._snapshot_buffers[camera].wait_for_snapshot()
        if snapshot and (frame := snapshot.frame):
            # A lens's coverage and instructions refer to the sensor's orientation.
            frame = frame.with_rotation(0) if "lens" in status else frame
            with suppress(BadFrameError):
                status["picture"] = encode_frame_url(frame, _IMAGE_LONG_SIDE_PX)
        return status

    def _apply_result(self, camera: str) -> MessageResponse:
        with self._lock:
            if self._calibration is None or self._calibration.camera != camera:
                raise WaldoError(f"no calibration of camera {camera} is in progress")
            session = self._calibration.session
            if isinstance(session, MountSession):
                fit = session.progress.fit
                changes: dict[str, object] = {"mount": fit.get_fitted_settings()} if fit else {}
                name = "mount"
            else:
                changes, name = self._store_lens(camera, session), "calibration"
            if not changes.get(name):
                raise WaldoError(f"the {name} is not determined yet")
            self._config_session.edit_config(lambda config: _edit_camera(config, camera, changes))
            self.stop_calibration()
        return {
            "message": f"The new {name} is in use. {self._config_session.describe_persistence()}"
        }

    def _store_lens(self, camera: str, session: "LensSession") -> dict[str, object]:
        if (result := session.progress.calibration) is None:
            return {}
        file_name = "{}-{}x{}.json".format(camera, *result.size)
        path = self._config_session.store_upload(file_name, "calibrations", result.to_json())
        return {"calibration": path}

    async def _download_board(self, request: web.Request) -> web.Response:
        self._traffic_limiter.check_download_allowed()
        kind: BoardKind = "chessboard" if request.query.get("kind") == "chessboard" else "charuco"
        board = Board(kind, *parse_squares(request.query.get("squares", "8x8")))
        is_page = "page" in request.query

        def encode_board() -> bytes:
            from pipeline.calibration.board_image import encode_board_page, encode_board_png

            return encode_board_page(board, ".pdf")[0] if is_page else encode_board_png(board)

        headers = make_attachment_headers("board.pdf") if is_page else {"Content-Type": "image/png"}
        return web.Response(body=await asyncio.to_thread(encode_board), headers=headers)


def _describe_session(session: "LensSession | MountSession") -> CalibrationStatus:
    if isinstance(session, MountSession):
        fit = session.progress.fit
        return CalibrationStatus(
            mode="mount",
            instruction=session.progress.instruction,
            can_apply=bool(fit and fit.get_fitted_settings()),
            mount=asdict(fit) if fit else None,
        )
    progress = session.progress
    return CalibrationStatus(
        mode="lens",
        instruction=f"{progress.instruction[0].upper()}{progress.instruction[1:]}.",
        can_apply=progress.calibration is not None,
        lens=LensStatus(
            view_count=progress.view_count,
            cell_view_counts=progress.cell_view_counts,
            target_cell=progress.target_cell,
            points=progress.visible_points,
            summary=progress.calibration.summarize() if progress.calibration else [],
        ),
    )


def _edit_camera(config: Config, camera: str, changes: Mapping[str, object]) -> Config:
    values = config.get_camera(camera).to_dict()
    for key, value in changes.items():
        values[key] = (values.get(key) or {}) | value if isinstance(value, dict) else value
    return operations.replace_table(config, "camera", camera, values)
