from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pipeline.detectors import get_detector_class, parse_pipeline
from pipeline.errors import WaldoError
from pipeline.geometry.floor_view import make_floor_geometry
from pipeline.geometry.projection import CameraModel
from pipeline.geometry.transforms import convert_mount_to_transform
from pipeline.imaging.frame import Frame
from pipeline.models.network import NetworkModel, decode_network, encode_network
from pipeline.settings.camera import CameraSettings
from pipeline.targets import BOX_COLUMNS, CENTER_COLUMNS, SIZE_COLUMNS, Field
from pipeline.training.data.labels import BOX_SIZE, BoxField, convert_to_pixels
from pipeline.training.evaluation.metrics import match_targets
from tests.support.floor_renderer import PinholeCamera
from tests.support.scenes import BALL_COLOR, MODEL_V1, render_labelled_scene
from tests.support.shapes import Canvas


def make_network_detector(model_bytes=None, **settings):
    values = {"name": "pieces", "detector": "network", "model": "pieces.onnx", **settings}
    return get_detector_class("network")(
        parse_pipeline(values), model_bytes or MODEL_V1.read_bytes()
    )


@pytest.mark.parametrize("size", [(1280, 800), (320, 240), (481, 643), (1920, 1080)])
def test_classes_centres_and_sizes_are_correct_at_any_resolution(size):
    frame, boxes = render_labelled_scene(20_000, *size)
    matching = match_targets(make_network_detector().detect(frame), convert_to_pixels(boxes, *size))
    assert matching.is_true_positive.tolist() == [True] * len(boxes)
    assert (matching.centre_errors_px < 0.05 * matching.matched_boxes[:, BoxField.WIDTH]).all()
    np.testing.assert_allclose(
        matching.targets[:, SIZE_COLUMNS], matching.matched_boxes[:, BOX_SIZE], rtol=0.12
    )


def test_centres_have_subpixel_accuracy_in_the_downsampled_frame():
    detector, errors = make_network_detector(), []
    for x in np.arange(300, 316, 0.7):
        (target,) = detector.detect(
            Canvas(640, 400, (80,) * 3).draw_disc(x, 200, 60, BALL_COLOR).to_frame()
        )
        errors.append(np.hypot(target[Field.X] - x, target[Field.Y] - 200))
    assert np.median(errors) < 1.5


def test_a_crop_keeps_the_full_frames_coordinates():
    canvas = Canvas(640, 400, (80,) * 3).draw_disc(100, 90, 60, BALL_COLOR)
    frame = canvas.draw_disc(500, 300, 60, BALL_COLOR).to_frame()
    (target,) = make_network_detector(input={"crop": [0.5, 0.4, 1, 1]}).detect(frame)
    assert target[CENTER_COLUMNS] == pytest.approx((500, 300), abs=3)


def test_the_threshold_can_be_overridden():
    frame, _ = render_labelled_scene(20_000)
    scores = make_network_detector().detect(frame)[:, Field.SCORE]
    assert (np.diff(scores) <= 0).all()
    assert len(make_network_detector(threshold=scores[:2].mean()).detect(frame)) == 1


@pytest.mark.parametrize("shape", [(1, 1), (3, 2000), (240, 320), (240, 320, 3)])
def test_a_blank_frame_has_no_targets(shape):
    assert len(make_network_detector().detect(Frame.from_pixels(np.full(shape, 90, np.uint8)))) == 0


def test_the_feature_map_peaks_at_the_target():
    heatmap = make_network_detector().feature_map(
        Canvas(320, 240, (80,) * 3).draw_disc(80, 160, 40, BALL_COLOR).to_frame()
    )
    assert np.unravel_index(heatmap.argmax(), heatmap.shape) == (20, 10)
    assert 0 <= heatmap.min() < 0.1 < 0.7 < heatmap.max() <= 1


def test_detection_is_thread_safe():
    detector, frames = (
        make_network_detector(),
        [render_labelled_scene(seed)[0] for seed in range(4)] * 8,
    )
    with ThreadPoolExecutor(4) as executor:
        for frame, targets in zip(frames, executor.map(detector.detect, frames), strict=True):
            np.testing.assert_array_equal(targets, detector.detect(frame))


def test_the_error_names_a_corrupt_model_file():
    with pytest.raises(WaldoError, match=r"pieces\.onnx: the model is damaged"):
        make_network_detector(b"\xff" * 100)


def make_refining_detector(**settings):
    model = decode_network(MODEL_V1.read_bytes())
    metadata = model.metadata.model_copy(update={"refine_below_px": 22})
    return make_network_detector(encode_network(NetworkModel(metadata, model.matrices)), **settings)


@pytest.mark.parametrize("crop", [[0, 0, 1, 1], [0.1, 0.2, 1, 1]])
def test_a_second_pass_separates_small_touching_targets(crop):
    discs = [(300, 550, 200), *((700 + 48 * index, 300, 46) for index in range(6))]
    canvas = Canvas(1280, 800, (80,) * 3)
    for disc in discs:
        canvas.draw_disc(*disc, BALL_COLOR)
    frame = canvas.to_frame()
    assert len(make_network_detector().detect(frame)) < len(discs)
    targets = make_refining_detector(input={"crop": crop}).detect(frame)
    centres = targets[targets[:, Field.X].argsort(), CENTER_COLUMNS]
    np.testing.assert_allclose(centres, np.array(discs)[:, :2], atol=8)
    assert len(make_refining_detector(input={"reduce": 4}).detect(frame)) < len(discs)


def test_a_frame_with_only_large_targets_has_the_boxes_of_one_pass():
    frame = Canvas(1280, 800, (80,) * 3).draw_disc(300, 550, 200, BALL_COLOR).to_frame()
    expected = make_network_detector().detect(frame)[:, BOX_COLUMNS]
    np.testing.assert_array_equal(make_refining_detector().detect(frame)[:, BOX_COLUMNS], expected)


def test_a_frame_far_below_the_working_resolution_is_upsampled():
    discs, canvas = (
        [(50 + 12 * index, 40.5, 11.5) for index in range(5)],
        Canvas(160, 100, (80,) * 3),
    )
    for disc in discs:
        canvas.draw_disc(*disc, BALL_COLOR)
    targets = make_refining_detector().detect(canvas.to_frame())
    centres = targets[targets[:, Field.X].argsort(), CENTER_COLUMNS]
    np.testing.assert_allclose(centres, np.array(discs)[:, :2], atol=2)
    assert len(make_refining_detector(input={"reduce": 1}).detect(canvas.to_frame())) < len(discs)


def make_floor(**mount):
    camera = CameraSettings.parse(
        {"name": "a", "source": "0", **PinholeCamera(**mount).get_settings()}
    )
    robot_to_camera = convert_mount_to_transform(camera.mount)
    return make_floor_geometry(CameraModel(camera, None, 1280, 800), robot_to_camera, 0.15, 0.075)


def test_a_known_size_finds_distant_pieces_and_skips_the_rows_above_the_floor():
    camera, canvas = PinholeCamera(), Canvas(1280, 800, (80,) * 3)
    centres, depths_m = camera.project_points([(1.5, 0.3, 0.075), (5.5, -2, 0.075)])
    for (x, y), depth_m in zip(centres, depths_m, strict=True):
        canvas.draw_disc(x, y, camera.focal_px * 0.15 / depth_m, BALL_COLOR)
    frame = canvas.draw_disc(200, 50, 90, BALL_COLOR).to_frame()
    targets = make_refining_detector().detect_on_floor(frame, make_floor()).targets
    np.testing.assert_allclose(
        targets[targets[:, Field.X].argsort(), CENTER_COLUMNS], centres, atol=6
    )


@pytest.mark.parametrize("crop", [[0, 0, 1, 1], [0, 0.9, 1, 1], [0, 0, 0.001, 0.001]])
@pytest.mark.parametrize("pitch_up_deg", [-80, -15, 60])
def test_any_mount_and_crop_gives_no_target_on_an_empty_floor(crop, pitch_up_deg):
    detector, floor = (
        make_refining_detector(input={"crop": crop}),
        make_floor(pitch_up_deg=pitch_up_deg),
    )
    assert len(detector.detect_on_floor(Canvas(1280, 800, 80).to_frame(), floor).targets) == 0


def test_a_piece_that_fills_a_large_input_is_found_at_a_lower_resolution():
    frame = Canvas(900, 600, (80,) * 3).draw_disc(450, 300, 240, BALL_COLOR).to_frame()
    (target,) = make_refining_detector(input={"reduce": 1}).detect(frame)
    assert target[: Field.SCORE] == pytest.approx((450, 300, 240, 240), abs=25)
