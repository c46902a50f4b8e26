"""Correction of the balls whose unlit underside is as dark as the floor."""

from pipeline.geometry.floor_view import FloorView, project_piece
from pipeline.system.jit import compiled
from pipeline.targets import Field, Targets

_MIN_HEIGHT_RATIO = 0.97
_MAX_EXTENSION_RATIO = 0.3


@compiled()
def restore_unlit_sides(view: FloorView, targets: Targets) -> None:
    """Extend each located target that is too short downward, because only its top is reliable."""
    for target in targets:
        diameter = 2 * project_piece(view, target[Field.X_M], target[Field.Y_M])[2]
        missing_px = _MIN_HEIGHT_RATIO * diameter - target[Field.HEIGHT]
        if missing_px > 0:
            missing_px = min(missing_px, _MAX_EXTENSION_RATIO * diameter)
            target[Field.Y] += missing_px / 2
            target[Field.HEIGHT] += missing_px
