"""The stages that need `target.size_m`: the size check, clusters and the field map."""

from typing import Any

import numpy as np

from pipeline.detectors.base import Detector
from pipeline.geometry.floor_view import FloorGeometry, make_floor_geometry, project_pieces
from pipeline.geometry.projection import CameraModel
from pipeline.geometry.transforms import convert_mount_to_transform
from pipeline.imaging.frame import Frame
from pipeline.localization.field_map import MapSource, update_field_map
from pipeline.messages.clusters import POINT_COLUMN_COUNT, FloorPoints, PointField
from pipeline.messages.field_map import EMPTY_MAP_STATE
from pipeline.messages.robot_state import Pose2d
from pipeline.settings.camera import CameraSettings, Mount
from pipeline.settings.pipeline import TargetSettings
from pipeline.targets import Field, Targets

_MIN_CAMERA_HEIGHT_M = 0.01
"""Above or below the pieces' centres. A camera level with them sees them all on its horizon."""


def create_floor_geometry(
    model: CameraModel, mount: Mount | None, target: TargetSettings
) -> FloorGeometry | None:
    """Return None unless the lens, the mount's height and the pieces' size are all known."""
    size_m, height_m = target.size_m, target.height_m
    has_lens = not np.isnan(model.pixel_to_normalized).any()
    if size_m is None or not has_lens or mount is None or mount.z_m is None:
        return None
    if abs(mount.z_m - height_m) < _MIN_CAMERA_HEIGHT_M:
        return None
    return make_floor_geometry(model, convert_mount_to_transform(mount), size_m, height_m)


def locate_pieces(floor: FloorGeometry, targets: Targets) -> tuple[Targets, int]:
    """Return the located targets, with those on the floor first, and the number of those.

    A target that is not on the floor must never be the best one, so it cannot be the only one.
    """
    is_on_floor = floor.locate_pieces(targets)
    piece_count = int(np.count_nonzero(is_on_floor))
    if 0 < piece_count < len(targets):
        targets = targets.take((~is_on_floor).argsort(kind="stable"), axis=0)
    return targets if piece_count else targets[:0], piece_count


def make_floor_points(pieces: Targets, pile_points: FloorPoints) -> FloorPoints:
    """Return a point for each of the located `pieces`, followed by `pile_points`."""
    points = np.zeros((len(pieces) + len(pile_points), POINT_COLUMN_COUNT))
    points[: len(pieces), : PointField.Y_M + 1] = pieces[:, Field.X_M : Field.Y_M + 1]
    points[: len(pieces), PointField.CLASS] = pieces[:, Field.CLASS]
    points[len(pieces) :] = pile_points
    return points


def warm_up_floor_stages(detector: Detector[Any], source: MapSource) -> None:
    """Load or compile these stages' JIT functions, with a ball that lies on the floor."""
    mount = Mount(z_m=1.0, pitch_up_deg=-45)
    camera = CameraSettings(name="warm-up", source="demo", fov_deg=70, mount=mount)
    model = CameraModel(camera, None, 320, 240)
    floor = make_floor_geometry(model, convert_mount_to_transform(mount), 0.25, 0.0)
    rows, columns = np.ogrid[:240, :320]
    pixels = np.where(np.hypot(rows - 120, columns - 160) < 20, 220, 40).astype(np.uint8)
    targets, pile_points = detector.detect_on_floor(Frame.from_pixels(pixels), floor)
    targets, piece_count = locate_pieces(floor, targets)
    points = make_floor_points(targets[:piece_count], pile_points)
    project_pieces(floor.view, points)
    update_field_map(EMPTY_MAP_STATE, points, floor.view, source, Pose2d(0.0, 0.0, 0.0), 0)
