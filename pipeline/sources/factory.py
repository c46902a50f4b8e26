"""Create the source that a camera's `source` setting names."""

from functools import partial
from pathlib import Path

from pipeline.settings.camera import FIELD_DEMO_SOURCE, CameraSettings
from pipeline.sources.base import FileSource, Source
from pipeline.sources.cscore_camera import HttpCamera
from pipeline.sources.file_source import open_file_source
from pipeline.sources.playback import PlaybackSource
from pipeline.sources.synthetic import DemoScene
from pipeline.sources.usb_camera import UsbCamera


def open_source(settings: CameraSettings, directory: Path) -> Source:
    """Return a live source, which retries while its device or file is missing."""
    match settings.source_type:
        case "usb":
            return UsbCamera(settings)
        case "http":
            return HttpCamera(settings)
        case "demo" if settings.source.lower() == FIELD_DEMO_SOURCE:
            from pipeline.sources.field_demo import FieldDemoSource

            return FieldDemoSource(settings)
    return PlaybackSource(partial(open_camera_file_source, settings, directory), settings.fps)


def open_camera_file_source(settings: CameraSettings, directory: Path) -> FileSource:
    """Open the synthetic scene, or the path `settings.source` relative to `directory`."""
    if settings.source_type == "demo":
        return DemoScene(settings.width or 1280, settings.height or 800).to_file_source()
    return open_file_source(directory / settings.source.replace("\\", "/"))
