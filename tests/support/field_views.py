"""Views of a field's tags from known robot poses, as rendered images or as projected corners.

Projection is OpenCV's and rotations are SciPy's, so no expected value comes from Waldo's geometry.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from pipeline.detectors import parse_pipeline
from pipeline.geometry.intrinsics import CameraIntrinsics
from pipeline.localization.layout_files import load_built_in_layout, load_layout
from pipeline.messages.pipeline_spec import PipelineSpec
from pipeline.processor.frame_processor import Processor
from pipeline.settings.camera import CameraSettings, Mount
from pipeline.settings.field import FieldSettings
from pipeline.targets import CORNER_COLUMNS, Field, make_targets
from tests.support.tag_renderer import (
    Degradation,
    capture_image,
    draw_tag,
    get_tag_cells,
    project_points,
)

LAYOUT_NAME = "2026-rebuilt-welded"
TAG_SIZE_M = 0.1651
WIDTH, HEIGHT = 1280, 800
CAMERA_MATRIX = np.array([[905.0, 0, 648], [0, 903, 393], [0, 0, 1]])
DISTORTION = np.array([-0.14, 0.05, 0.0008, -0.0005, 0])
CALIBRATION = CameraIntrinsics(
    fx=905, fy=903, cx=648, cy=393, distortion=(*DISTORTION, 0, 0, 0), size=(WIDTH, HEIGHT)
)
CALIBRATION_DOCUMENT = {
    "camera_matrix": CAMERA_MATRIX.tolist(),
    "distortion": DISTORTION.tolist(),
    "width": WIDTH,
    "height": HEIGHT,
}
MOUNT = Mount(x_m=0.25, y_m=-0.1, z_m=0.4, yaw_deg=5, pitch_up_deg=12)

WPILIB_TO_OPENCV = np.array([[0, -1.0, 0], [0, 0, -1], [1, 0, 0]])
TAG_CORNERS_M = TAG_SIZE_M / 2 * np.array([[0, -1, -1], [0, 1, -1], [0, 1, 1], [0, -1, 1.0]])
_RENDERER_TO_TAG = np.array([[0, 0, -1.0], [1, 0, 0], [0, -1, 0]])
_MAX_OBLIQUITY_DEG = 70


def make_transform(x=0.0, y=0.0, z=0.0, roll_deg=0.0, pitch_deg=0.0, yaw_deg=0.0):
    transform = np.eye(4)
    rotation = Rotation.from_euler("xyz", [roll_deg, pitch_deg, yaw_deg], degrees=True)
    transform[:3, :3], transform[:3, 3] = rotation.as_matrix(), (x, y, z)
    return transform


FACING_BLUE_HUB = make_transform(7.6, 5.9, yaw_deg=-150)
"""A robot pose from which tags 17, 19, 20, 21 and 24 are in view."""


def make_mount_transform(mount=MOUNT):
    return make_transform(
        mount.x_m, mount.y_m, mount.z_m, mount.roll_deg, -mount.pitch_up_deg, mount.yaw_deg
    )


def get_yaw_rad(transform):
    return float(np.arctan2(transform[1, 0], transform[0, 0]))


def load_tag_transforms(layout_name=LAYOUT_NAME):
    transforms = {}
    for tag_id, *position, qw, qx, qy, qz in load_built_in_layout(layout_name).tags:
        transforms[tag_id] = make_transform(*position)
        transforms[tag_id][:3, :3] = Rotation.from_quat([qx, qy, qz, qw]).as_matrix()
    return transforms


@dataclass(frozen=True)
class FieldView:
    field_to_robot: np.ndarray
    camera_to_tags: dict
    """By id, for the tags that are wholly in view."""

    def project_corners(self):
        return {tag_id: _project_tag(pose) for tag_id, pose in self.camera_to_tags.items()}

    def measure_offset(self, pose):
        """Return a `PoseEstimate`'s errors: x and y in metres, and the yaw in degrees."""
        yaw_rad = get_yaw_rad(pose.transform) - get_yaw_rad(self.field_to_robot)
        offset_m = (pose.transform - self.field_to_robot)[:2, 3]
        return np.array([*offset_m, (np.degrees(yaw_rad) + 180) % 360 - 180])

    def render_jpeg(self, degradation, rng):
        image = np.full((HEIGHT, WIDTH), 70, np.float32)
        self.draw_tags(image)
        return capture_image(image, degradation, rng)

    def draw_tags(self, image):
        """Draw on a (HEIGHT, WIDTH) float32 image, in place."""
        by_depth = sorted(self.camera_to_tags.items(), key=lambda item: -item[1][0, 3])
        for tag_id, pose in by_depth:
            rotation = WPILIB_TO_OPENCV @ pose[:3, :3] @ _RENDERER_TO_TAG
            position = WPILIB_TO_OPENCV @ pose[:3, 3]
            cells = get_tag_cells(tag_id)
            draw_tag(image, cells, rotation, position, TAG_SIZE_M / 2, CAMERA_MATRIX, DISTORTION)


def _project_tag(camera_to_tag):
    corners = TAG_CORNERS_M @ camera_to_tag[:3, :3].T + camera_to_tag[:3, 3]
    return project_points(corners @ WPILIB_TO_OPENCV.T, CAMERA_MATRIX, DISTORTION)


def make_view(field_to_robot, tag_transforms, mount=MOUNT, max_distance_m=6.0):
    """Return the view of the tags within `max_distance_m` that face the camera."""
    camera_to_field = np.linalg.inv(field_to_robot @ make_mount_transform(mount))
    camera_to_tags = {}
    for tag_id, field_to_tag in tag_transforms.items():
        pose = camera_to_field @ field_to_tag
        distance_m = np.linalg.norm(pose[:3, 3])
        facing_cosine = -pose[:3, 0] @ pose[:3, 3] / distance_m
        is_ahead = 0.5 < distance_m < min(max_distance_m, 1.5 * pose[0, 3])
        if is_ahead and facing_cosine > np.cos(np.radians(_MAX_OBLIQUITY_DEG)):
            corners = _project_tag(pose)
            if np.all((corners > 8) & (corners < (WIDTH - 8, HEIGHT - 8))):
                camera_to_tags[tag_id] = pose
    return FieldView(field_to_robot, camera_to_tags)


def sample_views(rng, count, tilt_deg=0.0, moved_m=0.0, min_tag_count=1):
    """Yield views from random poses on the field, each with 0.3 degrees of random tilt.

    Args:
        tilt_deg: An additional tilt about a random axis, with the robot raised as on a ramp.
        moved_m: One tag in each view is moved this far, in a random direction.
    """
    tag_transforms = load_tag_transforms()
    while count:
        axis_rad = rng.uniform(0, 2 * np.pi)
        tilts_deg = tilt_deg * np.array([np.cos(axis_rad), np.sin(axis_rad)])
        tilts_deg += rng.normal(0, 0.3, 2)
        position = rng.uniform((0.5, 0.5, 0), (16, 7.6, 0.6 * np.sin(np.radians(tilt_deg))))
        pose = make_transform(*position, *tilts_deg, rng.uniform(-180, 180))
        view = make_view(pose, tag_transforms)
        if moved_m and view.camera_to_tags:
            tag_id, direction = rng.choice(list(view.camera_to_tags)), rng.normal(size=3)
            offset = make_transform(*(moved_m * direction / np.linalg.norm(direction)))
            view = make_view(pose, tag_transforms | {tag_id: offset @ tag_transforms[tag_id]})
        if len(view.camera_to_tags) >= min_tag_count:
            count -= 1
            yield view


def write_view(directory, field_to_robot):
    """Write a rendered view and its calibration, and return the camera table that plays it."""
    view = make_view(field_to_robot, load_tag_transforms())
    (directory / "view.jpg").write_bytes(view.render_jpeg(Degradation(), np.random.default_rng(0)))
    (directory / "lens.json").write_text(json.dumps(CALIBRATION_DOCUMENT))
    return {"source": "view.jpg", "calibration": "lens.json", "mount": MOUNT.to_dict()}


def make_tag_processor(mount=MOUNT, calibration=CALIBRATION, layout_name=LAYOUT_NAME, **field):
    camera = CameraSettings(name="front", source="demo", mount=mount)
    pipeline = parse_pipeline({"name": "tags", "detector": "apriltag"})
    field_settings = FieldSettings(layout=layout_name, **field)
    layout = load_layout(field_settings, Path())
    return Processor(PipelineSpec(camera, pipeline, calibration, {}, field_settings, layout))


def make_tag_targets(tags):
    """Return the targets that a detector would give for (id, corners) pairs."""
    corners = np.reshape([corners for _, corners in tags], (-1, 4, 2))
    targets = make_targets(*corners.mean(axis=1).T, 20, 20, 0.5)
    targets[:, Field.TAG_ID] = [tag_id for tag_id, _ in tags]
    targets[:, CORNER_COLUMNS] = corners.reshape(-1, 8)
    return targets


def solve_with_opencv(tags, tag_transforms, camera_matrix=CAMERA_MATRIX, distortion=DISTORTION):
    """Return `field_to_camera` by PhotonVision's default method: IPPE for one tag, else SQPnP."""
    tags = [
        (tag_transforms[tag_id], corners) for tag_id, corners in tags if tag_id in tag_transforms
    ]
    if not tags:
        return None
    image_points = np.concatenate([corners for _, corners in tags])
    if len(tags) == 1:
        # IPPE_SQUARE takes the top left corner first, in the plane z = 0.
        frame = tags[0][0] @ make_transform(roll_deg=90, yaw_deg=90)
        points, image_points = np.roll(TAG_CORNERS_M[::-1], -1, axis=1), image_points[::-1].copy()
        method = cv2.SOLVEPNP_IPPE_SQUARE
    else:
        frame, method = np.eye(4), cv2.SOLVEPNP_SQPNP
        points = np.concatenate([TAG_CORNERS_M @ pose[:3, :3].T + pose[:3, 3] for pose, _ in tags])
    _, rotation, translation = cv2.solvePnP(
        points, image_points, camera_matrix, distortion, flags=method
    )
    camera_to_frame = make_transform(*WPILIB_TO_OPENCV.T @ translation.ravel())
    camera_to_frame[:3, :3] = WPILIB_TO_OPENCV.T @ cv2.Rodrigues(rotation)[0]
    return frame @ np.linalg.inv(camera_to_frame)
