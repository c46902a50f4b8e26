"""`[[camera]]`: a frame source, its lens and its pose on the robot."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from pipeline.settings.base import FilePath, Name, Settings, Text
from pipeline.settings.source_url import check_source_url, redact_source

FIELD_DEMO_SOURCE = "demo-field"


def _check_table_name(name: str) -> str:
    if "/" in name or name.startswith((".", "$")):
        raise ValueError(
            "is a NetworkTables table name, so it cannot contain / or start with . or $"
        )
    return name


def _check_source(source: str) -> str:
    check_source_url(source)
    if source.isdecimal() and int(source) > 255:
        raise ValueError("a webcam index must be 0 to 255; write a directory as ./NAME")
    return source


TableName = Annotated[Name, AfterValidator(_check_table_name)]
Exposure = Literal["auto"] | Annotated[int, Field(ge=-20, le=1_000_000)] | None
Gain = Annotated[int, Field(ge=0, le=100_000)] | None
Port = Annotated[int, Field(ge=1, le=65535)]
SidePx = Annotated[int, Field(ge=16, le=8000)]
Metres = Annotated[float, Field(ge=-5, le=5)]
Degrees = Annotated[float, Field(ge=-360, le=360)]


class Mount(Settings):
    """The camera's pose, relative to the point on the floor under the robot's centre."""

    x_m: Metres = 0.0
    """The forward offset."""
    y_m: Metres = 0.0
    """The offset to the left."""
    z_m: Metres | None = None
    """The height of the lens. Positions in metres need it."""
    yaw_deg: Degrees = 0.0
    """The yaw, positive to the left."""
    pitch_up_deg: Annotated[float, Field(ge=-90, le=90)] = 0.0
    """The pitch, positive up. It is negative for a camera that points down at the floor."""
    roll_deg: Degrees = 0.0
    """The roll, clockwise as seen from behind. At 90, 180 or -90, frames are rotated upright."""


class CameraSettings(Settings):
    """One camera."""

    name: TableName
    """The camera's name. Its results are published under `/waldo/<name>/`."""
    source: Annotated[Text, AfterValidator(_check_source), Field(repr=False)]
    """A device path, a webcam index, an MJPEG URL, or a video, directory or recording. "demo"
    renders three balls, and "demo-field" the field of `waldo demo`."""
    pipeline: Name | None = None
    """The pipeline that runs until robot code selects another. By default, the first."""
    concurrent_pipelines: Annotated[tuple[TableName, ...], Field(max_length=3)] = ()
    """Up to 3 pipelines that always run on the same frames, each on its own thread."""
    width: SidePx | None = None
    """The capture width in pixels, before any rotation."""
    height: SidePx | None = None
    """The capture height in pixels."""
    fps: Annotated[float, Field(ge=0.1, le=1000)] | None = None
    """The capture frame rate, or the playback rate of a file source."""
    exposure: Exposure = None
    """The exposure in the camera's units (0.1 ms; on Windows, log2 of seconds), or "auto". Unset
    leaves it alone."""
    gain: Gain = None
    """The sensor gain, in the camera's units."""
    white_balance: Literal["auto"] | Annotated[int, Field(ge=1000, le=15000)] | None = None
    """The colour temperature in kelvin, or "auto"."""
    focus: Literal["auto"] | Annotated[int, Field(ge=0, le=100_000)] | None = None
    """The focus in the camera's units, or "auto". Unset fixes it at the camera's default, because
    refocusing invalidates a calibration."""
    fov_deg: Annotated[float, Field(ge=1, le=170)] | None = None
    """The horizontal field of view, before the mount's roll. Angles need it or a `calibration`."""
    calibration: FilePath | None = None
    """A lens calibration: JSON, as PhotonVision exports, or OpenCV's YAML or XML. It overrides
    `fov_deg`."""
    mount: Mount | None = None
    """The camera's pose. With its `z_m`, targets get a position in the robot frame."""
    stream_port: Port | None = None
    """The driver stream's port. By default, 1181 for the first camera, 1182 for the next, etc."""
    table: TableName | None = None
    """Publish Limelight's topics in this table, such as "limelight", for LimelightHelpers."""
    photonlib: bool = False
    """Also publish for robot code that uses PhotonLib. Requires NT4."""

    @model_validator(mode="after")
    def _check_resolution(self) -> Self:
        if (self.width is None) != (self.height is None):
            raise ValueError("give both width and height, or neither")
        return self

    @property
    def has_lens_model(self) -> bool:
        """Whether angles can be computed."""
        return self.fov_deg is not None or self.calibration is not None

    @property
    def measured_mount(self) -> Mount | None:
        """The mount if it has a height. One without a height only rotates the frames."""
        return self.mount if self.mount and self.mount.z_m is not None else None

    @property
    def display_source(self) -> str:
        """`source` without a URL's credentials, for recordings, logs and pages."""
        return redact_source(self.source)

    def is_concurrent_pipeline(self, pipeline_name: str) -> bool:
        """Return whether `concurrent_pipelines` contains this name, ignoring case."""
        return any(
            name.casefold() == pipeline_name.casefold() for name in self.concurrent_pipelines
        )

    @property
    def quarter_turns(self) -> int:
        """The number of 90-degree clockwise rotations that make this camera's frames upright."""
        return round(self.mount.roll_deg / 90) % 4 if self.mount else 0

    @property
    def source_type(self) -> Literal["usb", "http", "demo", "file"]:
        """The type of source that `source` refers to."""
        if self.source.isdecimal() or re.match(r"/dev/(?!shm/)", self.source):
            return "usb"
        if "://" in self.source:
            return "http"
        return "demo" if self.source.lower() in ("demo", FIELD_DEMO_SOURCE) else "file"

    @property
    def topic_root(self) -> str:
        """The NetworkTables table of the camera's results."""
        return f"/waldo/{self.name}"

    @property
    def limelight_root(self) -> str:
        """The table of the Limelight-compatible topics."""
        return f"/{self.table}" if self.table else self.topic_root

    @property
    def capture_mode(self) -> tuple[object, ...]:
        """The settings that cannot change without reopening the source."""
        return self.source, self.width, self.height, self.fps
