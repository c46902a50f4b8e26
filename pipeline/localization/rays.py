"""From tag targets to the solver's inputs."""

import numpy as np

from pipeline.geometry.projection import undistort_point
from pipeline.localization.matrices import Matrix
from pipeline.system.jit import compiled
from pipeline.targets import Field, Targets


@compiled()
def compute_corner_rays(
    targets: Targets, pixel_to_normalized: Matrix, distortion: Matrix
) -> tuple[Matrix, Matrix]:
    """Return the (target_count, 4, 2) corners in pixels, and as in `TagViews.rays`.

    The other arguments are a `CameraModel`'s. A ray is NaN where the lens model has no inverse.
    """
    corners_px, rays = np.empty((len(targets), 4, 2)), np.empty((len(targets), 4, 2))
    affine = pixel_to_normalized
    for tag in range(len(targets)):
        for corner in range(4):
            column = Field.CORNERS + 2 * corner
            x, y = targets[tag, column], targets[tag, column + 1]
            right, down = undistort_point(
                affine[0, 0] * x + affine[0, 1] * y + affine[0, 2],
                affine[1, 0] * x + affine[1, 1] * y + affine[1, 2],
                distortion,
            )
            corners_px[tag, corner, 0], corners_px[tag, corner, 1] = x, y
            rays[tag, corner, 0], rays[tag, corner, 1] = -right, -down
    return corners_px, rays
