"""From one frame's tag targets to a `Localization`."""

import math
from functools import lru_cache
from itertools import compress
from typing import NamedTuple

import numpy as np

from pipeline.geometry.field_layout import FieldLayout
from pipeline.geometry.projection import CameraModel
from pipeline.geometry.transforms import Transform, convert_mount_to_transform
from pipeline.localization.hypotheses import (
    ALL_INPUTS,
    ERROR_PX,
    EVIDENCE,
    OUTLIER,
    SURFACE,
    TAGS_ONLY,
    USES_HEADING,
    VARIANCE_SCALE,
    WITHOUT_HEADING,
)
from pipeline.localization.matrices import Matrix
from pipeline.localization.noise_model import FLOOR, NOISE_LEVELS, compute_heading_weight
from pipeline.localization.rays import compute_corner_rays
from pipeline.localization.solver import (
    PROBABILITY_ELSEWHERE,
    PROBABILITY_OF_OUTLIER,
    find_consistent_tags,
    solve_poses,
)
from pipeline.localization.tag_pose import solve_tag_poses
from pipeline.messages.localization import Localization, PoseEstimate, PoseStatus, TagPoses
from pipeline.messages.robot_state import NO_ROBOT_STATE, RobotState
from pipeline.settings.camera import CameraSettings, Mount
from pipeline.targets import CORNER_COLUMNS, Field, Targets, make_targets

MAX_SOLVED_TAG_COUNT = 16
"""With more tags in view, the largest are used."""
_MAX_PROBABILITY_ELSEWHERE = 0.03
_MAX_PROBABILITY_ELSEWHERE_OF_PAIR = 0.0005
"""For two tags that disagree. Whichever is blamed, the pose then rests on one unverified tag."""
_MAX_POSITION_STD_M = 0.5
_MAX_VARIANCE_SCALE = 16.0
"""Residuals of four times those of the hypothesis's noise level contradict it."""
_MIN_PROBABILITY_OF_OUTLIER = 0.99
_MIN_HEIGHT_M = -0.3
_MIN_UPRIGHT_COSINE = math.cos(math.radians(60))
_UNKNOWN_TRANSFORM = np.full((4, 4), np.nan)

_get_mount_transform = lru_cache(maxsize=32)(convert_mount_to_transform)


class _Solution(NamedTuple):
    """The output of `solve_poses`, and the id of each tag that it was given."""

    poses: Matrix
    covariances: Matrix
    summaries: list[list[float]]
    tag_ids: list[int]


class Localizer:
    """Solves poses in one layout. It keeps no state between frames."""

    def __init__(self, layout: FieldLayout | None, tag_size_m: float) -> None:
        self._tag_size_m = tag_size_m
        transforms = layout.compute_tag_transforms() if layout else {}
        corners = layout.compute_tag_corners(tag_size_m) if layout else {}
        self._layout_indexes = {tag_id: index for index, tag_id in enumerate(transforms)}
        self._field_to_tag = np.array(list(transforms.values()))
        self._corners_m = np.array(list(corners.values()))

    @staticmethod
    def warm_up() -> None:
        """Load or compile the solver's JIT functions, by solving a view of one tag."""
        layout = FieldLayout(
            name="warm-up", length_m=1, width_m=1, tags=((0, 0, 0, 0, 1, 0, 0, 0),)
        )
        camera = CameraSettings(name="warm-up", source="demo", fov_deg=70)
        targets = make_targets([50], 50, 20, 20, 1)
        targets[0, Field.TAG_ID], targets[0, CORNER_COLUMNS] = 0, (40, 60, 60, 60, 60, 40, 40, 40)
        camera_model = CameraModel(camera, None, 100, 100)
        Localizer(layout, 0.2).localize_targets(targets, camera_model, None, NO_ROBOT_STATE)

    def localize_targets(
        self,
        targets: Targets,
        camera_model: CameraModel,
        mount: Mount | None,
        robot_state: RobotState,
    ) -> Localization:
        """Solve the poses from a tag detector's targets, which `camera_model` undistorts."""
        corners_px, rays = compute_corner_rays(
            targets, camera_model.pixel_to_normalized, camera_model.distortion
        )
        tag_ids = [int(tag_id) for tag_id in targets[:, Field.TAG_ID].tolist()]
        return self.localize_corners(tag_ids, corners_px, rays, mount, robot_state)

    def localize_corners(
        self,
        tag_ids: list[int],
        corners_px: Matrix,
        rays: Matrix,
        mount: Mount | None,
        robot_state: RobotState,
    ) -> Localization:
        """Solve each tag, the camera and the robot.

        Args:
            corners_px, rays: The output of `compute_corner_rays`.
            mount: The mount in effect, if it has a height.
        """
        robot_to_camera = _get_mount_transform(mount) if mount else None
        camera_to_tag, errors_px, bases, sides_px = solve_tag_poses(
            corners_px, rays, self._tag_size_m
        )
        tag_poses = TagPoses(camera_to_tag, errors_px)
        if not self._layout_indexes:
            return Localization(PoseStatus.NO_LAYOUT, tag_poses, robot_to_camera=robot_to_camera)
        tag_filter = robot_state.tag_filter
        candidates = [
            index
            for index, error_px in enumerate(errors_px[:, 0].tolist())
            if error_px >= 0 and (not tag_filter or tag_ids[index] in tag_filter)
        ]
        indexes = [index for index in candidates if tag_ids[index] in self._layout_indexes]
        if len(indexes) > MAX_SOLVED_TAG_COUNT:
            skipped = sorted(indexes, key=lambda index: -sides_px[index])[MAX_SOLVED_TAG_COUNT:]
            indexes = [index for index in indexes if index not in skipped]
            candidates = [index for index in candidates if index not in skipped]
        status = PoseStatus.INCONSISTENT if indexes else PoseStatus.NO_TAGS
        estimates: list[PoseEstimate | None] = [None] * 3
        views = (rays, bases, sides_px, camera_to_tag)
        solution = self._solve_inliers(tag_ids, views, indexes, robot_to_camera, robot_state)
        if solution is not None:
            for estimate in (TAGS_ONLY, WITHOUT_HEADING, ALL_INPUTS) if mount else (TAGS_ONLY,):
                status, estimates[estimate] = _make_estimate(solution, estimate)
        return Localization(
            status if mount else PoseStatus.NO_MOUNT,
            tag_poses,
            estimates[TAGS_ONLY],
            estimates[WITHOUT_HEADING],
            estimates[ALL_INPUTS],
            robot_to_camera,
            tuple(sorted(tag_ids[index] for index in candidates if index not in indexes)),
        )

    def _solve_inliers(
        self,
        tag_ids: list[int],
        views: tuple[Matrix, ...],
        indexes: list[int],
        robot_to_camera: Transform | None,
        robot_state: RobotState,
    ) -> _Solution | None:
        """Solve from the tags at `indexes`, and remove the outliers from that list."""
        heading_rad, yaw_rate = robot_state.heading_rad, robot_state.yaw_rate_rad_per_s
        while indexes:
            is_subset = len(indexes) < len(tag_ids)
            rays, bases, sides_px, camera_to_tag = (
                [array.take(indexes, 0) for array in views] if is_subset else views
            )
            used_ids = [tag_ids[index] for index in indexes]
            layout_indexes = np.array([self._layout_indexes[tag_id] for tag_id in used_ids])
            field_to_tag = self._field_to_tag.take(layout_indexes, 0)
            is_consistent = find_consistent_tags(field_to_tag, camera_to_tag).tolist()
            if not all(is_consistent):
                indexes[:] = compress(indexes, is_consistent)
                continue
            poses, covariances, summaries = solve_poses(
                self._corners_m.take(layout_indexes, 0),
                rays,
                bases,
                sides_px,
                field_to_tag,
                camera_to_tag,
                self._tag_size_m,
                NOISE_LEVELS,
                _UNKNOWN_TRANSFORM if robot_to_camera is None else robot_to_camera,
                heading_rad or 0.0,
                0.0 if heading_rad is None else compute_heading_weight(yaw_rate),
            )
            solution = _Solution(poses, covariances, summaries.tolist(), used_ids)
            summary = solution.summaries[ALL_INPUTS]
            if (outlier := _get_outlier(summary)) >= 0:
                del indexes[outlier]
                is_certain = summary[PROBABILITY_OF_OUTLIER] > _MIN_PROBABILITY_OF_OUTLIER
                if is_certain and len(indexes) > 1:
                    continue  # A second tag may be misplaced too.
            return solution
        return None


def _get_outlier(summary: list[float]) -> int:
    return int(summary[OUTLIER]) if summary[EVIDENCE] > -math.inf else -1


def _make_estimate(solution: _Solution, estimate: int) -> tuple[PoseStatus, PoseEstimate | None]:
    """Return one of the solution's estimates, or the reason to withhold it."""
    pose, covariance = solution.poses[estimate], solution.covariances[estimate]
    summary = solution.summaries[estimate]
    if not (summary[EVIDENCE] > -math.inf and summary[VARIANCE_SCALE] < _MAX_VARIANCE_SCALE):
        return PoseStatus.INCONSISTENT, None
    outlier = _get_outlier(summary)
    is_conflicting_pair = outlier >= 0 and len(solution.tag_ids) == 2
    if is_conflicting_pair and summary[PROBABILITY_ELSEWHERE] > _MAX_PROBABILITY_ELSEWHERE_OF_PAIR:
        return PoseStatus.INCONSISTENT, None
    position_variance = covariance.item(0, 0) + covariance.item(1, 1)
    is_precise = 0 < position_variance < _MAX_POSITION_STD_M**2
    if not (is_precise and summary[PROBABILITY_ELSEWHERE] < _MAX_PROBABILITY_ELSEWHERE):
        return PoseStatus.AMBIGUOUS, None
    is_upright = pose.item(2, 3) > _MIN_HEIGHT_M and pose.item(2, 2) > _MIN_UPRIGHT_COSINE
    if estimate != TAGS_ONLY and not is_upright:
        return PoseStatus.INCONSISTENT, None
    tag_ids = sorted(tag_id for index, tag_id in enumerate(solution.tag_ids) if index != outlier)
    return PoseStatus.SOLVED, PoseEstimate(
        pose,
        covariance,
        tuple(tag_ids),
        summary[ERROR_PX],
        is_on_floor=summary[SURFACE] == FLOOR,
        uses_heading=bool(summary[USES_HEADING]),
    )
