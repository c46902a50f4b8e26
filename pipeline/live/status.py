"""Immutable views of a running coprocessor, for the web pages and the status topics."""

from collections.abc import Mapping
from dataclasses import dataclass

from pipeline.messages.pipeline_spec import PipelineSpec
from pipeline.messages.result import Snapshot
from pipeline.settings.camera import CameraSettings
from pipeline.system.alerts import Alert


@dataclass(frozen=True, slots=True)
class CameraStatus:
    """The current state of one camera."""

    settings: CameraSettings
    pipeline_specs: tuple[PipelineSpec, ...]
    """Every pipeline, including the disabled ones."""
    snapshot: Snapshot | None
    """The latest snapshot, or None before the first."""
    fps: float
    mode: str
    """The measured capture mode, such as `1280x800 at 120 fps`, or `no camera`."""
    dropped_frame_count: int
    """Undecodable frames since startup."""
    frame_size: tuple[int, int] | None
    """Width and height before rotation, or None while the camera is disconnected."""
    networktables_connected: bool
    has_recorder: bool
    is_recording: bool
    disk_free_gb: float | None
    """None without a recorder, and before its first disk check."""


@dataclass(frozen=True, slots=True)
class CoprocessorStatus:
    """The current state of the coprocessor."""

    cameras: Mapping[str, CameraStatus]
    """By camera name, in config order."""
    temperature_c: float | None
    alerts: tuple[Alert, ...]
    """Most severe first."""
