"""A simulated match for the field map: two cameras, noisy detections, and pieces being taken."""

from dataclasses import dataclass, field, replace

import numpy as np

from pipeline.detectors.base import Detections
from pipeline.imaging.frame import Frame
from pipeline.messages.field_map import EMPTY_MAP_STATE
from pipeline.messages.result import TrackerState
from pipeline.messages.robot_state import Pose2d, RobotState
from pipeline.targets import make_targets
from tests.support.floor_renderer import BALL_RADIUS_M, BALL_SIZE_M, PinholeCamera
from tests.support.piece_scenes import make_fuel_processor

CAMERAS = PinholeCamera(), PinholeCamera(x_m=-0.3, z_m=0.8, pitch_up_deg=-20, yaw_deg=170)
MATCH_RADIUS_M = 0.3
LOOK_RANGE_M = 6.0
_DETECTION_RANGE_M = 9.0
_MAP_TIMEOUT_S = 10.0


@dataclass
class MatchScore:
    seen_count: int = 0
    """Summed over frames: the pieces on the field that were detected within the map's timeout."""
    once_count: int = 0
    """Of those, the ones that the map had exactly once."""
    stray_count: int = 0
    """Summed over frames: the map's pieces that are near no true piece, present or taken."""
    removal_times_s: list = field(default_factory=list)
    """For each mapped piece that was taken: how long it was looked at before it went."""


def convert_to_robot_frame(positions, pose):
    cos, sin = np.cos(pose.yaw_rad), np.sin(pose.yaw_rad)
    return (np.reshape(positions, (-1, 2)) - pose[:2]) @ [[cos, -sin], [sin, cos]]


def observe_pieces(camera, positions, pose):
    """Return the pieces' pixels, diameters and distances, and which are wholly in the frame."""
    local = convert_to_robot_frame(positions, pose)
    centres = np.column_stack([local, np.full(len(local), BALL_RADIUS_M)])
    pixels, depths_m = camera.project_points(centres)
    diameters = camera.focal_px * BALL_SIZE_M / depths_m
    limits = np.array([camera.width, camera.height]) - 0.7 * diameters[:, None]
    is_inside = (depths_m > 0.1) & ((pixels > 0.7 * diameters[:, None]) & (pixels < limits)).all(1)
    return pixels, diameters, np.linalg.norm(local - camera.origin[:2], axis=1), is_inside


def build_map_result(processor, pixels, diameters, state, pose, time_s):
    """Pass detections to a processor, with the field map `state`. Return the result and state."""
    frame = Frame(b"", 1280, 800, round(time_s * 1e6))
    detections = Detections(make_targets(*pixels.T, diameters, diameters, 0.9))
    result, tracker_state = processor.build_result(
        detections, frame, TrackerState(field_map=state), RobotState(pose)
    )
    return result, tracker_state.field_map


def _scatter_pieces(rng, count):
    positions = []
    while len(positions) < count:
        position = rng.uniform((0.3, 0.3), (16.2, 7.7))
        if all(np.hypot(*(position - other)) > 0.3 for other in positions):
            positions.append(position)
    return np.array(positions)


def simulate_match(seed=0, duration_s=30.0, piece_count=200, fps=30):
    """Drive at up to 3 m/s, turning at up to 130 degrees a second, while 40% of the pieces go.

    Detections have 0.4 px of noise and a 5% miss rate. The robot pitches by 0.1 degrees, and its
    odometry has 1 cm and 0.1 degrees of noise. The second camera's frames arrive 40 ms late.
    """
    rng, score, state = np.random.default_rng(seed), MatchScore(), EMPTY_MAP_STATE
    positions, processors = _scatter_pieces(rng, piece_count), map(make_fuel_processor, CAMERAS)
    taken_s = rng.uniform(0, duration_s / 0.4, piece_count)
    seen_s, looked_s = np.full(piece_count, -np.inf), np.zeros(piece_count)
    is_mapped, cameras = np.zeros(piece_count, bool), list(zip(CAMERAS, processors, strict=True))
    for step in range(round(duration_s * fps)):
        is_looked_at = np.zeros(piece_count, bool)
        for (camera, processor), lag_s in zip(cameras, (0, 0.04), strict=True):
            time_s = step / fps - lag_s
            x_m, y_m = 8.2 + 6 * np.sin(0.4 * time_s), 4 + 2.8 * np.sin(0.63 * time_s + seed)
            pose = Pose2d(x_m, y_m, 0.7 * time_s + 1.5 * np.sin(time_s))
            is_collected = np.linalg.norm(positions - pose[:2], axis=1) < 0.3
            taken_s[is_collected] = np.minimum(taken_s[is_collected], time_s)
            is_present = taken_s > time_s
            pitched = replace(camera, pitch_up_deg=camera.pitch_up_deg + rng.normal(0, 0.1))
            pixels, diameters, distances_m, is_inside = observe_pieces(pitched, positions, pose)
            inside, occluders = np.flatnonzero(is_inside), np.flatnonzero(is_inside & is_present)
            offsets = np.linalg.norm(pixels[inside, None] - pixels[occluders], axis=2)
            offsets[distances_m[inside, None] <= distances_m[occluders]] = np.inf
            clearance = np.zeros(piece_count)
            clearance[inside] = (offsets / diameters[occluders]).min(axis=1, initial=np.inf)
            is_looked_at |= (clearance > 1) & (distances_m < LOOK_RANGE_M)
            is_detected = is_present & (clearance > 0.6) & (distances_m < _DETECTION_RANGE_M)
            is_detected &= rng.random(piece_count) > 0.05
            seen_s[is_detected] = time_s
            noisy_pixels = rng.normal(pixels[is_detected], 0.4)
            odometry = Pose2d(*rng.normal(pose, (0.01, 0.01, np.radians(0.1))).tolist())
            result, state = build_map_result(
                processor, noisy_pixels, diameters[is_detected], state, odometry, time_s + 1
            )
        distances_m = np.linalg.norm(result.field_map.pieces[:, None] - positions, axis=2)
        is_near = distances_m.min(axis=1) < MATCH_RADIUS_M
        entry_counts = np.bincount(distances_m.argmin(axis=1)[is_near], minlength=piece_count)
        is_seen = is_present & (time_s - seen_s < _MAP_TIMEOUT_S)
        score.seen_count += is_seen.sum()
        score.once_count += (entry_counts[is_seen] == 1).sum()
        score.stray_count += (~is_near).sum()
        is_mapped = np.where(is_present, entry_counts > 0, is_mapped)
        is_pending = is_mapped & ~is_present
        looked_s = np.where(is_pending & is_looked_at, looked_s + 1 / fps, 0)
        is_removed = is_pending & (entry_counts == 0)
        score.removal_times_s += looked_s[is_removed & is_looked_at].tolist()
        is_mapped &= ~is_removed
    return score
