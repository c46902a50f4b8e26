"""Fill the numba cache during installation, so that the service never compiles at boot."""

import numpy as np

from pipeline.detectors import parse_pipeline
from pipeline.detectors.warm_up import warm_up_detectors
from pipeline.localization.localizer import Localizer
from pipeline.messages.pipeline_spec import PipelineSpec, make_assets
from pipeline.models.network import ModelMetadata, NetworkModel, encode_network
from pipeline.models.yolo import warm_up_yolo
from pipeline.processor.frame_processor import Processor
from pipeline.settings.camera import CameraSettings


def precompile_jit_functions() -> None:
    """Compile the numba functions of every detector and of the processor."""
    warm_up_detectors()
    warm_up_yolo()
    Localizer.warm_up()
    # The network detector needs a model. One with zero weights calls the same functions.
    metadata = ModelMetadata(classes=("placeholder",), input="color", refine_below_px=22)
    weights = {layer.name: np.zeros(layer.shape, np.float32) for layer in metadata.layers}
    assets = make_assets(encode_network(NetworkModel(metadata, weights)))
    pipeline = parse_pipeline({"name": "precompile", "detector": "network", "model": "zero.onnx"})
    camera = CameraSettings(name="precompile", source="demo")
    Processor(PipelineSpec(camera, pipeline, assets=assets)).warm_up()
    pipeline = parse_pipeline(
        {"name": "precompile", "detector": "blob", "target": {"size_m": 0.15}}
    )
    Processor(PipelineSpec(camera, pipeline)).warm_up()
