import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import BadFrameError
from pipeline.imaging.frame import Frame
from pipeline.imaging.jpeg import encode_jpeg
from pipeline.targets import Field, make_targets
from tests.support.recordings import render_scene_jpegs

image_sides = st.integers(12, 70)


@given(
    image_sides, image_sides, st.integers(1, 12), st.booleans(), st.booleans(), st.integers(0, 999)
)
def test_downsampled_pixel_is_the_mean_of_its_block(
    height, width, reduction, from_color, color, seed
):
    shape = (height, width, 3 if from_color else 1)
    pixels = np.random.default_rng(seed).choice(np.uint8([0, 90, 255, 255]), shape)
    rows, columns = height // reduction, width // reduction
    means = (
        pixels[: rows * reduction, : columns * reduction]
        .reshape(rows, reduction, columns, reduction, -1)
        .mean((1, 3))
    )
    expected = means * np.ones(3) if color else means * np.ones(3) @ (0.299, 0.587, 0.114)
    region = Frame.from_pixels(pixels if from_color else pixels[..., 0]).decode(
        color=color, reduction=reduction
    )
    assert region.pixels.shape == expected.shape
    assert np.abs(region.pixels - expected).max() <= 0.501


@given(
    st.integers(100, 140),
    st.integers(100, 140),
    st.sampled_from([1, 2, 3, 4, 6, 8, 16]),
    st.integers(0, 3),
    st.booleans(),
)
def test_region_coordinates_map_back_to_the_upright_frame(
    height, width, reduction, quarter_turns, as_jpeg
):
    rows, columns = np.mgrid[:height, :width]
    upright = (255 * np.exp(-((rows - 47.3) ** 2 + (columns - 52.6) ** 2) / 300)).astype(np.uint8)
    stored = np.ascontiguousarray(np.rot90(upright, quarter_turns))
    frame = Frame.from_jpeg(encode_jpeg(stored, 100)) if as_jpeg else Frame.from_pixels(stored)
    region = frame.with_rotation(quarter_turns).decode(color=False, reduction=reduction)
    y, x = (np.average(axis, weights=region.pixels) for axis in np.indices(region.pixels.shape))
    assert region.map_targets_to_frame(make_targets([x], y, 1, 1, 1))[
        0, [Field.X, Field.Y, Field.WIDTH]
    ] == pytest.approx((52.6, 47.3, reduction), abs=0.3)


def pad_before_end_marker(jpeg):
    return jpeg[:-2] + bytes(30) + jpeg[-2:]


def remove_huffman_tables(jpeg):
    return jpeg[: jpeg.index(b"\xff\xc4")] + jpeg[jpeg.index(b"\xff\xda") :]


@pytest.mark.parametrize(
    "transform", [pad_before_end_marker, remove_huffman_tables, lambda jpeg: jpeg + bytes(999)]
)
def test_nonstandard_webcam_jpegs_decode_identically(transform):
    expected, actual = (
        Frame.from_jpeg(jpeg).decode(color=True)
        for jpeg in (render_scene_jpegs()[0], transform(render_scene_jpegs()[0]))
    )
    assert (expected.pixels == actual.pixels).all()


@given(st.floats(0, 0.99), st.sampled_from([b"", b"\xff\xd9"]))
def test_truncated_jpeg_is_rejected(fraction, suffix):
    jpeg = render_scene_jpegs()[0]
    with pytest.raises(BadFrameError):
        Frame.from_jpeg(jpeg[: int(fraction * len(jpeg))] + suffix).decode(color=False, reduction=4)
