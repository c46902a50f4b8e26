import io
import struct

import numpy as np
import pytest
from PIL import ExifTags, Image

from pipeline.errors import WaldoError
from pipeline.sources.images import list_images, read_image

EXPECTED_PIXELS = np.full((40, 60), 30, np.uint8)
EXPECTED_PIXELS[:16, :24] = 220


def read_gray_pixels(path):
    return read_image(path).decode(color=False).pixels.astype(int)


def test_list_images_sorts_naturally_and_skips_other_files(tmp_path):
    for name in ("frame10.JPG", "Frame2.jpg", "frame1.png", "Thumbs.db", "._frame2.jpg", "a.txt"):
        (tmp_path / name).touch()
    (tmp_path / "directory.jpg").mkdir()
    assert [path.name for path in list_images(tmp_path)] == [
        "frame1.png",
        "Frame2.jpg",
        "frame10.JPG",
    ]


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("L", "jpg"), ("RGB", "jpg"), ("CMYK", "jpg"), ("P", "png"), ("RGBA", "png"), ("LA", "png"),
     ("RGB", "bmp"), ("RGB", "webp"), ("RGB", "tiff")],
)  # fmt: skip
def test_every_image_format_decodes_to_the_same_pixels(tmp_path, mode, suffix):
    path = tmp_path / f"équipe 1234.{suffix}"
    Image.fromarray(EXPECTED_PIXELS).convert(mode).save(path, quality=98)
    assert np.abs(read_gray_pixels(path) - EXPECTED_PIXELS).max() <= 4


def test_16_bit_images_are_scaled_not_clipped(tmp_path):
    Image.fromarray(EXPECTED_PIXELS.astype(np.uint16) * 257).save(tmp_path / "a.png")
    assert (read_gray_pixels(tmp_path / "a.png") == EXPECTED_PIXELS).all()


def test_transparent_pixels_are_replaced_by_the_background(tmp_path):
    Image.fromarray(np.dstack([EXPECTED_PIXELS, np.zeros_like(EXPECTED_PIXELS)])).save(
        tmp_path / "a.png"
    )
    assert np.ptp(read_gray_pixels(tmp_path / "a.png")) == 0


@pytest.mark.parametrize(
    ("orientation", "stored_pixels"),
    [
        (6, np.rot90(EXPECTED_PIXELS)),
        (3, EXPECTED_PIXELS[::-1, ::-1]),
        (8, np.rot90(EXPECTED_PIXELS, -1)),
        (2, EXPECTED_PIXELS[:, ::-1]),
    ],
)
def test_exif_orientation_is_applied(tmp_path, orientation, stored_pixels):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(stored_pixels).save(tmp_path / "a.jpg", exif=exif, quality=98)
    assert np.abs(read_gray_pixels(tmp_path / "a.jpg") - EXPECTED_PIXELS).max() <= 4


def test_png_with_jpg_suffix_is_read(tmp_path):
    Image.fromarray(EXPECTED_PIXELS).save(tmp_path / "a.jpg", "PNG")
    assert (read_gray_pixels(tmp_path / "a.jpg") == EXPECTED_PIXELS).all()


@pytest.mark.parametrize("side_px", [8001, 60000])
def test_oversized_image_is_rejected_from_its_header(tmp_path, side_px):
    file = io.BytesIO()
    Image.fromarray(EXPECTED_PIXELS).save(file, "JPEG")
    jpeg = file.getvalue().replace(struct.pack(">HH", 40, 60), struct.pack(">HH", side_px, side_px))
    (tmp_path / "a.jpg").write_bytes(jpeg)
    with pytest.raises(WaldoError, match=r"a\.jpg.*64 megapixels"):
        read_image(tmp_path / "a.jpg")
