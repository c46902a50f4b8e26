"""The processing of one frame, shared by live operation, replay and evaluation."""

from functools import lru_cache, partial

import numpy as np

from pipeline.detectors import get_detector_class
from pipeline.detectors.base import Detections
from pipeline.errors import WaldoError
from pipeline.geometry.floor_view import PIECE_SIZE_M, FloorGeometry, project_pieces
from pipeline.geometry.projection import CameraModel
from pipeline.imaging.downsample import warm_up_downsampling
from pipeline.imaging.frame import Frame
from pipeline.localization.clustering import find_clusters
from pipeline.localization.field_map import describe_map_source, update_field_map
from pipeline.messages.localization import Localization, PoseStatus
from pipeline.messages.pipeline_spec import PipelineSpec
from pipeline.messages.result import DetectionResult, TrackerState, Tracks
from pipeline.messages.robot_state import NO_ROBOT_STATE, RobotState
from pipeline.processor.floor import (
    create_floor_geometry,
    locate_pieces,
    make_floor_points,
    warm_up_floor_stages,
)
from pipeline.processor.selection import filter_targets, is_ignored, prioritize_tag, rank_targets
from pipeline.processor.tracker import assign_track_ids
from pipeline.settings.base import suggest_choice
from pipeline.settings.camera import Mount
from pipeline.targets import Field, Targets


class Processor:
    """Runs one `PipelineSpec`. It reads no clock, network or disk; state is passed in and out."""

    def __init__(self, spec: PipelineSpec) -> None:
        self.spec = spec
        pipeline = spec.pipeline
        self.detector = get_detector_class(pipeline.detector)(pipeline, spec.model)
        self.classes = self.detector.classes or (pipeline.name,)
        for label in pipeline.filter.labels:
            if label.casefold() not in (name.casefold() for name in self.classes):
                hint = suggest_choice(label, self.classes)
                raise WaldoError(f"filter.labels: {label!r} is not a class of the detector; {hint}")
        make_camera_model = partial(CameraModel, spec.camera, spec.calibration)
        self._get_camera_model = lru_cache(maxsize=4)(make_camera_model)
        self._get_floor = lru_cache(maxsize=4)(self._create_floor)
        self._map_source = describe_map_source(pipeline, self.classes)
        self._localizer = None
        if pipeline.detects_tags and spec.calibration:
            from pipeline.localization.localizer import Localizer  # Other runs start without it.

            tag_size_m = spec.field_settings.get_tag_size_m(getattr(pipeline, "family", "36h11"))
            self._localizer = Localizer(spec.layout, tag_size_m)

    def detect_targets(self, frame: Frame, robot_state: RobotState = NO_ROBOT_STATE) -> Detections:
        """Run the stateless stage on an upright frame. The filtered targets are sorted by score."""
        floor = self._get_floor(frame.width, frame.height, robot_state.mount)
        if floor is None:
            return Detections(self.detect_without_geometry(frame))
        pipeline, size = self.spec.pipeline, (frame.width, frame.height)
        targets, pile_points = self.detector.detect_on_floor(frame, floor)
        if pipeline.input.ignore and len(pile_points):
            pixels = project_pieces(floor.view, pile_points)
            pile_points = pile_points[~is_ignored(pixels, pipeline, *size)]
        return Detections(filter_targets(targets, pipeline, self.classes, *size), pile_points)

    def detect_without_geometry(self, frame: Frame) -> Targets:
        """Return the filtered targets of an image that may come from any camera."""
        targets = self.detector.detect(frame)
        return filter_targets(targets, self.spec.pipeline, self.classes, frame.width, frame.height)

    def has_floor_geometry(self, frame: Frame, robot_state: RobotState) -> bool:
        """Return whether an upright frame gets clusters and, with odometry, updates the map."""
        return self._get_floor(frame.width, frame.height, robot_state.mount) is not None

    def process_frame(
        self, frame: Frame, tracker_state: TrackerState, robot_state: RobotState = NO_ROBOT_STATE
    ) -> tuple[DetectionResult, TrackerState]:
        """Return the result of a frame as it was captured, and the state for the next frame."""
        frame = self.spec.orient_frame(frame)
        detections = self.detect_targets(frame, robot_state)
        return self.build_result(detections, frame, tracker_state, robot_state)

    def build_result(
        self,
        detections: Detections,
        frame: Frame,
        tracker_state: TrackerState,
        robot_state: RobotState = NO_ROBOT_STATE,
    ) -> tuple[DetectionResult, TrackerState]:
        """Project, track, rank and localize an upright frame's targets, which it modifies."""
        if floor := self._get_floor(frame.width, frame.height, robot_state.mount):
            return self._build_piece_result(detections, frame, tracker_state, robot_state, floor)
        settings, width, height = self.spec.pipeline.target, frame.width, frame.height
        targets = detections.targets
        camera_model = self._get_camera_model(width, height, robot_state.mount)
        camera_model.locate_targets(targets, settings.height_m)
        tracks, next_id = _track_targets(targets, tracker_state, frame)
        targets = rank_targets(targets, settings, tracker_state.best_id, width, height)
        targets = prioritize_tag(targets, robot_state.priority_tag_id)
        localization = self._localize_targets(targets, camera_model, robot_state)
        result = DetectionResult(targets, self.classes, width, height, localization)
        return result, TrackerState(tracks, next_id, _get_best_id(targets, tracker_state))

    def _build_piece_result(
        self,
        detections: Detections,
        frame: Frame,
        tracker_state: TrackerState,
        robot_state: RobotState,
        floor: FloorGeometry,
    ) -> tuple[DetectionResult, TrackerState]:
        """`build_result` for pieces of known size, with their clusters and the field map."""
        settings, width, height = self.spec.pipeline.target, frame.width, frame.height
        targets, piece_count = locate_pieces(floor, detections.targets)
        tracks, next_id = _track_targets(targets, tracker_state, frame)
        pieces = targets[:piece_count]
        points = make_floor_points(pieces, detections.pile_points)
        clusters, counts = find_clusters(points, floor.view[PIECE_SIZE_M])
        pieces[:] = rank_targets(
            pieces, settings, tracker_state.best_id, width, height, counts[:piece_count]
        )
        field_map, map_state = None, tracker_state.field_map
        if odometry := robot_state.odometry:
            field_map, map_state = update_field_map(
                map_state, points, floor.view, self._map_source, odometry, frame.capture_time_us
            )
        result = DetectionResult(targets, self.classes, width, height, None, clusters, field_map)
        best_id = _get_best_id(targets, tracker_state)
        return result, TrackerState(tracks, next_id, best_id, map_state)

    def _create_floor(self, width: int, height: int, mount: Mount | None) -> FloorGeometry | None:
        pipeline = self.spec.pipeline
        if pipeline.target.size_m is None or pipeline.detects_tags:
            return None
        model = self._get_camera_model(width, height, mount)
        return create_floor_geometry(model, mount or self.spec.camera.mount, pipeline.target)

    def _localize_targets(
        self, targets: Targets, camera_model: CameraModel, robot_state: RobotState
    ) -> Localization | None:
        if self._localizer is None:
            detects_tags = self.spec.pipeline.detects_tags
            return Localization(PoseStatus.NO_CALIBRATION) if detects_tags else None
        mount = robot_state.mount or self.spec.camera.measured_mount
        return self._localizer.localize_targets(targets, camera_model, mount, robot_state)

    def warm_up(self) -> None:
        """Load or compile the pipeline's JIT functions, which would otherwise stall a camera."""
        rows, columns = np.ogrid[:240, :320]
        disc_mask = np.hypot(rows - 120, columns - 160) < 20
        frame = Frame.from_pixels(np.where(disc_mask, 220, 40).astype(np.uint8))
        warm_up_downsampling()
        self.detector.warm_up()
        targets = self.detect_without_geometry(frame)
        CameraModel(self.spec.camera, None, frame.width, frame.height).locate_targets(targets, 0.0)
        assign_track_ids(targets, TrackerState().tracks, 0, 0.0, frame.width)
        if self.spec.pipeline.target.size_m is not None:
            warm_up_floor_stages(self.detector, self._map_source)
        if self._localizer:
            self._localizer.warm_up()


def _track_targets(targets: Targets, state: TrackerState, frame: Frame) -> tuple[Tracks, int]:
    time_s = frame.capture_time_us / 1e6
    return assign_track_ids(targets, state.tracks, state.next_id, time_s, frame.width)


def _get_best_id(targets: Targets, state: TrackerState) -> int:
    return int(targets[0, Field.TRACK_ID]) if len(targets) else state.best_id
