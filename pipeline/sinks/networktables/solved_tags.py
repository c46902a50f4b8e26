"""Selects the tags from which a vendor library may compute the robot's pose.

Those libraries combine any tag's transform with the layout, and apply no checks of their own.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pipeline.geometry.field_layout import FieldLayout
from pipeline.geometry.transforms import Transform, invert_transform
from pipeline.messages.localization import Localization, PoseEstimate, PoseStatus
from pipeline.messages.result import Snapshot
from pipeline.targets import Field

_MAX_AMBIGUITY = 0.2
_MAX_SOLUTION_DISTANCE_M = 0.2
"""A tag is not ambiguous if both of its solutions put the camera within this distance."""

_get_tag_transforms = lru_cache(maxsize=8)(FieldLayout.compute_tag_transforms)


class CameraPose(NamedTuple):
    """The sensor's pose on the field, and the fit that it comes from."""

    field_to_camera: Transform
    estimate: PoseEstimate


class SolvedTag(NamedTuple):
    """The transforms from the sensor's frame to one tag."""

    best: Transform
    alternate: Transform
    ambiguity: float


def find_camera_pose(localization: Localization | None) -> CameraPose | None:
    """Return the most accurate pose that does not depend on the robot's own heading."""
    if localization is None:
        return None
    if localization.vision_pose is not None and localization.robot_to_camera is not None:
        field_to_camera = localization.vision_pose.transform @ localization.robot_to_camera
        return CameraPose(field_to_camera, localization.vision_pose)
    if localization.camera_pose is not None and localization.status == PoseStatus.NO_MOUNT:
        return CameraPose(localization.camera_pose.transform, localization.camera_pose)
    return None


def find_solved_tags(snapshot: Snapshot) -> dict[int, SolvedTag]:
    """Return the solved tags by their row index in `snapshot.result.targets`.

    A tag of the layout is solved if `find_camera_pose` used it, and its best transform then comes
    from that fit. Any other tag is solved if its own corners are unambiguous.
    """
    localization, layout = snapshot.result.localization, snapshot.spec.layout
    if localization is None or localization.tag_poses is None:
        return {}
    tag_poses, camera_pose = localization.tag_poses, find_camera_pose(localization)
    field_to_tags = _get_tag_transforms(layout) if layout else {}
    tag_ids = snapshot.result.targets[:, Field.TAG_ID].tolist()
    solved_tags = {}
    ambiguities = tag_poses.ambiguities.tolist()
    for row_index, tag_id in enumerate(tag_ids):
        ambiguity, (best, alternate) = ambiguities[row_index], tag_poses.camera_to_tag[row_index]
        if not math.isfinite(ambiguity) or tag_ids.count(tag_id) > 1:
            continue
        if tag_id not in field_to_tags:
            positions = (invert_transform(solution)[:3, 3] for solution in (best, alternate))
            if ambiguity < _MAX_AMBIGUITY or math.dist(*positions) < _MAX_SOLUTION_DISTANCE_M:
                solved_tags[row_index] = SolvedTag(best, alternate, ambiguity)
        elif camera_pose is not None and tag_id in camera_pose.estimate.tag_ids:
            fitted = invert_transform(camera_pose.field_to_camera) @ field_to_tags[tag_id]
            if np.dot(best[:3, 0] - alternate[:3, 0], fitted[:3, 0]) < 0:
                alternate = best  # The fit has chosen the normal of the second solution.
            solved_tags[row_index] = SolvedTag(fitted, alternate, ambiguity)
    return solved_tags
