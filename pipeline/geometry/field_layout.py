"""The poses of a field's tags. `localization/layout_files.py` reads them."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pipeline.geometry.transforms import Transform, convert_quaternion_pose_to_transform
from pipeline.settings.base import Settings

UNIT_TAG_CORNERS = np.array([[0, -0.5, -0.5], [0, 0.5, -0.5], [0, 0.5, 0.5], [0, -0.5, 0.5]])
"""The corners of a tag of side 1 in its own frame, whose X points out of its face.

They have the order of a target's corners: bottom left, bottom right, top right and top left.
"""

LayoutTag = tuple[int, float, float, float, float, float, float, float]
"""A tag's id, then its pose in the layout's frame as x, y, z, qw, qx, qy, qz."""


class FieldLayout(Settings):
    """A tag layout, in the form that recordings store. Its origin can be anywhere."""

    name: str
    length_m: Annotated[float, Field(gt=0)]
    width_m: Annotated[float, Field(gt=0)]
    tags: tuple[LayoutTag, ...]

    def compute_tag_transforms(self) -> dict[int, Transform]:
        """Return `field_to_tag` by tag id."""
        return {tag[0]: convert_quaternion_pose_to_transform(tag[1:]) for tag in self.tags}

    def compute_tag_corners(self, tag_size_m: float) -> dict[int, NDArray[np.float64]]:
        """Return each tag's (4, 3) corners in the layout's frame, by tag id."""
        return {
            tag_id: tag_size_m * UNIT_TAG_CORNERS @ transform[:3, :3].T + transform[:3, 3]
            for tag_id, transform in self.compute_tag_transforms().items()
        }

    @property
    def is_centered(self) -> bool:
        """Whether the tags fit a field centred on the origin better than one with a corner there.

        No layout file names its origin. Use this to draw the field, and never to reject a pose.
        """
        xs, ys = ([tag[column] for tag in self.tags] for column in (1, 2))
        return min(xs) < -self.length_m / 8 or min(ys) < -self.width_m / 8
