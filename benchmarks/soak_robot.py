"""The soak test's robot: its path, its cameras' frames, its odometry, and checks of the outputs."""

import math
import threading
import time
from collections import Counter
from itertools import pairwise

import numpy as np
from wpimath.geometry import Pose2d, Translation2d

from pipeline.imaging.jpeg import encode_jpeg
from pipeline.messages import robot_state
from pipeline.sources import field_scene
from tests.support.robot import SEND_ALL_OPTIONS, RobotServer

CAMERA_YAWS_DEG = {"front": 0, "rear": 180}
FPS = 30
PERIOD_S = 4
MAX_POSITION_ERROR_M, MAX_YAW_ERROR_DEG, MAX_PIECE_ERROR_M = 0.1, 2.0, 0.5
MAX_FRAME_AGE_S = 0.3
"""A pose is stale if it shows where the robot was more than this long before its timestamp."""
ODOMETRY_JUMP = (2.0, -1.0, math.pi / 2)
"""The transform of the odometry's frame while `odometry_mode` is "jumped": x, y and rotation."""
_MODE_TRANSITION_S = 0.5
_AGES_S = np.arange(-0.05, PERIOD_S - 0.05, 0.005)
_TAG_COUNT, _X_M, _Y_M, _YAW_DEG, _USES_HEADING = 3, 7, 8, 12, 18


def compute_true_pose(time_s):
    """Return x, y and yaw on a circle at midfield, at 0.8 m/s. Each camera faces one hub."""
    phase_rad = math.tau * (time_s / PERIOD_S % 1)
    yaw_rad = math.pi + 0.12 * np.sin(phase_rad)
    return 8.27 + 0.5 * np.cos(phase_rad), 4.03 + 0.5 * np.sin(phase_rad), yaw_rad


def apply_odometry_jump(x_m, y_m):
    offset_x_m, offset_y_m, rotation_rad = ODOMETRY_JUMP
    cos, sin = math.cos(rotation_rad), math.sin(rotation_rad)
    return offset_x_m + cos * x_m - sin * y_m, offset_y_m + sin * x_m + cos * y_m


class RealTimeFrames:
    """A value for `MjpegCamera.jpegs`, whose only element is the view at the current time."""

    def __init__(self, scene, camera_name, clock):
        self._clock, self._jpegs = clock, []
        for index in range(FPS * PERIOD_S):
            x_m, y_m, yaw_rad = compute_true_pose(index / FPS)
            yaw_rad += math.radians(CAMERA_YAWS_DEG[camera_name])
            pixels = scene.render_pixels(robot_state.Pose2d(x_m, y_m, yaw_rad))
            self._jpegs.append(encode_jpeg(pixels, 85))

    def __len__(self):
        return 1

    def __getitem__(self, _):
        return self._jpegs[round(self._clock.get_continuous_time_s() * FPS) % len(self._jpegs)]


class SoakRobot:
    """A server, and a 50 Hz loop that publishes odometry and checks every pose and field map."""

    def __init__(self, clock, map_timeout_s):
        self._map_timeout_s = map_timeout_s
        self.counts, self.failures, self.position_errors_m = Counter(), [], []
        self.fault_name = "start"
        self.server = RobotServer()
        self._clock, self._lock, self._stop_event = clock, threading.Lock(), threading.Event()
        self._mode_changes = [(-math.inf, "exact")]
        self._open_topics()
        self._thread = threading.Thread(target=self._run_loop, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop_event.set()
        self._thread.join()
        self._close_server()

    def set_odometry_mode(self, mode):
        """Select "exact", "stopped" (no values), "frozen" (a constant value) or "jumped"."""
        self._mode_changes.append((self._clock.get_continuous_time_s(), mode))

    def reboot(self, clock_time_us):
        """Replace the server with an empty one, whose clock starts at `clock_time_us`."""
        with self._lock:
            port = self.server.port
            self._close_server()
            time.sleep(0.5)
            self._clock.set_time(clock_time_us)
            self.server = RobotServer(started=False)
            self.server.port = port
            self._open_topics()
            self.server.start()

    def _open_topics(self):
        instance = self.server.instance
        topic = instance.getStructTopic("/waldo/odometry", Pose2d)
        self._odometry_publisher = topic.publish(SEND_ALL_OPTIONS)
        topic = instance.getStructArrayTopic("/waldo/field/pieces", Translation2d)
        self._map_subscriber = topic.subscribe([], SEND_ALL_OPTIONS)
        self._pose_subscribers = {
            name: instance.getDoubleArrayTopic(f"/waldo/{name}/pose").subscribe(
                [], SEND_ALL_OPTIONS
            )
            for name in CAMERA_YAWS_DEG
        }

    def _close_server(self):
        subscribers = self._map_subscriber, *self._pose_subscribers.values()
        for handle in (self._odometry_publisher, *subscribers):
            handle.close()
        self.server.__exit__()

    def _run_loop(self):
        while not self._stop_event.wait(0.02):
            with self._lock:
                self._publish_odometry()
                convert_time = self._clock.convert_to_continuous_s
                for name, subscriber in self._pose_subscribers.items():
                    for sample in subscriber.readQueue():
                        self.check_pose(name, sample.value, convert_time(sample.time))
                for sample in self._map_subscriber.readQueue():
                    positions_m = [(piece.x, piece.y) for piece in sample.value]
                    self.check_map(positions_m, convert_time(sample.time))

    def _publish_odometry(self):
        change_time_s, mode = self._mode_changes[-1]
        time_s = change_time_s if mode == "frozen" else self._clock.get_continuous_time_s()
        x_m, y_m, yaw_rad = compute_true_pose(time_s)
        if mode == "jumped":
            (x_m, y_m), yaw_rad = apply_odometry_jump(x_m, y_m), yaw_rad + ODOMETRY_JUMP[2]
        if mode != "stopped":
            self._odometry_publisher.set(Pose2d(x_m, y_m, yaw_rad))
            self.server.instance.flush()

    def _get_odometry_modes(self, time_s):
        """Return the modes that may apply to a frame: two, near a change."""
        return {
            next(mode for start_s, mode in reversed(self._mode_changes) if start_s <= sample_s)
            for sample_s in (time_s - _MODE_TRANSITION_S, time_s + _MODE_TRANSITION_S)
        }

    def _was_odometry_frozen(self, start_s, end_s):
        return any(
            mode == "frozen" and change_s <= end_s and start_s <= next_change_s
            for (change_s, mode), (next_change_s, _) in pairwise(
                [*self._mode_changes, (math.inf, None)]
            )
        )

    def _add_failure(self, category, details):
        self.counts[category] += 1
        self.failures.append(f"{category} after {self.fault_name}: {details}")

    def check_pose(self, camera_name, values, time_s):
        if not values[_TAG_COUNT]:
            return
        self.counts[f"{camera_name} poses"] += 1
        self.counts["poses with a heading"] += int(values[_USES_HEADING])
        x_m, y_m, yaw_rad = compute_true_pose(time_s - _AGES_S)
        errors_m = np.hypot(x_m - values[_X_M], y_m - values[_Y_M])
        yaw_errors_deg = abs((np.degrees(yaw_rad) - values[_YAW_DEG] + 180) % 360 - 180)
        is_match = (errors_m < MAX_POSITION_ERROR_M) & (yaw_errors_deg < MAX_YAW_ERROR_DEG)
        self.position_errors_m.append(errors_m[abs(_AGES_S).argmin()])
        index = errors_m.argmin()
        details = (
            f"{camera_name} is {errors_m[index]:.2f} m and {yaw_errors_deg[index]:.1f} degrees "
            f"from the true pose of {_AGES_S[index]:.2f} s before its timestamp, "
            f"which is {self._clock.get_continuous_time_s() - time_s:.2f} s old"
        )
        if not is_match[_AGES_S <= MAX_FRAME_AGE_S].any():
            self._add_failure("stale poses" if is_match.any() else "wrong poses", details)
        elif values[_USES_HEADING] and self._get_odometry_modes(time_s) == {"stopped"}:
            self._add_failure("stale poses", f"{camera_name} uses an expired heading")

    def check_map(self, positions_m, time_s):
        modes = self._get_odometry_modes(time_s)
        self.counts["maps with pieces"] += bool(positions_m)
        if modes == {"stopped"}:
            self._add_failure("stale maps", "it uses expired odometry")
        if not positions_m:
            return
        true_positions_m = np.array(field_scene.BALL_POSITIONS_M)
        errors_m = []
        for mode in modes:
            expected_m = true_positions_m.T
            expected_m = np.array(
                apply_odometry_jump(*expected_m) if mode == "jumped" else expected_m
            )
            distances_m = np.linalg.norm(np.array(positions_m)[:, :, None] - expected_m, axis=1)
            errors_m.append(distances_m.min(axis=1).max())
        if min(errors_m) <= MAX_PIECE_ERROR_M:
            return
        # The map trusts odometry, so a displaced piece that leaves the view stays until it expires.
        if self._was_odometry_frozen(time_s - self._map_timeout_s - _MODE_TRANSITION_S, time_s):
            self.counts["maps displaced by frozen odometry"] += 1
        else:
            self._add_failure("wrong maps", f"a piece is {min(errors_m):.2f} m from every ball")
