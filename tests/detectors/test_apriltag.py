from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.imaging.frame import Frame
from pipeline.targets import BOX_COLUMNS, CORNER_COLUMNS, Field
from tests.support.shapes import Canvas, make_detector
from tests.support.tag_library import (
    TagComparison,
    create_library_detector,
    detect_with_library,
    detect_with_waldo,
)
from tests.support.tag_renderer import get_tag_cells, render_random_scene


@pytest.fixture(scope="module")
def frame():
    return Canvas(background=200).draw_tag(7, 200, 160, 20).draw_tag(21, 900, 500, 3).to_frame(2)


@pytest.mark.parametrize(
    "settings", [{}, {"decimate": 1}, {"input": {"crop": [0.1, 0.1, 0.9, 0.9]}}]
)
def test_near_and_far_tags_give_id_centre_and_corners(frame, settings):
    targets = make_detector("apriltag", **settings).detect(frame)
    near, far = targets[np.argsort(targets[:, Field.TAG_ID])]
    assert (near[Field.TAG_ID], far[Field.TAG_ID]) == (7, 21)
    assert near[BOX_COLUMNS] == pytest.approx([279.5, 239.5, 160, 160], abs=0.5)
    assert far[BOX_COLUMNS] == pytest.approx([911.5, 511.5, 24, 24], abs=0.5)
    corners = [199.5, 319.5, 359.5, 319.5, 359.5, 159.5, 199.5, 159.5]
    assert near[CORNER_COLUMNS] == pytest.approx(corners, abs=0.3)


def test_ids_setting_filters_tags(frame):
    assert make_detector("apriltag", ids=[21, 3]).detect(frame)[:, Field.TAG_ID].tolist() == [21]


def render_gray_scene(seed, side_px, size=(480, 360), family="36h11"):
    rng = np.random.default_rng(seed)
    background = cv2.resize(rng.integers(0, 256, (18, 24), np.uint8), size)
    jpeg, corners_by_id = render_random_scene(rng, background, side_px, 12, family)
    return Frame.from_jpeg(jpeg).decode(color=False).pixels, corners_by_id


@pytest.mark.parametrize(
    ("side_px", "size", "scene_count"),
    [(16, (240, 180), 24), (40, (400, 300), 12), (300, (800, 640), 8)],
)
def test_rendered_tags_match_the_library_with_more_accurate_corners(side_px, size, scene_count):
    comparison, detectors = TagComparison(), (make_detector("apriltag"), create_library_detector(1))
    for seed in range(scene_count):
        pixels, corners_by_id = render_gray_scene(seed, side_px, size)
        comparison.add_image(*detectors, pixels, corners_by_id)
        assert {tag_id for tag_id, _ in detect_with_waldo(detectors[0], pixels)} <= {*corners_by_id}
    assert comparison.common_count >= 0.98 * comparison.library_count > scene_count / 2
    waldo_errors_px = np.percentile(comparison.waldo_errors_px, [50, 95])
    assert np.all(waldo_errors_px < 0.7 * np.percentile(comparison.library_errors_px, [50, 95]))


@pytest.mark.parametrize("pattern", ["field-2024/*.jpg", "duckietown/*.png"])
def test_real_tags_match_the_library(data_directory, pattern):
    comparison, detectors = TagComparison(), (make_detector("apriltag"), create_library_detector(1))
    for path in (data_directory / "tags").glob(pattern):
        comparison.add_image(*detectors, cv2.imread(str(path), cv2.IMREAD_GRAYSCALE))
    assert comparison.common_count == comparison.library_count > 10


@pytest.mark.parametrize(("family", "tag_count"), [("36h11", 587), ("16h5", 30)])
def test_every_id_decodes_in_every_rotation_as_in_the_library(family, tag_count):
    tiles = [np.pad(np.rot90(get_tag_cells(i, family), i), 1) for i in range(tag_count)]
    rows = [np.hstack((tiles + tiles[:1] * 30)[i : i + 30]) for i in range(0, tag_count, 30)]
    pixels = cv2.GaussianBlur((np.vstack(rows) * 255).repeat(4, 0).repeat(4, 1), (0, 0), 0.6)
    comparison = TagComparison()
    comparison.add_image(
        make_detector("apriltag", family=family), create_library_detector(1, family), pixels
    )
    assert comparison.common_count == comparison.library_count == comparison.waldo_count
    assert comparison.common_count >= tag_count


def test_tag_cut_by_the_frame_edge_is_not_reported():
    detector = make_detector("apriltag")
    cut_tag = cv2.imread(str(Path(__file__).with_name("cut_tag.png")), cv2.IMREAD_GRAYSCALE)
    assert len(detect_with_library(create_library_detector(2), cut_tag)) == 1
    assert detect_with_waldo(detector, cut_tag) == []
    pixels = Canvas(300, 300, 200).draw_tag(7, 50, 50, 20).pixels.astype(np.uint8)
    for rotation in range(4):
        assert len(detect_with_waldo(detector, np.rot90(pixels[:, 45:], rotation))) == 1
        assert detect_with_waldo(detector, np.rot90(pixels[:, 53:], rotation)) == []


def test_feature_map_marks_the_candidates(frame):
    feature_map = make_detector("apriltag").feature_map(frame)
    assert feature_map.shape == (800, 1280)
    assert (feature_map[240, 280], feature_map[512, 912], feature_map[700, 100]) == (1, 1, 0)


@given(
    height=st.integers(1, 90),
    width=st.integers(1, 90),
    block_px=st.integers(1, 12),
    min_margin=st.sampled_from([0, 35, 255]),
)
def test_random_blocks_of_any_size_are_not_tags(height, width, block_px, min_margin):
    blocks = np.random.default_rng(height * width).integers(0, 2, (90, 90), np.uint8) * 255
    pixels = blocks.repeat(block_px, 0).repeat(block_px, 1)[:height, :width]
    assert detect_with_waldo(make_detector("apriltag", min_margin=min_margin), pixels) == []
