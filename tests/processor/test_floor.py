"""The shipped fuel pipeline: what counts as a game piece, where it is, and its clusters."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.geometry.floor_view import project_piece
from pipeline.geometry.intrinsics import CameraIntrinsics
from pipeline.geometry.projection import CameraModel
from pipeline.imaging.frame import Frame
from pipeline.messages.clusters import ClusterField
from pipeline.messages.result import TrackerState
from pipeline.messages.robot_state import RobotState
from pipeline.processor.floor import create_floor_geometry
from pipeline.processor.frame_processor import Processor
from pipeline.settings.camera import CameraSettings, Mount
from pipeline.settings.pipeline import TargetSettings
from pipeline.targets import BOX_COLUMNS, Field, make_targets
from tests.support import piece_scenes
from tests.support.commands import replay_to_rows
from tests.support.floor_renderer import FloorScene, make_pile
from tests.support.piece_scenes import (
    DEFAULT_CAMERA,
    get_positions,
    make_fuel_processor,
    process_frame,
    read_case_frame,
)
from tests.support.shapes import make_detector


def render_balls(centres, camera=DEFAULT_CAMERA, **options):
    return FloorScene(camera, np.random.default_rng(0)).draw_balls(centres).to_frame(**options)


def convert_to_gray(frame):
    return Frame.from_pixels(frame.decode(color=False).pixels)


@pytest.mark.parametrize("is_gray", [False, True])
@pytest.mark.parametrize(("name", "position"), [("bumper", (3, -1)), ("airborne", (2.5, -0.5))])
def test_only_the_ball_on_the_floor_has_a_position(name, position, is_gray):
    frame = read_case_frame(f"drawn-floor/{name}.jpg")
    result = process_frame(make_fuel_processor(), convert_to_gray(frame) if is_gray else frame)
    assert get_positions(result).tolist() == [pytest.approx(position, abs=0.08)]
    assert not np.isnan(result.targets[0, Field.X_M])


@pytest.mark.parametrize("distance_m", [2, 4, 6])
def test_a_drawn_pile_of_sixty_is_one_cluster(distance_m):
    frame = read_case_frame(f"drawn-floor/pile_{distance_m}m.jpg")
    (cluster,) = process_frame(make_fuel_processor(), frame).clusters
    assert cluster[ClusterField.NEAR_X_M] == pytest.approx(distance_m, abs=0.25)
    assert cluster[ClusterField.COUNT] == pytest.approx(60, rel=0.3)


def test_replay_writes_the_clusters():
    path = piece_scenes.CASES_DIRECTORY / "drawn-floor" / "pile_4m.jpg"
    values = "fov_deg=70", "mount.x_m=0.3", "mount.z_m=0.6", "mount.pitch_up_deg=-15"
    options = [option for value in values for option in ("--set", f"camera.{value}")]
    (row,) = replay_to_rows(path, "--config", piece_scenes.FUEL_CONFIG_PATH, *options)
    (cluster,) = row["clusters"]
    assert (cluster["x_m"], cluster["y_m"]) == pytest.approx((4.4, 0), abs=0.2)
    assert (cluster["count"], cluster["label"]) == (pytest.approx(60, rel=0.3), "fuel")


def test_real_field_photos_have_no_fuel(data_directory):
    paths = sorted((data_directory / "tags" / "field-2024").glob("*.jpg"))
    frames = [Frame.from_jpeg(path.read_bytes()) for path in paths]
    for camera in (None, DEFAULT_CAMERA):
        processor = make_fuel_processor(camera)
        assert [len(process_frame(processor, frame).targets) for frame in frames] == [0] * 6


@pytest.mark.parametrize(
    ("name", "x", "y", "size"),
    [
        ("hollow-ring/ring.png", 150, 180, 90),
        ("fuel-on-light-floor/far.png", 300, 150, 32),
        ("fuel-on-light-floor/near.png", 300, 250, 100),
    ],
)
def test_one_ball_is_found_without_geometry(name, x, y, size):
    (target,) = process_frame(make_fuel_processor(None), read_case_frame(name)).targets
    assert target[BOX_COLUMNS] == pytest.approx([x, y, size, size], abs=2.5)


@pytest.mark.parametrize("name", ["hollow-ring/ring.png", "drawn-floor/bumper.jpg"])
def test_blob_at_its_defaults_rejects_rings_and_digits(name):
    assert len(make_detector("blob").detect(read_case_frame(name))) == 1


def test_single_balls_among_clutter_are_located_out_to_ten_metres():
    for seed in range(3):
        scene, centres = piece_scenes.render_single_balls(seed)
        result = process_frame(make_fuel_processor(), scene.to_frame())
        errors, false_count = piece_scenes.measure_position_errors(result, centres)
        assert (errors.max() < 0.03, false_count) == (True, 0)
        assert result.clusters[:, ClusterField.COUNT].sum() == len(centres)


@pytest.mark.parametrize(("count", "distance_m"), [(10, 1.5), (30, 3), (100, 2.5)])
def test_a_rendered_pile_has_its_near_edge_and_count(count, distance_m):
    scene, centres = piece_scenes.render_pile(0, count, distance_m)
    result = process_frame(make_fuel_processor(), scene.to_frame())
    assert piece_scenes.measure_pile_errors(result, centres) == pytest.approx((1, 0, 0), abs=0.25)


def test_a_monochrome_camera_that_sends_colour_jpegs_falls_back_to_brightness():
    gray = render_balls([(2, 0.5)], gray=True).decode(color=False).pixels
    frame = Frame.from_jpeg(cv2.imencode(".jpg", cv2.merge([gray] * 3))[1].tobytes())
    positions = get_positions(process_frame(make_fuel_processor(), frame))
    assert positions.tolist() == [pytest.approx((2, 0.5), abs=0.06)]
    assert len(process_frame(make_fuel_processor(gray_fallback=False), frame).targets) == 0


@pytest.mark.parametrize("pitch_error_deg", [-3, 3])
def test_balls_are_found_while_the_robot_pitches(pitch_error_deg):
    camera = replace(DEFAULT_CAMERA, pitch_up_deg=-15 + pitch_error_deg)
    frame = render_balls([(1.3, 0), (3, 1), (6, -1)], camera)
    assert len(get_positions(process_frame(make_fuel_processor(), frame))) == 3


@pytest.mark.parametrize(
    ("distance_m", "size_distance_m", "is_expected_on_floor"),
    [(17, 17, True), (20, 20, False), (29, 12, False), (14, 6, True), (16, 5, False)],
)
def test_a_position_is_limited_by_field_size_and_apparent_size(
    distance_m, size_distance_m, is_expected_on_floor
):
    camera = make_fuel_processor().spec.camera
    target = TargetSettings(size_m=0.15, height_m=0.075)
    floor = create_floor_geometry(CameraModel(camera, None, 1280, 800), camera.mount, target)
    x, y, _ = project_piece(floor.view, float(distance_m), 0.0)
    diameter_px = 2 * project_piece(floor.view, float(size_distance_m), 0.0)[2]
    targets = make_targets(x, y, diameter_px, diameter_px, 1)
    assert floor.locate_pieces(targets).tolist() == [is_expected_on_floor]
    assert np.isnan(targets[0, Field.X_M]) != is_expected_on_floor


def test_objects_at_the_horizon_of_a_real_photo_are_not_pieces(data_directory):
    path = data_directory / "tags" / "field-2024" / "Loading_83in.jpg"
    mount = Mount(z_m=0.75, pitch_up_deg=14.4)
    camera = CameraSettings(name="front", source="demo", fov_deg=58.8, mount=mount)
    pipeline = make_detector("blob", target={"size_m": 0.15, "height_m": 0.075}).settings
    processor = Processor(replace(make_fuel_processor().spec, camera=camera, pipeline=pipeline))
    frame = Frame.from_jpeg(path.read_bytes())
    assert len(processor.detect_targets(frame).targets) >= 3
    assert len(process_frame(processor, frame).targets) == 0


def test_any_detector_ranks_an_airborne_ball_last_and_never_reports_it_alone():
    spec = make_fuel_processor().spec
    target = {"size_m": 0.15, "height_m": 0.075, "sort": "size"}
    detector = make_detector("color", hue=[15, 35], value=[60, 255], target=target)
    processor, airborne = Processor(replace(spec, pipeline=detector.settings)), (1.5, 0.2, 0.45)
    best, other = process_frame(processor, render_balls([airborne, (2.5, -0.5)])).targets
    assert best[[Field.X_M, Field.Y_M]] == pytest.approx((2.5, -0.5), abs=0.08)
    assert (np.isnan(other[Field.X_M]), np.isnan(other[Field.YAW_LEFT_DEG])) == (True, False)
    assert len(process_frame(processor, render_balls([airborne])).targets) == 0


def test_the_cluster_sort_prefers_a_pile_to_a_nearer_ball():
    frame = render_balls([(1.5, -0.5), *make_pile(np.random.default_rng(0), 12, 3, 0.8)])
    for sort, expected_x_m in (("nearest", 1.5), ("cluster", 3)):
        result = process_frame(make_fuel_processor(target={"sort": sort}), frame)
        assert result.targets[0, Field.X_M] == pytest.approx(expected_x_m, abs=0.25)
        assert result.clusters[:, ClusterField.COUNT] == pytest.approx([12, 1], rel=0.3)


def test_a_pile_in_an_ignored_region_is_no_cluster():
    processor = make_fuel_processor(input={"ignore": [[0, 0.2, 1, 0.6]]})
    assert len(process_frame(processor, read_case_frame("drawn-floor/pile_4m.jpg")).clusters) == 0


def test_a_yellow_wall_behind_a_ball_is_no_pile():
    scene = FloorScene(DEFAULT_CAMERA, np.random.default_rng(0))
    scene.draw_panel(np.full((2, 2, 3), (200, 170, 30), np.uint8), 3.2, 0, 0, 2, 1.5)
    result = process_frame(make_fuel_processor(), scene.draw_balls([(2.9, 0)]).to_frame())
    assert result.clusters[:, ClusterField.COUNT].sum() <= 1


def test_the_search_follows_a_mount_that_robot_code_moves():
    camera = replace(DEFAULT_CAMERA, z_m=1.4, pitch_up_deg=-40, yaw_deg=90)
    state = RobotState(mount=Mount.parse(camera.get_settings()["mount"]))
    frame = render_balls([(0.5, 4)], camera)
    result, _ = make_fuel_processor().process_frame(frame, TrackerState(), state)
    assert get_positions(result).tolist() == [pytest.approx((0.5, 4), abs=0.05)]


@pytest.mark.parametrize("size", [(1, 1), (9, 40), (64, 8)])
@pytest.mark.parametrize("pitch_up_deg", [-90, 0, 60])
def test_tiny_frames_and_cameras_that_see_no_floor_give_no_target(size, pitch_up_deg):
    processor = make_fuel_processor(replace(DEFAULT_CAMERA, pitch_up_deg=pitch_up_deg))
    frame = Frame.from_pixels(np.full((*size, 3), (230, 200, 30), np.uint8))
    assert len(process_frame(processor, frame).targets) == 0


@settings(max_examples=40)
@given(st.floats(-180, 180), st.floats(-180, 180), st.floats(0.1, 0.9), st.floats(0.1, 0.9))
def test_projection_inverts_the_position_of_a_pixel_for_any_roll_and_yaw(roll, yaw, x, y):
    mount = Mount(x_m=0.2, y_m=-0.1, z_m=0.8, pitch_up_deg=-60, roll_deg=roll, yaw_deg=yaw)
    camera = CameraSettings(name="front", source="demo", mount=mount)
    distortion = (-0.2, 0.05, 0.002, -0.001, 0, 0, 0, 0)
    lens = CameraIntrinsics(fx=700, fy=690, cx=310, cy=325, distortion=distortion, size=(640, 640))
    floor = create_floor_geometry(
        CameraModel(camera, lens, 640, 640), mount, TargetSettings(size_m=0.15)
    )
    (target,) = targets = make_targets(640 * x, 640 * y, 1, 1, 1)
    floor.model.locate_targets(targets, 0.0)
    pixel = project_piece(floor.view, target[Field.X_M], target[Field.Y_M])[:2]
    assert pixel == pytest.approx((640 * x, 640 * y), abs=1e-3)
