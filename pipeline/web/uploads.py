"""Validation of an uploaded model, and its assignment to a pipeline."""

from pathlib import PurePosixPath

from pipeline.config.assets import MODEL_SUFFIXES, get_detector_for_model
from pipeline.config.loader import MAX_MODEL_BYTES
from pipeline.detectors import get_detector_class, parse_pipeline
from pipeline.errors import WaldoError
from pipeline.settings.base import SettingsDict
from pipeline.web.forms import replace_detector


def validate_model(file_name: str, data: bytes) -> str:
    """Load a model, and return the name of the detector that runs it. Raise if it is invalid."""
    if PurePosixPath(file_name).suffix.lower() not in MODEL_SUFFIXES:
        raise WaldoError(
            f"{file_name} is not a model; choose the .onnx or .json file from `waldo train`, "
            "or an Ultralytics export (`yolo export model=best.pt format=onnx`)"
        )
    if len(data) > MAX_MODEL_BYTES:
        raise WaldoError(
            f"{file_name} is larger than a model's limit of {MAX_MODEL_BYTES / 1e6:g} MB"
        )
    detector = get_detector_for_model(file_name, data)
    settings = parse_pipeline({"name": "upload", "detector": detector, "model": file_name})
    get_detector_class(detector)(settings, data)
    return detector


def replace_model(values: SettingsDict, detector: str, model_path: str) -> SettingsDict:
    """Return a pipeline's values for another model, without `threshold`: a model stores its own."""
    if values.get("detector") == detector and "model" in values:
        retained = {key: value for key, value in values.items() if key != "threshold"}
    else:
        retained = replace_detector(values, detector)
    return {**retained, "model": model_path}
