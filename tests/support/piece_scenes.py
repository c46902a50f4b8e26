"""Scores of the shipped fuel pipeline on rendered floors, for tests and benchmarks."""

import tomllib
from pathlib import Path

import cv2
import numpy as np

from pipeline.detectors import parse_pipeline
from pipeline.imaging.frame import Frame
from pipeline.messages.clusters import ClusterField
from pipeline.messages.pipeline_spec import PipelineSpec
from pipeline.messages.result import TrackerState
from pipeline.processor.frame_processor import Processor
from pipeline.settings.camera import CameraSettings
from pipeline.targets import Field
from tests.support.floor_renderer import FloorScene, PinholeCamera, make_pile, scatter_balls

FUEL_CONFIG_PATH = Path(__file__).parents[2] / "config" / "fuel-2026.toml"
CASES_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "cases"
DEFAULT_CAMERA = PinholeCamera()


def make_fuel_processor(camera=DEFAULT_CAMERA, **settings):
    """Return the shipped fuel pipeline. A table in `settings` is merged into the shipped one."""
    (values,) = tomllib.loads(FUEL_CONFIG_PATH.read_text())["pipeline"]
    for key, value in settings.items():
        values[key] = values.get(key, {}) | value if isinstance(value, dict) else value
    geometry = camera.get_settings() if camera else {}
    camera_settings = CameraSettings.parse({"name": "front", "source": "demo", **geometry})
    return Processor(PipelineSpec(camera_settings, parse_pipeline(values)))


def process_frame(processor, frame):
    return processor.process_frame(frame, TrackerState())[0]


def get_positions(result):
    """Return the (count, 2) positions of the targets that have one."""
    positions = result.targets[:, [Field.X_M, Field.Y_M]]
    return positions[~np.isnan(positions[:, 0])]


def render_single_balls(seed, camera=DEFAULT_CAMERA, backdrop=None):
    """Return a cluttered scene, and the centres of its balls, from 0.5 to 10 m from the camera."""
    rng = np.random.default_rng(seed)
    scene = FloorScene(camera, rng, rng.uniform(50, 100) * rng.uniform(0.95, 1.05, 3))
    scene.draw_clutter(backdrop)
    centres = scatter_balls(rng, camera, [*rng.uniform(0.5, 10, 8), *rng.uniform(0.5, 2, 2)])
    # Balls are drawn last, so none may be where clutter would stand in front of or behind it.
    is_clear = [scene.is_floor_clear(*centre) for centre in centres]
    return scene.draw_balls(centres[is_clear], ambient=rng.uniform(0.4, 0.6)), centres[is_clear]


def measure_position_errors(result, centres, camera=DEFAULT_CAMERA):
    """Return each ball's position error as a fraction of its distance, and the false targets.

    The error is infinite for a ball that has no located target within its outline.
    """
    targets = result.targets[~np.isnan(result.targets[:, Field.X_M])]
    pixels, depths_m = camera.project_points(
        np.pad(centres, ((0, 0), (0, 1)), constant_values=0.075)
    )
    offsets_px = np.linalg.norm(pixels[:, None] - targets[:, [Field.X, Field.Y]], axis=2)
    is_match = offsets_px < (camera.focal_px * 0.075 / depths_m)[:, None]
    errors_m = np.linalg.norm(centres[:, None] - get_positions(result), axis=2)
    errors_m = np.where(is_match, errors_m, np.inf).min(axis=1, initial=np.inf)
    false_count = len(targets) - int(is_match.any(axis=1).sum())
    return errors_m / np.linalg.norm(centres - camera.origin[:2], axis=1), false_count


def render_pile(seed, count, near_x_m, camera=DEFAULT_CAMERA):
    """Return a scene with one pile of random shape and packing, and its centres."""
    rng = np.random.default_rng(seed)
    y_m, spacing_m = rng.uniform(-0.1, 0.1) * near_x_m, rng.uniform(0.152, 0.175)
    centres = make_pile(rng, count, near_x_m, y_m, spacing_m, rng.uniform(0.8, 1.4))
    scene = FloorScene(camera, rng, rng.uniform(50, 100) * rng.uniform(0.95, 1.05, 3))
    return scene.draw_balls(centres, ambient=rng.uniform(0.4, 0.6)), centres


def measure_pile_errors(result, centres):
    """Return the cluster count, and the best cluster's near edge error and relative count error."""
    if not len(result.clusters):
        return 0, np.inf, -1.0
    cluster = result.clusters[0]
    near_m = np.hypot(cluster[ClusterField.NEAR_X_M], cluster[ClusterField.NEAR_Y_M])
    count_error = cluster[ClusterField.COUNT] / len(centres) - 1
    return len(result.clusters), near_m - np.hypot(*centres.T).min(), count_error


def read_case_frame(name):
    path = CASES_DIRECTORY / name
    if path.suffix == ".jpg":
        return Frame.from_jpeg(path.read_bytes())
    return Frame.from_pixels(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB))
