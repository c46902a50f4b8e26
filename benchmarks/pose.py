"""The pose solver beside PhotonVision's method: `python -m benchmarks.pose [PART...]`.

The parts are accuracy, photos and speed.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import simplejpeg

from benchmarks.timing import DATA_DIRECTORY, measure_function_ms, print_table
from pipeline.geometry.projection import CameraModel
from pipeline.imaging.frame import Frame
from pipeline.localization.localizer import Localizer
from pipeline.messages.result import TrackerState
from pipeline.messages.robot_state import RobotState
from tests.support import field_views as views
from tests.support.commands import start_waldo, wait_until
from tests.support.real_poses import (
    TAPED_COORDINATES_M,
    measure_known_angle_errors,
    solve_field_photos,
)
from tests.support.robot import RobotServer, write_config
from tests.support.tag_library import create_library_detector, detect_with_library
from tests.support.tag_renderer import Degradation, sample_degradation

SHARP = Degradation(defocus_px=0.8, noise=2.5, jpeg_quality=90)
HEADING_STD_DEG = 0.5
# The name, the number of views, the arguments of `sample_views`, and the headings' errors.
SCENARIOS = (
    ("event camera", 300, {}, (None, 0, 30)),
    ("sharp camera", 200, {}, (None, 0)),
    ("tilted by 15 degrees", 120, {"tilt_deg": 15}, (None, 0)),
    ("one tag moved by 0.2 m", 120, {"moved_m": 0.2, "min_tag_count": 2}, (None, 0)),
)


def format_errors(errors_m: list[float]) -> list[object]:
    errors_cm = 100 * np.array(errors_m)
    statistics = (
        np.median(errors_cm),
        np.sqrt(np.mean(errors_cm**2)),
        np.percentile(errors_cm, 95),
    )
    return [len(errors_cm), *(f"{value:.2f}" for value in statistics)]


def report_accuracy() -> None:
    processor, library = views.make_tag_processor(), create_library_detector(2)
    tag_transforms, camera_to_robot = (
        views.load_tag_transforms(),
        np.linalg.inv(views.make_mount_transform()),
    )
    rows = []
    for seed, (name, count, options, heading_errors_deg) in enumerate(SCENARIOS):
        rng, peer_errors_m = np.random.default_rng(seed), []
        offsets = {heading_error_deg: [] for heading_error_deg in heading_errors_deg}
        for view in views.sample_views(rng, count, **options):
            jpeg = view.render_jpeg(SHARP if "sharp" in name else sample_degradation(rng, 30), rng)
            tags = detect_with_library(library, simplejpeg.decode_jpeg(jpeg, "GRAY")[..., 0])
            if (field_to_camera := views.solve_with_opencv(tags, tag_transforms)) is not None:
                offset_m = (field_to_camera @ camera_to_robot - view.field_to_robot)[:2, 3]
                peer_errors_m.append(np.hypot(*offset_m))
            frame = Frame.from_jpeg(jpeg)
            detected = processor.detect_targets(frame)
            for heading_error_deg, samples in offsets.items():
                state = RobotState()
                if heading_error_deg is not None:
                    error_rad = np.radians(rng.normal(heading_error_deg, HEADING_STD_DEG))
                    state = RobotState(
                        heading_rad=views.get_yaw_rad(view.field_to_robot) + error_rad
                    )
                result, _ = processor.build_result(detected, frame, TrackerState(), state)
                if pose := result.localization.robot_pose:
                    samples.append((view.measure_offset(pose), pose.standard_deviations))
        rows.append([f"{name}, {count} views", "peer", *format_errors(peer_errors_m), ""])
        for heading_error_deg, samples in offsets.items():
            errors, deviations = np.transpose(samples, (1, 0, 2))
            coverage = " ".join(
                f"{value:.1%}" for value in np.mean(abs(errors) < 2 * deviations, 0)
            )
            method = {None: "Waldo", 0: "with a heading", 30: "heading 30 degrees out"}
            distances_m = np.hypot(*errors[:, :2].T)
            rows.append(["", method[heading_error_deg], *format_errors(distances_m), coverage])
    columns = [
        "views",
        "method",
        "poses",
        "median cm",
        "RMS cm",
        "p95 cm",
        "x, y, yaw within 2 std",
    ]
    print("Position error on rendered views")
    print_table(columns, rows)


def report_photos() -> None:
    rows = []
    for name, pose in solve_field_photos(DATA_DIRECTORY).items():
        axis, taped_m = TAPED_COORDINATES_M.get(name, (0, np.nan))
        values = (*pose.transform[:3, 3], *pose.standard_deviations[:2])
        rows.append([name, *(f"{x:.3f}" for x in (*values, pose.transform[axis, 3] - taped_m))])
    columns = ["photo", "x m", "y m", "z m", "std x", "std y", "from the tape"]
    print("The 2024 field")
    print_table(columns, rows)
    errors_deg = zip(("Waldo", "library"), measure_known_angle_errors(DATA_DIRECTORY), strict=True)
    rows = [[name, f"{errors.mean():.3f}", f"{errors.max():.3f}"] for name, errors in errors_deg]
    print("A tag at 15 known angles, error in degrees")
    print_table(["estimator", "mean", "max"], rows)


def report_speed() -> None:
    rng, spec = np.random.default_rng(0), views.make_tag_processor().spec
    localizer, rows = Localizer(spec.layout, views.TAG_SIZE_M), []
    camera_model = CameraModel(spec.camera, spec.calibration, views.WIDTH, views.HEIGHT)
    tag_transforms = views.load_tag_transforms()
    # Eight tags are in view only from more than 6 m.
    poses = [views.make_transform(x, y, yaw_deg=-5) for x in (3, 3.5, 4) for y in (3.5, 4, 4.5)]
    wide_views = [views.make_view(pose, tag_transforms, max_distance_m=15) for pose in poses]

    def solve(inputs):
        return localizer.localize_targets(inputs[0], camera_model, views.MOUNT, inputs[1])

    for tag_count in (1, 2, 4, 8):
        inputs = []
        for view in (
            wide_views if tag_count > 4 else views.sample_views(rng, 20, min_tag_count=tag_count)
        ):
            corners = list(view.project_corners().items())[:tag_count]
            tags = [(tag_id, each + rng.normal(0, 0.1, (4, 2))) for tag_id, each in corners]
            assert len(tags) == tag_count
            state = RobotState(heading_rad=views.get_yaw_rad(view.field_to_robot))
            inputs.append((views.make_tag_targets(tags), state))
        rows.append([tag_count, measure_function_ms(solve, inputs)])
    print("The solve in ms, with a heading")
    print_table(["tags", "ms"], rows)
    print(f"Start to the first pose: {min(measure_startup_s() for _ in range(3)):.2f} s")


def measure_startup_s() -> float:
    with tempfile.TemporaryDirectory() as name, RobotServer() as robot:
        directory = Path(name)
        camera = views.write_view(directory, views.FACING_BLUE_HUB)
        pipelines, field = [{"name": "tags", "detector": "apriltag"}], {"layout": views.LAYOUT_NAME}
        config = write_config(directory, robot.get_settings(), [camera], pipelines, field=field)
        start_s = time.monotonic()
        with start_waldo("run", "--config", config, stderr=subprocess.DEVNULL):
            wait_until(lambda: robot.get_value("/waldo/front/pose3d"))
            return time.monotonic() - start_s


if __name__ == "__main__":
    PARTS = {"accuracy": report_accuracy, "photos": report_photos, "speed": report_speed}
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
