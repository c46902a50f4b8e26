"""From candidate quads to decoded tags."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.convolution.tags.alignment import align_corners, make_alignment_buffers
from pipeline.convolution.tags.decoding import find_nearest_code, has_tag_contrast, read_code
from pipeline.convolution.tags.quads import compute_homography, snap_to_edges
from pipeline.system.jit import compiled
from pipeline.targets import COLUMN_COUNT, Field, Targets


@compiled()
def decode_quads(
    image: NDArray[np.uint8],
    quads: NDArray[np.float64],
    codes: NDArray[np.int64],
    cell_count: int,
    max_bit_errors: int,
    max_initial_bit_errors: int,
    min_contrast: int,
    min_margin: float,
) -> Targets:
    """Return a target for each quad that is a tag. `quads` is overwritten.

    The four arguments from `codes` on are the fields of a `TagFamily`.
    The corners are the upright tag's bottom left, bottom right, top right and top left.
    """
    tags = np.empty((len(quads), COLUMN_COUNT))
    lines, cells = np.empty((4, 4)), np.zeros((cell_count, cell_count))
    buffers = make_alignment_buffers(cell_count)
    count = 0
    for quad in quads:
        if not has_tag_contrast(image, quad, cell_count, min_contrast):
            continue
        if not snap_to_edges(image, quad, cell_count, lines):
            continue
        code, initial_margin = read_code(image, quad, cell_count, cells)
        if initial_margin <= min_margin / 2:
            continue
        index, bit_errors = find_nearest_code(codes, code)
        if bit_errors > max_initial_bit_errors:
            continue
        if not align_corners(image, quad, codes[index], buffers):
            continue
        code, margin = read_code(image, quad, cell_count, cells)
        # Blur lowers the margin, and reading slightly inside the true corners offsets that.
        margin = max(margin, initial_margin) if margin > 0 else 0.0
        _, bit_errors = find_nearest_code(codes[index : index + 1], code)
        if bit_errors <= max_bit_errors and margin >= min_margin:
            _write_tag(quad, index, margin, tags[count])
            count += 1
    return tags[:count]


@compiled(allocates=False)
def _write_tag(quad: Any, code_index: int, margin: float, tag: Any) -> None:
    for column in range(COLUMN_COUNT):
        tag[column] = np.nan
    tag[Field.TAG_ID], tag[Field.CLASS], tag[Field.SCORE] = code_index // 4, 0, margin / 255
    _, _, tag[Field.X], _, _, tag[Field.Y], _, _ = compute_homography(quad)
    for axis in range(2):
        values = quad[0, axis], quad[1, axis], quad[2, axis], quad[3, axis]
        tag[Field.WIDTH.value + axis] = max(values) - min(values)
        for corner in range(4):
            tag[Field.CORNERS.value + 2 * corner + axis] = values[(corner + code_index) & 3]
