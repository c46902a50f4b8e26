import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.geometry.projection import CameraModel
from pipeline.imaging.frame import Frame
from pipeline.localization.localizer import Localizer
from pipeline.messages.localization import PoseStatus
from pipeline.messages.result import TrackerState
from pipeline.messages.robot_state import RobotState
from pipeline.settings.camera import CameraSettings, Mount
from pipeline.targets import Field
from tests.support import field_views as views
from tests.support.field_views import (
    FACING_BLUE_HUB,
    MOUNT,
    make_transform,
    make_view,
    sample_views,
)
from tests.support.real_poses import (
    TAPED_COORDINATES_M,
    measure_known_angle_errors,
    solve_field_photos,
)
from tests.support.tag_renderer import Degradation

TAGS = views.load_tag_transforms()
CAMERA_MODEL = CameraModel(
    CameraSettings(name="front", source="demo"), views.CALIBRATION, views.WIDTH, views.HEIGHT
)
LOCALIZER = Localizer(views.load_built_in_layout(views.LAYOUT_NAME), views.TAG_SIZE_M)


def localize(corners_by_id, noise_px=0.0, rng=None, mount=MOUNT, localizer=LOCALIZER, **state):
    rng = rng or np.random.default_rng(0)
    tags = [(i, corners + rng.normal(0, noise_px, (4, 2))) for i, corners in corners_by_id.items()]
    targets = views.make_tag_targets(tags)
    return localizer.localize_targets(targets, CAMERA_MODEL, mount, RobotState(**state))


def process_view(processor, view, robot_state=None):
    jpeg = view.render_jpeg(Degradation(), np.random.default_rng(0))
    return processor.process_frame(
        Frame.from_jpeg(jpeg), TrackerState(), robot_state or RobotState()
    )[0]


def test_exact_corners_give_the_exact_poses():
    for view in sample_views(np.random.default_rng(0), 40, min_tag_count=2):
        localization = localize(view.project_corners())
        expected_tag_poses = np.array(list(view.camera_to_tags.values()))
        assert localization.tag_poses.camera_to_tag[:, 0] == pytest.approx(
            expected_tag_poses, abs=1e-4
        )
        field_to_camera = view.field_to_robot @ views.make_mount_transform()
        assert localization.camera_pose.transform == pytest.approx(field_to_camera, abs=1e-3)
        assert localization.robot_pose.tag_ids == tuple(sorted(view.camera_to_tags))


def test_both_tag_poses_agree_with_opencv():
    view = make_view(make_transform(9.5, 5.5, yaw_deg=-165), {20: TAGS[20]})
    corners = view.project_corners()[20] + np.random.default_rng(1).normal(0, 0.1, (4, 2))
    tag_poses = localize({20: corners}).tag_poses
    points = np.roll(views.TAG_CORNERS_M[::-1], -1, axis=1)
    lens = views.CAMERA_MATRIX, views.DISTORTION
    _, rotations, translations, _ = cv2.solvePnPGeneric(
        points, corners[::-1].copy(), *lens, flags=cv2.SOLVEPNP_IPPE_SQUARE
    )
    for pose, rotation, translation in zip(
        tag_poses.camera_to_tag[0], rotations, translations, strict=True
    ):
        assert views.WPILIB_TO_OPENCV @ pose[:3, 3] == pytest.approx(translation.ravel(), abs=0.03)
        normal = cv2.Rodrigues(rotation)[0][:, 2]
        assert views.WPILIB_TO_OPENCV @ pose[:3, 0] == pytest.approx(normal, abs=0.03)
    best_px, alternate_px = tag_poses.errors_px[0]
    assert tag_poses.ambiguities[0] == pytest.approx(best_px / alternate_px)
    assert best_px < alternate_px


@pytest.mark.parametrize("noise_px", [0.04, 0.25])
@pytest.mark.parametrize(
    ("options", "heading_error_deg"),
    [
        ({}, None),
        ({}, 0),
        ({}, 30),
        ({"tilt_deg": 15}, None),
        ({"moved_m": 0.2, "min_tag_count": 3}, 0),
    ],
)
def test_standard_deviations_cover_the_errors(options, heading_error_deg, noise_px):
    rng, ratios, view_count = np.random.default_rng(2), [], 120
    for view in sample_views(rng, view_count, **options):
        heading_rad = None
        if heading_error_deg is not None:
            error_rad = np.radians(rng.normal(heading_error_deg, 0.5))
            heading_rad = views.get_yaw_rad(view.field_to_robot) + error_rad
        if pose := localize(
            view.project_corners(), noise_px, rng, heading_rad=heading_rad
        ).robot_pose:
            ratios.append(view.measure_offset(pose) / pose.standard_deviations)
            assert not (heading_error_deg and pose.uses_heading)
    assert len(ratios) >= 0.85 * view_count
    assert 0.9 <= np.mean(np.abs(ratios) < 2) <= 0.99


def test_priors_reduce_the_error_of_pnp():
    rng, errors_m = np.random.default_rng(3), {"pnp": [], "floor": [], "heading": []}
    camera_to_robot = np.linalg.inv(views.make_mount_transform())
    for view in sample_views(rng, 200):
        corners = {
            i: each + rng.normal(0, 0.25, (4, 2)) for i, each in view.project_corners().items()
        }
        heading_rad = views.get_yaw_rad(view.field_to_robot) + np.radians(rng.normal(0, 0.5))
        localization = localize(corners, heading_rad=heading_rad)
        pnp_pose = views.solve_with_opencv(corners.items(), TAGS) @ camera_to_robot
        errors_m["pnp"].append(np.hypot(*(pnp_pose - view.field_to_robot)[:2, 3]))
        for name, pose in ("floor", localization.vision_pose), ("heading", localization.robot_pose):
            errors_m[name] += [np.hypot(*view.measure_offset(pose)[:2])] if pose else []
    rms_m = {name: np.sqrt(np.mean(np.square(values))) for name, values in errors_m.items()}
    assert min(map(len, errors_m.values())) >= 190
    assert rms_m["floor"] < rms_m["pnp"] / 2
    assert rms_m["heading"] < rms_m["pnp"] / 4


def test_a_ramp_is_detected_and_does_not_bend_the_pose():
    view = make_view(make_transform(7.6, 5.9, 0.1, 0, -15, -150), TAGS)
    pose = localize(view.project_corners(), 0.05).robot_pose
    assert not pose.is_on_floor
    assert pose.transform == pytest.approx(view.field_to_robot, abs=0.01)


@pytest.mark.parametrize(
    "misplacement",
    [
        make_transform(y=0.2),
        make_transform(x=0.2),
        make_transform(z=-0.2),
        make_transform(x=1.5, y=0.5),
        make_transform(roll_deg=180),
        make_transform(yaw_deg=20),
    ],
)
def test_a_misplaced_tag_is_rejected(misplacement):
    view = make_view(FACING_BLUE_HUB, TAGS | {20: TAGS[20] @ misplacement})
    localization = localize(view.project_corners(), 0.05)
    assert localization.rejected_tag_ids == (20,)
    assert 20 not in localization.robot_pose.tag_ids
    assert localization.robot_pose.transform == pytest.approx(FACING_BLUE_HUB, abs=0.01)


def test_unknown_and_filtered_tags_are_not_used():
    corners = make_view(FACING_BLUE_HUB, TAGS).project_corners()
    corners[500] = corners.pop(19)
    localization = localize(corners)
    assert localization.rejected_tag_ids == (500,)
    assert np.isfinite(localization.tag_poses.camera_to_tag).all()
    assert localize(corners, tag_filter=(20, 7)).robot_pose.tag_ids == (20,)
    assert localize(corners, tag_filter=(7,)).status == PoseStatus.NO_TAGS
    assert localize({}).status == PoseStatus.NO_TAGS


def test_two_tags_that_contradict_each_other_give_no_pose():
    view = make_view(FACING_BLUE_HUB, {19: TAGS[19], 20: TAGS[20] @ make_transform(y=0.2)})
    localization = localize(view.project_corners(), 0.05)
    assert (localization.status, localization.robot_pose) == (PoseStatus.INCONSISTENT, None)


def test_an_ambiguous_view_gives_no_pose_until_a_heading_resolves_it():
    # A distant tag at the camera's height looks the same from 15 degrees to either side.
    mount = Mount(z_m=1.124)
    pose = TAGS[20] @ make_transform(yaw_deg=15) @ make_transform(9, 0, -1.124, yaw_deg=180)
    view = make_view(pose, {20: TAGS[20]}, mount, max_distance_m=10)
    localization = localize(view.project_corners(), 0.05, mount=mount)
    assert (localization.status, localization.robot_pose) == (PoseStatus.AMBIGUOUS, None)
    localization = localize(
        view.project_corners(), 0.05, mount=mount, heading_rad=views.get_yaw_rad(pose)
    )
    assert localization.vision_pose is None
    assert localization.robot_pose.transform == pytest.approx(pose, abs=0.1)


def test_another_seasons_layout_gives_no_pose():
    localizer = Localizer(views.load_built_in_layout("2025-reefscape-welded"), views.TAG_SIZE_M)
    corners = make_view(FACING_BLUE_HUB, TAGS).project_corners()
    assert localize(corners, 0.05, localizer=localizer).robot_pose is None


@settings(max_examples=300)
@given(
    st.lists(
        st.tuples(st.integers(17, 24), st.lists(st.floats(-100, 1400), min_size=8, max_size=8)),
        max_size=4,
    )
)
def test_arbitrary_corners_give_finite_values_or_none(tags):
    targets = views.make_tag_targets(tags)
    localization = LOCALIZER.localize_targets(
        targets, CAMERA_MODEL, MOUNT, RobotState(heading_rad=1.0)
    )
    for pose in filter(None, (localization.robot_pose, localization.camera_pose)):
        assert np.isfinite(pose.transform).all()
        assert all(0 < deviation < np.inf for deviation in pose.standard_deviations)


@pytest.mark.parametrize("roll_deg", [0, 90, 180, -83])
def test_a_rendered_view_gives_the_pose_with_any_roll(roll_deg):
    mount = MOUNT.model_copy(update={"roll_deg": roll_deg})
    result = process_view(views.make_tag_processor(mount), make_view(FACING_BLUE_HUB, TAGS, mount))
    assert result.localization.robot_pose.transform == pytest.approx(FACING_BLUE_HUB, abs=0.01)


def test_robot_code_moves_the_mount_and_chooses_the_best_tag():
    turret = Mount(x_m=-0.1, z_m=0.7, yaw_deg=120, pitch_up_deg=8)
    pose = FACING_BLUE_HUB @ make_transform(yaw_deg=-115)
    view, processor = make_view(pose, TAGS, turret), views.make_tag_processor()
    for tag_id in (19, 21):
        result = process_view(processor, view, RobotState(mount=turret, priority_tag_id=tag_id))
        assert result.localization.robot_pose.transform == pytest.approx(pose, abs=0.01)
        assert result.targets[0, Field.TAG_ID] == tag_id
        camera_to_tag = result.localization.tag_poses.camera_to_tag[0, 0]
        assert camera_to_tag[:3, 3] == pytest.approx(view.camera_to_tags[tag_id][:3, 3], abs=0.02)


@pytest.mark.parametrize(
    ("missing", "status", "known"),
    [
        ({"calibration": None}, PoseStatus.NO_CALIBRATION, []),
        ({"layout_name": None}, PoseStatus.NO_LAYOUT, ["tag_poses"]),
        ({"mount": None}, PoseStatus.NO_MOUNT, ["tag_poses", "camera_pose"]),
        ({"mount": Mount(roll_deg=0)}, PoseStatus.NO_MOUNT, ["tag_poses", "camera_pose"]),
    ],
)
def test_a_missing_input_gives_no_pose_that_depends_on_it(missing, status, known):
    result = process_view(views.make_tag_processor(**missing), make_view(FACING_BLUE_HUB, TAGS))
    names = ("tag_poses", "camera_pose", "vision_pose", "robot_pose")
    assert result.localization.status == status
    assert [name for name in names if getattr(result.localization, name)] == known


def test_real_field_photos_match_the_tape_and_the_floor(data_directory):
    poses = solve_field_photos(data_directory)
    assert [pose.transform[2, 3] for pose in poses.values()] == pytest.approx([0] * 6, abs=0.15)
    for name, (axis, taped_m) in TAPED_COORDINATES_M.items():
        assert poses[name].transform[axis, 3] == pytest.approx(taped_m, abs=0.15)


def test_known_angles_are_no_worse_than_the_librarys(data_directory):
    errors_deg, library_errors_deg = measure_known_angle_errors(data_directory)
    assert errors_deg.mean() <= library_errors_deg.mean()
