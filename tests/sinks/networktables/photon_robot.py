"""Robot code written for PhotonVision, against a real `waldo run`. It writes summary.json."""

import json
import math
import subprocess
import sys
import time
from pathlib import Path

import ntcore
import wpilib
from photonlibpy import PhotonCamera, PhotonPoseEstimator
from robotpy_apriltag import AprilTagField, AprilTagFieldLayout
from wpimath.geometry import Rotation2d, Rotation3d, Transform3d

from tests.support import field_views
from tests.support.camera import MjpegCamera
from tests.support.commands import find_free_port, start_waldo, wait_until
from tests.support.robot import write_config
from tests.support.tag_cameras import HUB_VIEW_POSE, render_hub_view, write_calibration

READ_DURATION_S = 6
"""PhotonLib runs its checks every 5 s."""
INVERTED_MOUNT = field_views.MOUNT.model_copy(update={"roll_deg": 184})


def summarize_results(camera):
    """Read every result as a robot's loop would, long enough for PhotonLib's checks to run."""
    results, deadline_s = [], time.monotonic() + READ_DURATION_S
    while time.monotonic() < deadline_s or len(results) <= 100:
        results += [
            (result, wpilib.Timer.getFPGATimestamp()) for result in camera.getAllUnreadResults()
        ]
        time.sleep(0.02)
    last_result, _ = results[-1]
    best = last_result.getBestTarget()
    return {
        "ages_s": sorted(now_s - result.getTimestampSeconds() for result, now_s in results),
        "java_minus_python_time_s": last_result.metadata.captureTimestampMicros / 1e6
        - last_result.getTimestampSeconds(),
        "targets": len(last_result.getTargets()),
        "best": [best.getYaw(), best.getPitch(), best.getArea(), best.getFiducialId()],
        "class": [best.objDetectId, best.objDetectConf],
        "corners": [[corner.x, corner.y] for corner in best.getMinAreaRectCorners()],
    }


def estimate_poses(camera_name):
    """Return each strategy's x, y and yaw, or None, for a result that has tags."""
    mount, camera = field_views.MOUNT, PhotonCamera(camera_name)
    # Waldo rotates the inverted camera's frames by 180 of its 184 degrees.
    angles_deg = (4 if camera_name == "inverted" else 0, -mount.pitch_up_deg, mount.yaw_deg)
    robot_to_camera = Transform3d(
        mount.x_m, mount.y_m, mount.z_m, Rotation3d(*map(math.radians, angles_deg))
    )
    layout = AprilTagFieldLayout.loadField(AprilTagField.k2026RebuiltWelded)
    estimator = PhotonPoseEstimator(layout, robot_to_camera)
    result = wait_until(
        lambda: next((r for r in camera.getAllUnreadResults() if len(r.getTargets()) > 1), None)
    )
    estimator.addHeadingData(result.getTimestampSeconds(), Rotation2d.fromDegrees(HUB_VIEW_POSE[5]))
    strategies = [name for name in dir(estimator) if name.startswith("estimate")]
    return {name: convert_estimate(getattr(estimator, name)(result)) for name in strategies}


def convert_estimate(estimate):
    pose = estimate and estimate.estimatedPose.toPose2d()
    return pose and [pose.x, pose.y, pose.rotation().degrees()]


def make_tag_cameras(directory):
    upright, inverted = (
        MjpegCamera([render_hub_view(mount)], fps=5).url
        for mount in (field_views.MOUNT, INVERTED_MOUNT)
    )
    unmounted = {"source": upright, "calibration": write_calibration(directory)}
    calibrated = unmounted | {"mount": field_views.MOUNT.model_dump()}
    cameras = {
        "calibrated": calibrated,
        "unmounted": unmounted,
        "inverted": calibrated | {"source": inverted, "mount": INVERTED_MOUNT.model_dump()},
        "both": calibrated | {"pipeline": "all", "concurrent_pipelines": ["tags"]},
        "uncalibrated": {"source": upright, "fov_deg": 70, "mount": calibrated["mount"]},
    }
    return [
        {"name": name, "pipeline": "tags", "photonlib": True, **camera}
        for name, camera in cameras.items()
    ]


def exercise_commands(camera, webcam):
    """Send each command. A wait times out and fails the program if Waldo does not apply it."""
    camera.setPipelineIndex(1)
    wait_until(lambda: camera.getPipelineIndex() == 1)
    wait_until(lambda: len(camera.getLatestResult().getTargets()) == 1)
    camera.setDriverMode(True)
    wait_until(lambda: camera.getDriverMode() and not camera.getLatestResult().hasTargets())
    camera.setDriverMode(False)
    wait_until(lambda: not camera.getDriverMode() and camera.getLatestResult().hasTargets())
    wait_until(camera.isConnected)
    webcam.disconnect()
    wait_until(lambda: not camera.isConnected())


def main(directory):
    port, instance = find_free_port(), ntcore.NetworkTableInstance.getDefault()
    wpilib.DriverStation.refreshData()  # This announces the match state, and restarts the clock.
    instance.startServer("", "127.0.0.1", 0, port)
    webcam = MjpegCamera([(directory / "frame.jpg").read_bytes()])
    camera_settings = {"source": webcam.url, "fov_deg": 90, "photonlib": True}
    pipelines = [
        {"name": "all", "detector": "blob", "target": {"sort": "size"}},
        {"name": "one", "detector": "blob", "target": {"max_count": 1}},
        {"name": "tags", "detector": "apriltag"},
    ]
    config = write_config(
        directory,
        {"server": "127.0.0.1", "port": port},
        [camera_settings, *make_tag_cameras(directory)],
        pipelines,
        field={"layout": field_views.LAYOUT_NAME},
    )
    with start_waldo("run", "--config", config, stderr=subprocess.DEVNULL):
        camera = PhotonCamera("front")
        has_target = instance.getEntry("/photonvision/front/hasTarget")
        wait_until(lambda: has_target.getBoolean(False), 200)
        summary = summarize_results(camera)
        names = "calibrated", "unmounted", "inverted", "both-tags", "uncalibrated"
        summary["poses"] = {name: estimate_poses(name) for name in names}
        exercise_commands(camera, webcam)
    instance.stopServer()
    (directory / "summary.json").write_text(json.dumps(summary))


main(Path(sys.argv[1]))
