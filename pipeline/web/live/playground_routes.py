"""The kernel playground's routes."""

import time
from collections.abc import Mapping
from typing import Annotated, TypedDict

import numpy as np
from aiohttp import web
from pydantic import Field

from pipeline.convolution.kernels import Kernel
from pipeline.convolution.reference import convolve2d, correlation2d
from pipeline.errors import WaldoError
from pipeline.imaging.frame import Frame
from pipeline.live.coprocessor import Coprocessor
from pipeline.web.auth import Authenticator
from pipeline.web.handlers import Responder, make_json_handler, make_websocket_handler
from pipeline.web.images import encode_jpeg_url, encode_signed_map_url
from pipeline.web.live.kernel_presets import build_kernel_presets
from pipeline.web.live.settings_routes import SettingsRoutes
from pipeline.web.live.snapshot_buffer import SnapshotBuffer
from pipeline.web.live.traffic_limiter import TrafficLimiter

Weight = Annotated[float, Field(ge=-1e6, le=1e6)]
KernelRow = tuple[Weight, Weight, Weight]
KernelRows = tuple[KernelRow, KernelRow, KernelRow]
Fraction = Annotated[float, Field(ge=0, le=1)]

_LIVE_PERIOD_S, _PAUSED_PERIOD_S = 1 / 15, 1 / 60


class KernelPreset(TypedDict):
    name: str
    weights: list[list[float]]


class PresetsResponse(TypedDict):
    cameras: list[str]
    kernels: list[KernelPreset]


class PlaygroundResponse(TypedDict):
    """A gray image, its feature map, and the calculation of the map at (`column`, `row`)."""

    image: str
    map: str
    width: int
    height: int
    column: int
    row: int
    limit: float
    """The map's largest magnitude, which sets its colour scale."""
    pixels: list[list[int]]
    weights: list[list[float]]
    products: list[list[float]]
    sum: float


class PlaygroundRoutes:
    """Viewing is anonymous. Creating a pipeline requires the password."""

    def __init__(
        self,
        coprocessor: Coprocessor,
        snapshot_buffers: Mapping[str, SnapshotBuffer],
        settings_routes: SettingsRoutes,
        traffic_limiter: TrafficLimiter,
    ) -> None:
        self._coprocessor, self._snapshot_buffers = coprocessor, snapshot_buffers
        self._settings_routes, self._traffic_limiter = settings_routes, traffic_limiter

    def get_routes(self, authenticator: Authenticator) -> list[web.RouteDef]:
        presets_handler = make_json_handler(self._list_presets)
        playground_handler = make_websocket_handler(
            self._create_responder, self._traffic_limiter.throttle_bandwidth
        )
        return [
            web.get("/api/kernels", authenticator.allow_anonymous(presets_handler)),
            web.get("/api/playground", authenticator.allow_anonymous(playground_handler)),
            web.post("/api/pipelines/kernel", make_json_handler(self._create_pipeline)),
        ]

    def _list_presets(self) -> PresetsResponse:
        cameras = self._coprocessor.get_status().cameras
        presets = build_kernel_presets(next(iter(cameras.values())).pipeline_specs)
        kernels = [
            KernelPreset(name=name, weights=kernel.tolist()) for name, kernel in presets.items()
        ]
        return PresetsResponse(cameras=list(cameras), kernels=kernels)

    def _create_pipeline(
        self, camera: str, name: str, kernel: KernelRows, convolution: bool
    ) -> None:
        weights = _orient_for_correlation(kernel, convolution).tolist()
        values = {"name": name, "detector": "kernel", "weights": weights}
        self._settings_routes.add_pipeline(camera, values)

    def _create_responder(self) -> Responder:
        last_frames: dict[str, Frame | None] = {}
        due_s = 0.0

        def handle_request(
            camera: str,
            kernel: KernelRows,
            convolution: bool = False,
            paused: bool = False,
            place: tuple[Fraction, Fraction] = (0.5, 0.5),
            size_px: Annotated[int, Field(ge=16, le=320)] = 160,
        ) -> PlaygroundResponse:
            nonlocal due_s
            time.sleep(max(0, due_s - time.monotonic()))
            due_s = time.monotonic() + (_PAUSED_PERIOD_S if paused else _LIVE_PERIOD_S)
            self._coprocessor.get_camera_status(camera)  # Raises for an unknown camera.
            if not (paused and last_frames.get(camera)):
                snapshot = self._snapshot_buffers[camera].wait_for_snapshot()
                last_frames[camera] = snapshot.frame if snapshot else None
            if (frame := last_frames[camera]) is None:
                raise WaldoError("No camera")
            return _apply_kernel(frame, kernel, convolution, place, size_px)

        return handle_request


def _apply_kernel(
    frame: Frame,
    kernel: KernelRows,
    is_convolution: bool,
    position: tuple[float, float],
    long_side_px: int,
) -> PlaygroundResponse:
    """Filter the frame at about `long_side_px`. `position` is x and y, as fractions of its size."""
    reduction = max(1, round(max(frame.width, frame.height) / long_side_px))
    image = frame.decode(color=False, reduction=reduction).pixels
    height, width = image.shape
    if min(height, width) < 3:
        raise WaldoError(f"the image ({width}x{height}) is smaller than the 3x3 kernel")
    feature_map = (convolve2d if is_convolution else correlation2d)(image, kernel)
    column = min(max(int(position[0] * width), 1), width - 2)
    row = min(max(int(position[1] * height), 1), height - 2)
    pixels = image[row - 1 : row + 2, column - 1 : column + 2]
    weights = _orient_for_correlation(kernel, is_convolution)
    limit = float(np.abs(feature_map).max()) or 1.0
    return PlaygroundResponse(
        image=encode_jpeg_url(image, 95),
        # Zero padding restores the border where the kernel does not fit, to align map and image.
        map=encode_signed_map_url(np.pad(feature_map, 1).astype(np.float32), limit),
        width=width,
        height=height,
        column=column,
        row=row,
        limit=limit,
        pixels=pixels.tolist(),
        weights=weights.tolist(),
        products=(pixels * weights).tolist(),
        sum=float(feature_map[row - 1, column - 1]),
    )


def _orient_for_correlation(kernel: KernelRows, is_convolution: bool) -> Kernel:
    return np.rot90(np.array(kernel), 2 if is_convolution else 0)
