"""Tags with known corners on any background, through a model of a real camera.

Images are float32 gray levels that are linear in light, until `capture_image` encodes them.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import simplejpeg

_DICTIONARIES = {"36h11": cv2.aruco.DICT_APRILTAG_36h11, "16h5": cv2.aruco.DICT_APRILTAG_16h5}
# Bottom left, bottom right, top right and top left, in half sides, with y down.
_UNIT_CORNERS = np.array([[-1.0, 1, 0], [1, 1, 0], [1, -1, 0], [-1, -1, 0]])
_NO_ROTATION = np.zeros(3)


@dataclass(frozen=True)
class Degradation:
    defocus_px: float = 0.6
    """The standard deviation of a Gaussian blur."""
    motion_px: tuple[float, float] = (0.0, 0.0)
    glare: float = 0.0
    """The peak of a broad highlight, in gray levels."""
    gain: float = 1.0
    gamma: float = 1.0
    noise: float = 2.0
    jpeg_quality: int = 85


def get_tag_cells(tag_id, family="36h11"):
    """Return the upright tag with its white margin, as 0 and 1. OpenCV's tables are the source."""
    dictionary = cv2.aruco.getPredefinedDictionary(_DICTIONARIES[family])
    marker = dictionary.generateImageMarker(int(tag_id), dictionary.markerSize + 2)
    return np.pad(np.rot90(marker, 2) // 255, 1, constant_values=1)  # OpenCV's are upside down.


def project_points(points, camera_matrix, distortion):
    return cv2.projectPoints(points, _NO_ROTATION, _NO_ROTATION, camera_matrix, distortion)[0][:, 0]


def draw_tag(image, cells, rotation, translation, half_side, camera_matrix, distortion):
    """Draw a tag, and return its (4, 2) corners in pixels.

    The pose is in OpenCV's camera frame (x right, y down, z forward), and the identity rotation
    faces the camera. `half_side` is that of the black square, in the unit of `translation`.
    """
    axes, outer = rotation * half_side, len(cells) / (len(cells) - 2)
    outline = np.concatenate([_UNIT_CORNERS, (_UNIT_CORNERS + np.roll(_UNIT_CORNERS, 1, 0)) / 2])
    extent = project_points(outer * outline @ axes.T + translation, camera_matrix, distortion)
    left, top = np.maximum(np.floor(extent.min(0)).astype(int) - 2, 0)
    right, bottom = np.minimum(np.ceil(extent.max(0)).astype(int) + 3, image.shape[::-1])
    if right > left and bottom > top:
        # Tag coordinates are smooth, so they are solved on a coarse grid and interpolated.
        xs, ys = np.meshgrid(
            np.arange(left - 2.5, right + 6, 4), np.arange(top - 2.5, bottom + 6, 4)
        )
        rays = _undistort(np.stack([xs, ys], -1), camera_matrix, distortion)
        plane = rays @ np.linalg.inv(np.column_stack([axes[:, 0], axes[:, 1], translation])).T
        factor = 4 if max(right - left, bottom - top) < 150 else 2
        fine = cv2.resize(plane.astype(np.float32), None, fx=4 * factor, fy=4 * factor)
        fine = fine[4 * factor :, 4 * factor :][
            : (bottom - top) * factor, : (right - left) * factor
        ]
        patch = image[top:bottom, left:right]
        reflectance, coverage = _shade_cells(cells, fine[..., :2] / fine[..., 2:], factor)
        patch += reflectance - coverage * patch
    return project_points(_UNIT_CORNERS @ axes.T + translation, camera_matrix, distortion)


def _undistort(points_px, camera_matrix, distortion):
    target = (points_px - camera_matrix[:2, 2]) / camera_matrix.diagonal()[:2]
    rays = np.concatenate([target, np.ones_like(target[..., :1])], -1).reshape(-1, 3)
    for _ in range(20 if np.any(distortion) else 0):
        error = target.reshape(-1, 2) - _distort(rays[:, 0], rays[:, 1], distortion)
        rays[:, :2] += error
    return rays.reshape(*target.shape[:-1], 3)


def _distort(x, y, distortion):
    k1, k2, p1, p2, k3 = distortion
    r2 = x * x + y * y
    gain = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
    return np.column_stack(
        [
            x * gain + 2 * p1 * x * y + p2 * (r2 + 2 * x * x),
            y * gain + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y,
        ]
    )


def _shade_cells(cells, coordinates, factor):
    """Return each pixel's premultiplied gray level and coverage, from supersampled coordinates."""
    positions = (coordinates + 1) * ((len(cells) - 2) / 2) + 2
    maps = []
    for position in positions.transpose(2, 0, 1):
        # Bilinear lookup at a sharpened position is a box filter of one subsample's width.
        middle = position[len(position) // 2 - 1 :, position.shape[1] // 2 - 1 :]
        width = math.hypot(middle[1, 0] - middle[0, 0], middle[0, 1] - middle[0, 0])
        boundary = np.rint(position)
        maps.append(boundary - 0.5 + np.clip((position - boundary) / width, -0.5, 0.5))
    texture = np.pad(np.dstack([12 + 208 * cells, np.ones_like(cells)]), ((1, 1), (1, 1), (0, 0)))
    shaded = cv2.remap(texture.astype(np.float32), *maps, cv2.INTER_LINEAR)
    shaded = cv2.resize(shaded, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
    return shaded[..., 0], shaded[..., 1]


def capture_image(image, degradation, rng):
    """Return the JPEG that a camera makes of a linear image."""
    image = cv2.GaussianBlur(image, (0, 0), degradation.defocus_px)
    if any(degradation.motion_px):
        image = cv2.filter2D(image, -1, _make_motion_kernel(*degradation.motion_px))
    if degradation.glare:
        rows, columns = (
            np.exp(-np.square((np.arange(size) - rng.uniform(0, size)) / (size / 3)), dtype="f4")
            for size in image.shape
        )
        image += degradation.glare * np.outer(rows, columns)
    image = 255 * cv2.pow(np.maximum(image, 0) * (degradation.gain / 255), 1 / degradation.gamma)
    image += degradation.noise * rng.standard_normal(image.shape, np.float32)
    pixels = np.rint(image).clip(0, 255).astype(np.uint8)
    return simplejpeg.encode_jpeg(pixels[..., None], degradation.jpeg_quality, "GRAY")


def _make_motion_kernel(dx, dy):
    radius = math.ceil(max(abs(dx), abs(dy)) / 2) + 1
    offsets, times = np.arange(-radius, radius + 1), np.linspace(-0.5, 0.5, 33)[:, None]
    rows, columns = (np.clip(1 - abs(offsets - times * length), 0, 1) for length in (dy, dx))
    return (rows.T @ columns / len(times)).astype(np.float32)


def sample_degradation(rng, side_px):
    """Draw the faults of a camera at an event. Larger tags get more blur, as near ones do."""
    direction, motion_px = rng.uniform(0, math.pi), rng.uniform(0, min(side_px / 10, 12))
    motion_px *= rng.random() < 0.4
    return Degradation(
        defocus_px=rng.uniform(0.4, min(0.6 + side_px / 40, 2.5)),
        motion_px=(motion_px * math.cos(direction), motion_px * math.sin(direction)),
        glare=rng.uniform(40, 150) * (rng.random() < 0.25),
        gain=rng.uniform(0.15, 0.5) if rng.random() < 0.3 else rng.uniform(0.6, 1.3),
        gamma=rng.uniform(1, 2.2),
        noise=rng.uniform(1, 6),
        jpeg_quality=int(rng.integers(50, 95)),
    )


def render_random_scene(rng, background, side_px, max_tag_count=50, family="36h11"):
    """Scatter tags of about `side_px` on a gray image, tilted by up to 70 degrees.

    Returns the JPEG, and each tag's corners by id.
    """
    height, width = background.shape
    focal_px = width * rng.uniform(0.7, 1.0)
    camera_matrix = np.array([[focal_px, 0, width / 2], [0, focal_px, height / 2], [0, 0, 1]])
    distortion = np.array([rng.uniform(-0.2, 0.1), 0.03, 0, 0, 0])
    degradation = sample_degradation(rng, side_px)
    image = 255 * cv2.pow(background.astype(np.float32) / 255, degradation.gamma)
    column_count, row_count = (max(1, int(size / (2 * side_px + 8))) for size in (width, height))
    slots = rng.permutation(column_count * row_count)[:max_tag_count]
    tag_ids = rng.permutation(587 if family == "36h11" else 30)
    corners_by_id = {}
    for slot, tag_id in zip(slots, tag_ids, strict=False):
        center = np.array([slot % column_count, slot // column_count]) + 0.5
        center = center * (width / column_count, height / row_count) + rng.uniform(-2, 2, 2)
        ray = _undistort(center, camera_matrix, distortion)
        tilt_axis = rng.uniform(0, 2 * math.pi)
        tilt = np.radians(rng.uniform(0, 70)) * np.array([np.cos(tilt_axis), np.sin(tilt_axis), 0])
        facing = np.cross([0, 0, 1], ray / np.linalg.norm(ray))
        rolls = rng.uniform(-math.pi, math.pi) if rng.random() < 0.5 else rng.normal(0, 0.05)
        rotation = np.linalg.multi_dot(
            [cv2.Rodrigues(vector)[0] for vector in (facing, tilt, np.array([0, 0, rolls]))]
        )
        pose = rotation, ray, side_px / 2 / focal_px
        cells = get_tag_cells(tag_id, family)
        corners_by_id[int(tag_id)] = draw_tag(image, cells, *pose, camera_matrix, distortion)
    return capture_image(image, degradation, rng), corners_by_id
