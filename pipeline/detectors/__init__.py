"""The detector registry. Each detector is one module in this package and one `DETECTORS` entry."""

from importlib import import_module
from typing import Any

from pipeline.detectors.base import Detector
from pipeline.settings.base import SettingsDict, SettingsError, normalize_key, suggest_choice
from pipeline.settings.pipeline import PipelineSettings

# Module name to class name. Classes are imported lazily, so a run loads only the libraries it uses.
DETECTORS = {
    "blob": "BlobDetector",
    "bar": "BarDetector",
    "edge": "EdgeDetector",
    "kernel": "KernelDetector",
    "color": "ColorDetector",
    "apriltag": "AprilTagDetector",
    "network": "NetworkDetector",
    "yolo": "YoloDetector",
}


def get_detector_class(name: str) -> type[Detector[Any]]:
    """Import the module `pipeline.detectors.<name>`, and return its detector class."""
    if name not in DETECTORS:
        raise SettingsError("detector", f"{name!r} is unknown; {suggest_choice(name, DETECTORS)}")
    module = import_module(f"{__name__}.{name}")
    detector_class: type[Detector[Any]] = getattr(module, DETECTORS[name])
    return detector_class


def parse_pipeline(values: SettingsDict) -> PipelineSettings:
    """Validate a `[[pipeline]]` table against the settings class of its `detector`."""
    key = next((key for key in values if normalize_key(key) == "detector"), None)
    if key is None:
        raise SettingsError("detector", f"is required; {suggest_choice('', DETECTORS)}")
    name = str(values[key]).strip().lower()
    return get_detector_class(name).settings_class.parse({**values, key: name})
