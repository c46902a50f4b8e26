"""The code tables of the tag families that FRC has used."""

from functools import cache
from importlib import resources
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# The side of the black square in cells, and the bit errors allowed after and before alignment.
# Codes are at least 11 and 5 bits apart.
_PARAMETERS = {"36h11": (8, 1, 5), "16h5": (6, 0, 0)}


class TagFamily(NamedTuple):
    codes: NDArray[np.int64]
    """Element 4 * id + n is that tag's code after n anticlockwise quarter rotations."""
    cell_count: int
    max_bit_errors: int
    max_initial_bit_errors: int


@cache
def load_tag_bits(name: str) -> NDArray[np.int64]:
    """Return (tag_count, side, side) data bits of the upright tags, with 1 for white."""
    side = _PARAMETERS[name][0] - 2
    words = resources.files(__package__).joinpath(f"tag{name}.txt").read_text().split()
    codes = np.array([int(word, 16) for word in words])
    return np.reshape(codes[:, None] >> np.arange(side * side)[::-1] & 1, (-1, side, side))


@cache
def load_tag_family(name: str) -> TagFamily:
    bits = load_tag_bits(name)
    rotations = np.stack([np.rot90(bits, count, (1, 2)) for count in range(4)], axis=1)
    rows = rotations.reshape(4 * len(bits), -1)
    return TagFamily(rows @ (1 << np.arange(rows.shape[1])[::-1]), *_PARAMETERS[name])
