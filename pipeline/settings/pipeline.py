"""`[[pipeline]]`: the settings that every detector shares."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from pipeline.settings.base import Name, Settings
from pipeline.settings.camera import Exposure, Gain
from pipeline.settings.input import InputSettings

Fraction = Annotated[float, Field(ge=0, le=1)]
Limit = Annotated[float, Field(ge=0)] | None


class FilterSettings(Settings):
    """Filters that a target must pass."""

    min_size_px: Limit = None
    """The minimum size: a target's longer side, in pixels of the full frame."""
    max_size_px: Limit = None
    """The maximum size."""
    min_aspect: Limit = None
    """The minimum aspect ratio (width / height)."""
    max_aspect: Limit = None
    """The maximum aspect ratio (width / height)."""
    min_score: Limit = None
    """The minimum score."""
    labels: tuple[Name, ...] = ()
    """Keep only these classes. Empty keeps all."""

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        for name in ("size_px", "aspect"):
            minimum, maximum = getattr(self, f"min_{name}"), getattr(self, f"max_{name}")
            if minimum is not None and maximum is not None and minimum > maximum:
                raise ValueError(f"min_{name} ({minimum:g}) is above max_{name} ({maximum:g})")
        return self


class TargetSettings(Settings):
    """The height and size of targets, and how they are ranked."""

    height_m: Annotated[float, Field(ge=-10, le=20)] = 0.0
    """The height of a target's centre above the floor. For a ball on the floor, its radius."""
    size_m: Annotated[float, Field(ge=0.01, le=5)] | None = None
    """A game piece's real diameter, or its longest side. With a lens model and a `mount`, it
    rejects targets whose size contradicts their position, and enables clusters and the map."""
    sort: Literal["score", "size", "nearest", "crosshair", "cluster"] = "score"
    """The ranking criterion. Without a `mount`, the nearest target is the lowest in the frame.
    "cluster" prefers the most pieces for the distance driven, and is "nearest" without `size_m`."""
    hold: bool = True
    """Keep the best target first while it is visible, unless another rates 1.5 times higher."""
    crosshair: tuple[Fraction, Fraction] = (0.5, 0.5)
    """The crosshair's x and y as frame fractions, for display and `sort`. Angles ignore it."""
    max_count: Annotated[int, Field(ge=1, le=127)] = 16
    """The maximum number of targets sent to NetworkTables (at most 20 with NT3). JSON Lines output
    and recordings keep all."""
    map_timeout_s: Annotated[float, Field(ge=0.5, le=600)] = 10.0
    """How long a piece that no camera sees stays on the field map."""


class PipelineSettings(Settings):
    """A detector with its settings. Each detector adds its own keys to these."""

    name: Name
    """The pipeline's name, and the label of its targets if the detector has no classes."""
    index: Annotated[int, Field(ge=0, le=9999)] = 0
    """The number that robot code sends to select it. By default, its 0-based file position."""
    detector: str
    """The detector to run."""
    exposure: Exposure = None
    """Overrides the camera's exposure while this pipeline runs."""
    gain: Gain = None
    """Overrides the camera's gain while this pipeline runs."""
    input: InputSettings = Field(default_factory=InputSettings)
    filter: FilterSettings = Field(default_factory=FilterSettings)
    target: TargetSettings = Field(default_factory=TargetSettings)

    @property
    def detects_tags(self) -> bool:
        """Whether its targets are AprilTags, from which poses are solved."""
        return self.detector == "apriltag"

    @property
    def model_path(self) -> str | None:
        """The value of `model`, for a detector whose settings have that key."""
        return getattr(self, "model", None)
