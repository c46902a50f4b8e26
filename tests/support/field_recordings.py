"""Recordings of a tag pipeline on the demo's rendered field, with odometry."""

from pipeline.imaging.frame import Frame
from pipeline.imaging.jpeg import encode_jpeg
from pipeline.messages.result import Snapshot, TrackerState
from pipeline.messages.robot_state import RobotState
from pipeline.sources import field_scene
from tests.support.field_views import make_tag_processor
from tests.support.recordings import START_US, write_recording

SCENE_TIMES_S = [10 + index / 4 for index in range(12)]
"""The robot faces the blue hub."""


def record_field_scene(path, **state):
    """Record `SCENE_TIMES_S` with exact odometry. `state` has other fields of `RobotState`."""
    scene, snapshots = field_scene.FieldScene(), []
    processor = make_tag_processor(field_scene.MOUNT, scene.calibration)
    for sequence, time_s in enumerate(SCENE_TIMES_S):
        pose, time_us = field_scene.compute_robot_pose(time_s), START_US + round(time_s * 1e6)
        frame = Frame.from_jpeg(encode_jpeg(scene.render_pixels(pose), 85), time_us)
        robot_state = RobotState(pose, pose.yaw_rad, **state)
        result, _ = processor.process_frame(frame, TrackerState(), robot_state)
        times_us = (time_us, time_us + 3000, time_us + 5000)
        snapshots.append(
            Snapshot(
                processor.spec,
                frame,
                result,
                TrackerState(),
                sequence,
                *times_us,
                robot_offset_us=-START_US,
                robot_state=robot_state,
            )
        )
    return write_recording(path, snapshots)
