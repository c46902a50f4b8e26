"""`[recording]`: when matches are recorded, and how much disk space they may use."""

from typing import Annotated, Literal

from pydantic import Field

from pipeline.settings.base import FilePath, Settings


class RecordingSettings(Settings):
    """When the recorder runs, and how much disk space it may use."""

    directory: FilePath = "recordings"
    """The output directory. Under /media or /mnt, recording waits until a USB drive is mounted."""
    when: Literal["enabled", "always", "never"] = "enabled"
    """With "enabled", Waldo records while the robot is enabled, or on request."""
    budget_mb_per_s: Annotated[float, Field(ge=0.01, le=1000)] = 5.0
    """The write rate limit for all cameras. Frames are skipped evenly to fit; results never are."""
    quota_gb: Annotated[float, Field(ge=0.001, le=100_000)] = 16.0
    """Above this total size, the oldest recordings are deleted: practice first, and never one that
    is marked to keep."""
    min_free_gb: Annotated[float, Field(ge=0, le=100_000)] = 1.0
    """The disk space that recordings always leave free."""
