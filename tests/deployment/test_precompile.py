import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from numba.core.dispatcher import Dispatcher

from pipeline.deployment.precompile import precompile_jit_functions
from pipeline.detectors import parse_pipeline
from pipeline.imaging.frame import Frame
from pipeline.imaging.jpeg import encode_jpeg
from pipeline.messages.pipeline_spec import PipelineSpec, make_assets
from pipeline.messages.result import TrackerState
from pipeline.messages.robot_state import RobotState
from pipeline.models.network import ModelMetadata, NetworkModel, encode_network
from pipeline.processor.frame_processor import Processor
from pipeline.settings.camera import CameraSettings
from pipeline.sources import field_scene
from tests.support.field_views import make_tag_processor

PIECE_SETTINGS = (
    {"detector": "blob"},
    {"detector": "blob", "input": {"channel": "yellow", "ignore": [[0, 0.9, 1, 1]]}},
    {"detector": "blob", "gray_fallback": True, "input": {"channel": "yellow", "reduce": 3}},
    {"detector": "color", "hue": [20, 35]},
    {"detector": "network", "model": "gray.onnx", "threshold": 0.4},
)


def collect_signatures():
    return {
        f"{value.py_func.__module__}.{value.__name__}{signature}"
        for name, module in list(sys.modules.items())
        if name.startswith("pipeline.")
        for value in vars(module).values()
        if isinstance(value, Dispatcher)
        for signature in value.signatures
    }


def create_processors(calibration):
    metadata = ModelMetadata(classes=("ball",), input="gray", refine_below_px=64)
    weights = {layer.name: np.zeros(layer.shape, np.float32) for layer in metadata.layers}
    assets = make_assets(encode_network(NetworkModel(metadata, weights)))
    camera = CameraSettings(
        name="front", source="demo", mount=field_scene.MOUNT, concurrent_pipelines=("tags",)
    )
    yield make_tag_processor(field_scene.MOUNT, calibration)
    for values in PIECE_SETTINGS:
        target = {"size_m": 0.15, "height_m": 0.075, "sort": "cluster"}
        pipeline = parse_pipeline({"name": "ball", "target": target, **values})
        pipeline_assets = assets if pipeline.model_path else {}
        yield Processor(PipelineSpec(camera, pipeline, calibration, pipeline_assets))


def find_signatures_missed_by_precompile():
    precompile_jit_functions()
    precompiled, scene = collect_signatures(), field_scene.FieldScene()
    poses = [field_scene.compute_robot_pose(time_s) for time_s in (0, 10, 10.1)]
    jpegs = [encode_jpeg(scene.render_pixels(pose), 85) for pose in poses]
    for processor in create_processors(scene.calibration):
        processor.warm_up()
        tracker_state = TrackerState()
        for index, (pose, jpeg) in enumerate(zip(poses, jpegs, strict=True)):
            frame = Frame.from_jpeg(jpeg, 100_000 * index)
            robot_state = RobotState(pose, pose.yaw_rad) if index else RobotState()
            _, tracker_state = processor.process_frame(frame, tracker_state, robot_state)
            processor.detector.feature_map(frame)
    return collect_signatures() - precompiled


def test_pose_and_game_piece_pipelines_compile_nothing_after_precompile():
    # A new process has none of the signatures that other tests have compiled.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert sorted(pool.submit(find_signatures_missed_by_precompile).result()) == []
