"""Snapshots and recordings of the synthetic scene, generated without a live run."""

from functools import cache

from pipeline.detectors import parse_pipeline
from pipeline.imaging.frame import Frame
from pipeline.messages.pipeline_spec import PipelineSpec
from pipeline.messages.result import Snapshot, TrackerState
from pipeline.processor.frame_processor import Processor
from pipeline.recordings.writer import RecordingWriter
from pipeline.settings.camera import CameraSettings
from pipeline.sinks.recorder.rate_limiter import FrameRateLimiter
from pipeline.sources import synthetic

START_US = 1_700_000_000_000_000


def make_scene_spec(**pipeline_settings):
    camera = CameraSettings(
        name="front", source="demo", fov_deg=synthetic.FOV_DEG, mount=synthetic.MOUNT
    )
    defaults = {"name": "ball", "detector": "blob", "target": {"height_m": synthetic.BALL_RADIUS_M}}
    return PipelineSpec(camera, parse_pipeline(defaults | pipeline_settings))


@cache
def render_scene_jpegs(count=60, size=(640, 400), step=1):
    scene = synthetic.DemoScene(*size)
    return [scene.render_jpeg(index * step) for index in range(count)]


def generate_snapshots(
    count, fps=60, jpegs=None, spec=None, first_index=0, get_extra_fields=lambda time_s: {}
):
    """Yield snapshots as a `CameraLoop` does. `get_extra_fields` returns more `Snapshot` fields."""
    jpegs, processor = jpegs or render_scene_jpegs(), Processor(spec or make_scene_spec())
    tracker_state = TrackerState()
    for index in range(first_index, first_index + count):
        time_us = START_US + round(index * 1e6 / fps)
        frame = processor.spec.orient_frame(Frame.from_jpeg(jpegs[index % len(jpegs)], time_us))
        result, next_tracker_state = processor.process_frame(frame, tracker_state)
        yield Snapshot(
            spec=processor.spec,
            frame=frame,
            result=result,
            tracker_state=tracker_state,
            sequence=index,
            capture_time_us=time_us,
            arrival_time_us=time_us + 3000,
            done_time_us=time_us + 5000,
            **get_extra_fields(index / fps),
        )
        tracker_state = next_tracker_state


def write_recording(path, snapshots, bytes_per_s=1e9):
    writer, rate_limiter = RecordingWriter(path), FrameRateLimiter(bytes_per_s)
    for snapshot in snapshots:
        writer.write_record(rate_limiter.make_record(snapshot))
    writer.close()
    return path


def record_scene(path, frame_count=60, **options):
    return write_recording(path, generate_snapshots(frame_count, **options))
