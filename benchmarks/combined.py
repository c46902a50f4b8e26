"""Tags, pose and game pieces from one 1280x800 JPEG on one core, against the usual libraries.

The frames are real photos, on which the tags of the 2026 hub are rendered from known poses.
"""

from dataclasses import replace

import cv2
import numpy as np
import simplejpeg

from benchmarks.timing import (
    JPEG_QUALITY,
    SCENES,
    find_boxes_with_opencv,
    load_real_frames,
    measure_mean_ms,
    print_table,
)
from pipeline.imaging.frame import Frame
from pipeline.messages.result import TrackerState
from pipeline.messages.robot_state import Pose2d, RobotState
from pipeline.processor.frame_processor import Processor
from pipeline.sources.field_scene import MOUNT
from tests.support import field_views as views
from tests.support.piece_scenes import make_fuel_processor
from tests.support.tag_library import create_library_detector, detect_with_library

FRAME_PERIOD_US = 33_333
MAX_POSITION_ERROR_M = 0.25
TAG_TRANSFORMS = views.load_tag_transforms()


class WaldoPipelines:
    """A camera's tag pipeline and the shipped fuel pipeline, with tracking and the field map."""

    def __init__(self):
        tag_spec = views.make_tag_processor(MOUNT).spec
        # These are the specs of a camera that runs both on one core.
        camera = tag_spec.camera.model_copy(update={"concurrent_pipelines": ("tags",)})
        tag_spec = replace(tag_spec, camera=camera, shares_color_decode=True)
        fuel_spec = replace(tag_spec, pipeline=make_fuel_processor().spec.pipeline)
        self.tag_processor, self.fuel_processor = Processor(tag_spec), Processor(fuel_spec)
        self.tag_state, self.fuel_state, self.time_us = TrackerState(), TrackerState(), 0

    def __call__(self, sample):
        jpeg, robot_state = sample
        self.time_us += FRAME_PERIOD_US
        frame = Frame.from_jpeg(jpeg, self.time_us).with_shared_decode(True)
        tags, self.tag_state = self.tag_processor.process_frame(frame, self.tag_state, robot_state)
        fuel, self.fuel_state = self.fuel_processor.process_frame(
            frame, self.fuel_state, robot_state
        )
        assert fuel.field_map is not None
        return tags.robot_pose and tags.robot_pose.transform


class BaselinePipeline:
    """One colour decode, the tag library at decimation 2, SQPnP, and an HSV contour pipeline."""

    def __init__(self):
        self.detector = create_library_detector(2)
        self.camera_to_robot = np.linalg.inv(views.make_mount_transform(MOUNT))

    def __call__(self, sample):
        bgr = cv2.imdecode(np.frombuffer(sample[0], np.uint8), cv2.IMREAD_COLOR)
        tags = detect_with_library(self.detector, cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY))
        field_to_camera = views.solve_with_opencv(tags, TAG_TRANSFORMS)
        find_boxes_with_opencv(bgr)
        return None if field_to_camera is None else field_to_camera @ self.camera_to_robot


def make_samples(scene):
    """Return (JPEG, RobotState) pairs, for a robot that drives past the blue hub."""
    samples = []
    for index, pixels in enumerate(load_real_frames(views.WIDTH, views.HEIGHT, scene, 6)):
        x_m, y_m, yaw_deg = 7.6 + 0.1 * index, 5.9 - 0.2 * index, -150 - 4 * index
        view = views.make_view(
            views.make_transform(x_m, y_m, yaw_deg=yaw_deg), TAG_TRANSFORMS, MOUNT
        )
        planes = np.ascontiguousarray(pixels.transpose(2, 0, 1), np.float32)
        for plane in planes:
            view.draw_tags(plane)
        rgb = np.ascontiguousarray(planes.transpose(1, 2, 0).clip(0, 255), np.uint8)
        pose = Pose2d(x_m, y_m, np.radians(yaw_deg))
        jpeg = simplejpeg.encode_jpeg(rgb, JPEG_QUALITY, colorsubsampling="422")
        samples.append((jpeg, RobotState(pose, pose.yaw_rad)))
    return samples


def count_correct_poses(pipeline, samples):
    return sum(
        (pose := pipeline(sample)) is not None
        and np.hypot(*(pose[:2, 3] - sample[1].odometry[:2])) < MAX_POSITION_ERROR_M
        for sample in samples
    )


def measure_scene(scene):
    samples = make_samples(scene)
    pipelines = {"Waldo": WaldoPipelines(), "baseline": BaselinePipeline()}
    counts = (count_correct_poses(pipeline, samples) for pipeline in pipelines.values())
    poses = "{} and {} of {}".format(*counts, len(samples))
    waldo_ms, baseline_ms = measure_mean_ms(pipelines, samples, 2).values()
    return scene, waldo_ms, baseline_ms, baseline_ms / waldo_ms, poses


def main():
    print("Tags, pose and game pieces from one 1280x800 JPEG, on one core")
    header = ["background", "Waldo, ms", "baseline, ms", "speedup", "correct poses"]
    print_table(header, map(measure_scene, SCENES))


if __name__ == "__main__":
    main()
