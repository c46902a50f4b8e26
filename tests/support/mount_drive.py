"""A robot that drives and turns in front of the blue hub, with odometry that drifts."""

import json
from dataclasses import replace

import numpy as np

from pipeline.messages.robot_state import Pose2d, RobotState
from pipeline.settings.camera import Mount
from tests.support.field_views import (
    CAMERA_MATRIX,
    DISTORTION,
    HEIGHT,
    LAYOUT_NAME,
    MOUNT,
    WIDTH,
    load_tag_transforms,
    make_transform,
    make_view,
)
from tests.support.recordings import generate_snapshots, make_scene_spec, write_recording
from tests.support.tag_renderer import Degradation

WRONG_MOUNT = Mount(
    x_m=MOUNT.x_m + 0.1,
    y_m=MOUNT.y_m - 0.1,
    z_m=MOUNT.z_m + 0.1,
    yaw_deg=MOUNT.yaw_deg - 5,
    pitch_up_deg=MOUNT.pitch_up_deg + 5,
    roll_deg=MOUNT.roll_deg + 5,
)


def generate_drive(rng, step_count, turns=True, drift=0.02):
    """Yield true and odometry poses. Straight moves of about a metre alternate with turns."""
    pose = odometry = np.array([1.2, 4.0, -0.4])
    for step in range(step_count):
        yield Pose2d(*pose), Pose2d(*odometry)
        motion = np.zeros(3)
        if step % 2:
            motion[2] = turns * (-np.sign(pose[2]) * rng.uniform(0.28, 0.42) - pose[2])
        else:
            motion[:2] = (rng.uniform(1.9, 2.2) if pose[0] < 1.5 else rng.uniform(0.8, 1.1), 4.0)
            motion[:2] += np.array([0, rng.uniform(-0.2, 0.2)]) - pose[:2]
        heading_error = odometry[2] - pose[2]
        measured = complex(*motion[:2]) * np.exp(1j * heading_error)
        noise = drift / 4 * rng.normal(size=3) * np.linalg.norm(motion)
        odometry = (
            odometry + (1 + drift) * np.array([measured.real, measured.imag, motion[2]]) + noise
        )
        pose = pose + motion


def record_drive(path, rng, step_count, spec=None):
    """Write a recording with one rendered frame a second."""
    drive, tags = list(generate_drive(rng, step_count)), load_tag_transforms()
    jpegs = [
        make_view(make_transform(x, y, yaw_deg=np.degrees(yaw)), tags).render_jpeg(
            Degradation(0.8), rng
        )
        for (x, y, yaw), _ in drive
    ]
    snapshots = generate_snapshots(
        step_count, 1, jpegs, spec or make_scene_spec(detector="apriltag")
    )
    return write_recording(
        path,
        (
            replace(snapshot, robot_state=RobotState(odometry))
            for snapshot, (_, odometry) in zip(snapshots, drive, strict=True)
        ),
    )


def write_mount_config(directory, mount=WRONG_MOUNT):
    lens = {"camera_matrix": CAMERA_MATRIX.tolist(), "distortion": DISTORTION.tolist()}
    (directory / "lens.json").write_text(json.dumps(lens | {"width": WIDTH, "height": HEIGHT}))
    mount_text = ", ".join(f"{key} = {value}" for key, value in mount.to_dict().items())
    (directory / "waldo.toml").write_text(
        f'[field]\nlayout = "{LAYOUT_NAME}"\n'
        f'[[camera]]\nname = "front"\nsource = "demo"\ncalibration = "lens.json"\n'
        f"mount = {{ {mount_text} }}\n"
        '[[pipeline]]\nname = "ball"\ndetector = "blob"\n'
    )
    return directory / "waldo.toml"
