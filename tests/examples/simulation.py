"""A robot program that runs the examples against a real `waldo run`, and prints a JSON report.

Its argument is the scenario that test_robot_code.py writes. Simulated time advances in fixed
steps, so CPU load causes no jumps.
"""

import json
import math
import struct
import sys
import time
from pathlib import Path

import msgpack
import ntcore
import psutil
import wpilib
from collect_pieces import CollectPieces
from drive_to_piece import DriveToPiece
from waldo_camera import WaldoCamera
from waldo_localizer import WaldoLocalizer
from waldo_wpilib import IS_2027, Pose2d, Rotation2d, Transform2d, get_time_s

from tests.examples.simulated_robot import SimulatedDrive, get_method, render_pieces
from tests.support.camera import MjpegCamera
from tests.support.commands import wait_until

SCENARIO = json.loads(Path(sys.argv[1]).read_text())
FRAME_TOPIC = "/waldo/front/frame"
INTAKE_RADIUS_M = 0.35
STEP_DURATION_S = 0.02
TICKS_PER_S = 1e9 if IS_2027 else 1e6
nt_instance = get_method(ntcore.NetworkTableInstance, "get_default")()
localizer = WaldoLocalizer("tags")


def start_webcam(name, jpeg):
    webcam = MjpegCamera([jpeg], fps=50, connected=False)
    webcam.port = SCENARIO["webcam_ports"][name]
    webcam.connect()
    return webcam


def get_latest_value(topic):
    return get_method(get_method(nt_instance, "get_entry")(topic), "get_value")()


def fuse_two_new_poses(drive):
    """Run the documented loop until two frames of the current position are fused."""
    start_time_s, capture_times_s = get_time_s(), []

    def run_loop_once():
        drive.move(0, 0)
        for observation in localizer.read_observations():
            get_method(drive.estimator, "add_vision_measurement")(*observation)
            capture_times_s.append(observation.capture_time_s)
        localizer.publish_odometry(drive.get_estimate())
        return sum(time_s > start_time_s for time_s in capture_times_s) >= 2

    wait_until(run_loop_once, 200)


def localize_with_drifting_odometry(webcam):
    x_m, y_m, yaw_rad = SCENARIO["start_pose"]
    pose = Pose2d(x_m, y_m, Rotation2d(yaw_rad))
    errors = {"wheel_scale": 1.15, "gyro_drift_rad_per_m": math.radians(5)}
    drive, blind_drive = SimulatedDrive(pose, Pose2d(), **errors), SimulatedDrive(pose, **errors)
    for _ in range(12):  # The estimate starts at the origin, metres from the truth.
        fuse_two_new_poses(drive)
    errors_m = []
    for path in SCENARIO["frame_paths"][1:]:
        webcam.jpegs = [Path(path).read_bytes()]
        for each_drive in (drive, blind_drive):
            each_drive.move(*SCENARIO["step"])
        fuse_two_new_poses(drive)
        errors_m.append(drive.get_estimate_error_m())
    return {
        "max_error_m": max(errors_m),
        "error_without_vision_m": blind_drive.get_estimate_error_m(),
        "uses_heading": get_latest_value("/waldo/tags/pose").value()[18],
    }


def read_vendor_outputs():
    """Return the formats, and each capture time's age as the vendor's library computes it."""
    topic = get_method(nt_instance, "get_topic")("/photonvision/tags/rawBytes")
    packet = get_latest_value("/photonvision/tags/rawBytes").value()
    report = {
        "photon_type": get_method(topic, "get_type_string")(),
        "photon_age_s": get_time_s() - struct.unpack_from("<2q", packet)[1] / TICKS_PER_S,
    }
    value = get_latest_value("/limelight/results_msgpack")
    if value.value() is not None:
        envelope = msgpack.unpackb(value.value())
        capture_time_s = value.time() / TICKS_PER_S - (envelope["tl"] + envelope["cl"]) / 1000
        report["limelight_age_s"] = get_time_s() - capture_time_s
        report["limelight_pose"] = envelope["botpose_orb_wpiblue"]
    return report


class PieceField:
    """A robot among game pieces, which vanish when it drives over them."""

    def __init__(self, webcam, start_pose, offsets):
        self.drive, self._webcam = SimulatedDrive(start_pose), webcam
        transforms = (Transform2d(*offset, Rotation2d()) for offset in offsets)
        self.pieces = [start_pose + transform for transform in transforms]
        for _ in range(25):
            self.advance_simulation()

    def advance_simulation(self):
        drive = self.drive
        drive.move(drive.velocities.vx * STEP_DURATION_S, drive.velocities.omega * STEP_DURATION_S)
        localizer.publish_odometry(drive.get_estimate())
        self.pieces = [
            piece for piece in self.pieces if self.get_distance_m(piece) > INTAKE_RADIUS_M
        ]
        offsets = [piece - drive.pose for piece in self.pieces]
        self._webcam.jpegs = [render_pieces(offsets, SCENARIO["camera"], SCENARIO["radius_m"])]
        time.sleep(0.015)

    def get_distance_m(self, piece):
        return self.drive.pose.translation().distance(piece.translation())

    def run_command(self, command, on_step=lambda: None):
        command.initialize()
        deadline_s = time.monotonic() + 30
        while not get_method(command, "is_finished")() and time.monotonic() < deadline_s:
            command.execute()
            self.advance_simulation()
            on_step()
        command.end(False)


def freeze_vision_while_driving(field, command, camera):
    waldo_process = psutil.Process(SCENARIO["waldo_pid"])
    wait_until(camera.best)
    field.run_command(command, lambda: field.drive.travelled_m > 0.1 and waldo_process.suspend())
    waldo_process.suspend()
    wait_until(lambda: get_time_s() - get_latest_value(FRAME_TOPIC).time() / TICKS_PER_S > 0.3)
    report = {
        "best": camera.best(),
        # Nonzero shows that the age check hid the target, not a lost connection.
        "stale_target_count": get_latest_value(FRAME_TOPIC).value()[3],
        "distance_m": field.get_distance_m(field.pieces[0]),
        "speed_m_per_s": field.drive.velocities.vx,
    }
    waldo_process.resume()
    return report


def drive_to_nearest_piece(field, command):
    piece = field.pieces[0]
    for _ in range(20):  # A loaded machine can stall vision for long enough to end the command.
        field.run_command(command)
        if field.get_distance_m(piece) < 0.7:
            break
    return {
        "distance_m": field.get_distance_m(piece),
        "position_error_m": command.piece.distance(piece.translation()),
        "speed_m_per_s": field.drive.velocities.vx,
    }


def collect_from_map(webcam):
    """From either group of pieces, the other is out of view, so only the map has it."""
    start_pose = Pose2d(12, 5, Rotation2d(-0.5))
    field = PieceField(webcam, start_pose, [(1.6, 0.55), (1.9, -0.7), (2.2, -0.6)])
    command = CollectPieces(field.drive.get_estimate, field.drive.set_velocities)
    for _ in range(5):
        field.run_command(command)
        if not field.pieces:
            break
    return {
        "remaining_piece_count": len(field.pieces),
        "is_finished": command.is_finished(),
        "speed_m_per_s": field.drive.velocities.vx,
    }


def main():
    # As in `RobotBase`, this announces the match state, by which Waldo tells the year.
    get_method(wpilib.DriverStationBackend if IS_2027 else wpilib.DriverStation, "refresh_data")()
    start_server = get_method(nt_instance, "start_server")
    start_server("", "127.0.0.1", "" if IS_2027 else 0, SCENARIO["port"])
    for topic in ("/photonvision/tags/rawBytes", "/limelight/results_msgpack"):
        get_latest_value(topic)  # This subscribes.
    with start_webcam("tags", Path(SCENARIO["frame_paths"][0]).read_bytes()) as webcam:
        report = {"localization": localize_with_drifting_odometry(webcam)}
        report["vendor"] = read_vendor_outputs()
    camera = WaldoCamera("front")
    camera.set_pipeline(1)
    wait_until(lambda: (result := camera.latest()) and result.pipeline == 1)
    with start_webcam("front", render_pieces([], SCENARIO["camera"], 0)) as webcam:
        field = PieceField(webcam, Pose2d(5, 2, Rotation2d(2.1)), [(2.2, 0.9), (3.3, -0.6)])
        sample_pose = get_method(field.drive.estimator, "sample_at")
        command = DriveToPiece(camera, sample_pose, field.drive.set_velocities)
        report["frozen"] = freeze_vision_while_driving(field, command, camera)
        report["arrived"] = drive_to_nearest_piece(field, command)
        camera.set_pipeline(0)
        report["collected"] = collect_from_map(webcam)
    print(json.dumps(report))
    get_method(nt_instance, "stop_server")()


main()
