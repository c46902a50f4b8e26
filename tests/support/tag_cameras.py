"""The camera of `field_views` as a config, and as the snapshots that the sinks receive."""

import json

import numpy as np

from pipeline.detectors import parse_pipeline
from pipeline.imaging.frame import Frame
from pipeline.localization.layout_files import load_built_in_layout
from pipeline.messages.pipeline_spec import PipelineSpec
from pipeline.messages.result import Snapshot, TrackerState
from pipeline.messages.robot_state import NO_ROBOT_STATE
from pipeline.processor.frame_processor import Processor
from pipeline.settings.camera import CameraSettings
from pipeline.system.clock import get_time_us
from tests.support import field_views
from tests.support.tag_renderer import Degradation

HUB_VIEW_POSE = (1.8, 3.4, 0, 0, 0, 12)
"""A robot pose from which two tags of the blue hub are in view."""
CAPTURE_LATENCY_US, PROCESSING_LATENCY_US = 7000, 2000


def write_calibration(directory):
    """Write the lens's calibration, and return its file name."""
    calibration = {
        "camera_matrix": field_views.CAMERA_MATRIX.tolist(),
        "distortion": field_views.DISTORTION.tolist(),
        "resolution": {"width": field_views.WIDTH, "height": field_views.HEIGHT},
    }
    (directory / "lens.json").write_text(json.dumps(calibration))
    return "lens.json"


def render_hub_view(mount=field_views.MOUNT, tag_transforms=None):
    pose = field_views.make_transform(*HUB_VIEW_POSE)
    view = field_views.make_view(pose, tag_transforms or field_views.load_tag_transforms(), mount)
    return view.render_jpeg(Degradation(), np.random.default_rng(0))


def make_tag_spec(camera=None, **spec_fields):
    """`camera` has the settings to override."""
    settings = {"name": "front", "source": "0", "mount": field_views.MOUNT, "fov_deg": 70}
    defaults = {
        "pipeline": parse_pipeline({"name": "tags", "detector": "apriltag"}),
        "calibration": field_views.CALIBRATION,
        "layout": load_built_in_layout(field_views.LAYOUT_NAME),
    }
    return PipelineSpec(CameraSettings(**settings | (camera or {})), **defaults | spec_fields)


def make_snapshot(spec, jpeg, robot_state=NO_ROBOT_STATE, **snapshot_fields):
    frame = spec.orient_frame(Frame.from_jpeg(jpeg, 0))
    result, _ = Processor(spec).process_frame(frame, TrackerState(), robot_state)
    done_time_us = get_time_us()
    arrival_time_us = done_time_us - PROCESSING_LATENCY_US
    times_us = (arrival_time_us - CAPTURE_LATENCY_US, arrival_time_us, done_time_us)
    snapshot_fields = {"robot_offset_us": 0} | snapshot_fields
    return Snapshot(spec, frame, result, TrackerState(), 41, *times_us, **snapshot_fields)
