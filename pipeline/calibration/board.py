"""The description of a calibration board."""

import re
from dataclasses import dataclass
from typing import Literal

from pipeline.errors import WaldoError

BoardKind = Literal["charuco", "chessboard"]

MARKER_RATIO = 0.75
"""A marker's side as a fraction of a square's, as on PhotonVision's board."""
MIN_SQUARE_COUNT, MAX_SQUARE_COUNT = 4, 40


@dataclass(frozen=True, slots=True)
class Board:
    """A board's type, and its size in squares. The default is PhotonVision's."""

    kind: BoardKind = "charuco"
    column_count: int = 8
    row_count: int = 8

    def __post_init__(self) -> None:
        counts = self.column_count, self.row_count
        if min(counts) < MIN_SQUARE_COUNT or max(counts) > MAX_SQUARE_COUNT:
            raise WaldoError(
                f"a board has {MIN_SQUARE_COUNT} to {MAX_SQUARE_COUNT} squares along each side "
                f"(got {self.column_count}x{self.row_count})"
            )

    def __str__(self) -> str:
        name = "ChArUco board" if self.kind == "charuco" else "chessboard"
        return f"{name} of {self.column_count}x{self.row_count} squares"


def parse_squares(text: str) -> tuple[int, int]:
    """Parse the number of squares across and down, such as "8x8"."""
    if match := re.fullmatch(r"\s*(\d{1,4})\s*[xX*\N{MULTIPLICATION SIGN}]\s*(\d{1,4})\s*", text):
        return int(match[1]), int(match[2])
    raise WaldoError(f"squares: write the counts across and down, such as 8x8 (got {text!r:.40})")
