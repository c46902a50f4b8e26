"""Shared decoding, and skipping rows at restart markers. Neither may change a needed pixel."""

from io import BytesIO
from itertools import permutations

import numpy as np
import pytest
import simplejpeg
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from pipeline.detectors import get_detector_class, parse_pipeline
from pipeline.detectors.preprocess import crop_region
from pipeline.errors import BadFrameError
from pipeline.imaging.frame import Frame
from pipeline.imaging.yuv import convert_rgb_to_yuv420
from tests.support.fuzzing import corrupt_bytes

LOWER_HALF = (0, 0.5, 1, 1)
fraction_ranges = st.lists(st.integers(0, 100), min_size=2, max_size=2, unique=True).map(
    lambda percentages: [percentage / 100 for percentage in sorted(percentages)]
)


def encode_noise(width=160, height=200, mode="RGB", **options):
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    Image.fromarray(pixels).convert(mode).save(output := BytesIO(), "JPEG", **options)
    return output.getvalue()


@settings(max_examples=300)
@given(
    size=st.tuples(st.integers(40, 150), st.integers(20, 300)),
    mode=st.sampled_from(["RGB", "L"]),
    subsampling=st.sampled_from(["4:4:4", "4:2:2", "4:2:0"]),
    markers=st.sampled_from(
        [
            {"restart_marker_rows": 1},
            {"restart_marker_rows": 3},
            {"restart_marker_blocks": 4},
            {"restart_marker_rows": 1, "progressive": True},
            {},
        ]
    ),
    quarter_turns=st.integers(0, 3),
    color=st.booleans(),
    reduction=st.sampled_from([1, 2, 3, 4, 8]),
    ranges=st.tuples(fraction_ranges, fraction_ranges),
)
def test_a_crop_has_the_pixels_of_a_whole_decode(
    size, mode, subsampling, markers, quarter_turns, color, reduction, ranges
):
    jpeg = encode_noise(*size, mode, subsampling=subsampling, **markers)
    frame = Frame.from_jpeg(jpeg).with_rotation(quarter_turns)
    (left, right), (top, bottom) = ranges
    crop = left, top, right, bottom
    expected = crop_region(frame.decode(color=color, reduction=reduction), crop)
    actual = crop_region(frame.decode(color=color, reduction=reduction, crop=crop), crop)
    np.testing.assert_array_equal(actual.pixels, expected.pixels)


def test_rows_are_skipped_only_with_restart_markers():
    marked, plain = (Frame.from_jpeg(encode_noise(restart_marker_rows=rows)) for rows in (1, 0))
    assert not marked.decode(color=False, crop=LOWER_HALF).pixels[:80].any()
    assert plain.decode(color=False, crop=LOWER_HALF).pixels[:80].any()


def test_a_cropped_blob_pipeline_gives_the_same_targets_with_restart_markers():
    rows, columns = np.ogrid[:400, :640]
    image = Image.fromarray(np.where(np.hypot(rows - 240, columns - 99) < 30, 220, 60).astype("u1"))
    pipeline = parse_pipeline({"name": "a", "detector": "blob", "input": {"crop": LOWER_HALF}})
    detector, tables = get_detector_class("blob")(pipeline), []
    for marker_rows in (0, 1):
        image.save(output := BytesIO(), "JPEG", restart_marker_rows=marker_rows)
        tables.append(detector.detect(Frame.from_jpeg(output.getvalue())))
    assert len(tables[0]) == 1
    np.testing.assert_array_equal(*tables)


@pytest.mark.parametrize("suffix", [b"", b"\xff\xd9"])
def test_a_frame_truncated_after_the_crop_is_still_rejected(suffix):
    jpeg = encode_noise(restart_marker_rows=1)
    with pytest.raises(BadFrameError):
        Frame.from_jpeg(jpeg[: len(jpeg) * 3 // 4] + suffix).decode(
            color=False, crop=(0, 0, 1, 0.3)
        )


@given(corrupt_bytes(encode_noise(64, 64, restart_marker_rows=1)))
def test_a_corrupt_frame_decodes_to_its_full_size_or_is_rejected(jpeg):
    try:
        frame = Frame.from_jpeg(jpeg)
        pixels = frame.decode(color=False, crop=LOWER_HALF).pixels
    except BadFrameError:
        return
    assert pixels.shape == (frame.height, frame.width)


@pytest.mark.parametrize(
    ("shares_color", "expected_colorspaces"), [(False, ["GRAY", "RGB"]), (True, ["RGB"])]
)
def test_shared_pixels_do_not_depend_on_the_order_of_requests(
    monkeypatch, shares_color, expected_colorspaces
):
    jpeg, colorspaces, decode_jpeg = encode_noise(), [], simplejpeg.decode_jpeg

    def count_and_decode(data, **options):
        colorspaces.append(options["colorspace"])
        return decode_jpeg(data, **options)

    monkeypatch.setattr(simplejpeg, "decode_jpeg", count_and_decode)
    outcomes = set()
    for requests in permutations([(False, 1), (False, 4), (True, 2)]):
        frame = Frame.from_jpeg(jpeg).with_shared_decode(True, color=shares_color)
        colorspaces.clear()
        images = {
            (color, reduction): frame.decode(color=color, reduction=reduction).pixels.tobytes()
            for color, reduction in requests * 2
        }
        assert sorted(colorspaces) == expected_colorspaces
        outcomes.add(frozenset(images.items()))
    assert len(outcomes) == 1


def test_video_planes_have_the_bt601_values_of_the_primary_colours():
    colors = np.array([[(255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255)]], np.uint8)
    planes = convert_rgb_to_yuv420(colors.repeat(2, axis=1)[:, :7]).ravel()
    assert planes[:8:2].tolist() == pytest.approx([81, 145, 41, 235], abs=1)
    assert planes[16:].tolist() == pytest.approx([90, 54, 240, 128, 240, 34, 110, 128], abs=1)
