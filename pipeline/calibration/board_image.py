"""Drawing a calibration board, for a screen or for printing."""

import io

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from pipeline.calibration.board import MARKER_RATIO, Board

BOARD_SUFFIXES = (".pdf", ".png")

_SCREEN_SQUARE_PX = 96
_PIXELS_PER_MM = 24  # With whole millimetres, a marker's six cells are whole pixels.
_PAGE_MM = (210, 279)  # The width of A4 and the height of Letter, so it fits both unscaled.
_MARGIN_MM = 12
_CAPTION_MM = 20


def make_charuco_board(
    size: tuple[int, int], dictionary_id: int = cv2.aruco.DICT_4X4_1000, *, is_legacy: bool = False
) -> cv2.aruco.CharucoBoard:
    """Return OpenCV's board with squares of side 1. `is_legacy` is the pattern before 4.6."""
    dictionary = cv2.aruco.getPredefinedDictionary(dictionary_id)
    board = cv2.aruco.CharucoBoard(size, 1.0, MARKER_RATIO, dictionary)
    board.setLegacyPattern(is_legacy)
    return board


def draw_board(board: Board, square_px: int) -> NDArray[np.uint8]:
    """Return the board as a gray image with no margin."""
    size = board.column_count, board.row_count
    if board.kind == "chessboard":
        squares: NDArray[np.uint8] = (np.indices(size[::-1]).sum(axis=0) % 2 * 255).astype(np.uint8)
        return squares.repeat(square_px, axis=0).repeat(square_px, axis=1)
    image = make_charuco_board(size).generateImage((size[0] * square_px, size[1] * square_px))
    return np.asarray(image, np.uint8)


def encode_board_page(board: Board, suffix: str) -> tuple[bytes, int]:
    """Return a page in one of `BOARD_SUFFIXES`, and the side of a printed square in mm."""
    page_mm = _PAGE_MM[::-1] if board.column_count > board.row_count else _PAGE_MM
    square_mm = min(
        (page_mm[0] - 2 * _MARGIN_MM) // board.column_count,
        (page_mm[1] - 2 * _MARGIN_MM - _CAPTION_MM) // board.row_count,
    )
    squares = Image.fromarray(draw_board(board, square_mm * _PIXELS_PER_MM))
    page = Image.new("1", (page_mm[0] * _PIXELS_PER_MM, page_mm[1] * _PIXELS_PER_MM), 1)
    left = (page.width - squares.width) // 2
    top = (page.height - squares.height - _CAPTION_MM * _PIXELS_PER_MM) // 2
    page.paste(squares, (left, top))
    caption = f"{board}, each {square_mm} mm. Print at 100%, and glue it to something flat."
    ImageDraw.Draw(page).text(
        (page.width / 2, top + squares.height + _CAPTION_MM * _PIXELS_PER_MM),
        caption,
        font=ImageFont.load_default(3 * _PIXELS_PER_MM),
        anchor="ms",
    )
    output = io.BytesIO()
    page.save(output, suffix.removeprefix("."), dpi=(25.4 * _PIXELS_PER_MM,) * 2)
    return output.getvalue(), square_mm


def encode_board_png(board: Board) -> bytes:
    """Return the board alone, for a screen."""
    output = io.BytesIO()
    Image.fromarray(draw_board(board, _SCREEN_SQUARE_PX)).save(output, "png")
    return output.getvalue()
