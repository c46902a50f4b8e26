"""A target in the signs and units that Limelight and PhotonVision share."""

import math
from typing import NamedTuple

from pipeline.messages.result import DetectionResult
from pipeline.targets import Field, Targets


class VendorTarget(NamedTuple):
    """One target. The default values represent the absence of a target."""

    right_deg: float = 0.0
    up_deg: float = 0.0
    area_percent: float = 0.0
    tag_id: int = -1
    class_id: int = -1
    skew_deg: float = 0.0
    """Positive counterclockwise."""
    row: list[float] = []  # noqa: RUF012
    """The source row of the target table, indexed by `Field`."""
    row_index: int = -1


def convert_to_vendor_targets(targets: Targets, result: DetectionResult) -> list[VendorTarget]:
    """Convert the targets, omitting those with a NaN angle, which would corrupt a control loop."""
    percent_per_pixel = 100 / max(1, result.width * result.height)
    return [
        VendorTarget(
            0.0 - row[Field.YAW_LEFT_DEG],
            row[Field.PITCH_UP_DEG],
            row[Field.WIDTH] * row[Field.HEIGHT] * percent_per_pixel,
            -1 if math.isnan(row[Field.TAG_ID]) else int(row[Field.TAG_ID]),
            int(row[Field.CLASS]),
            0.0 if math.isnan(row[Field.TILT_DEG]) else 0.0 - row[Field.TILT_DEG],
            row,
            row_index,
        )
        for row_index, row in enumerate(targets.tolist())
        if not math.isnan(row[Field.YAW_LEFT_DEG])
    ]
