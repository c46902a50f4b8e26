"""Runs one pipeline: detection on one or more threads, then tracking and publishing in order."""

import queue
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from pipeline.detectors.base import Detections
from pipeline.errors import WaldoError
from pipeline.imaging.frame import Frame
from pipeline.live.core_pool import CorePool
from pipeline.live.pipeline_set import DisabledPipeline
from pipeline.live.shared_map import SharedMap
from pipeline.messages.result import DetectionResult, TrackerState
from pipeline.messages.robot_state import NO_ROBOT_STATE, MatchState, RobotState
from pipeline.processor.frame_processor import Processor
from pipeline.system.clock import get_time_us

_DURATION_SMOOTHING = 0.1
"""The weight of the latest sample in the exponential moving average of the detection time."""


@dataclass(frozen=True, slots=True)
class FrameInputs:
    """A frame, with the state that applied when it arrived. Every pipeline gets the same."""

    frame: Frame | None
    """Not yet rotated. None requests an empty result."""
    capture_time_us: int
    arrival_time_us: int
    match: MatchState
    robot_offset_us: int | None
    driver_mode: bool
    record_requested: bool
    robot_state: RobotState = NO_ROBOT_STATE


@dataclass(slots=True, eq=False)
class FrameTask:
    """One pipeline's work on one frame. The worker fills in the fields from `frame` on."""

    inputs: FrameInputs
    processor: Processor | DisabledPipeline
    is_selected: bool
    is_concurrent: bool
    sequence: int | None
    """None takes the next number when the result is published."""
    frame: Frame | None = None
    """Rotated upright."""
    tracker_state: TrackerState = field(default_factory=TrackerState)
    """The state before this frame."""
    result: DetectionResult | None = None
    error: WaldoError | None = None


class PipelineWorker:
    """Processes one pipeline's tasks, and passes each to `publish_task` in submission order.

    While a task is running, the next starts only on a core borrowed from `core_pool`. Otherwise
    it waits in a queue of one, where a newer task replaces it.
    """

    def __init__(
        self,
        name: str,
        core_pool: CorePool,
        shared_map: SharedMap,
        publish_task: Callable[[FrameTask], None],
    ) -> None:
        self.mean_detection_us = 0.0
        self._name, self._core_pool, self._publish_task = name, core_pool, publish_task
        self._shared_map = shared_map
        self._tracker_state = TrackerState()
        self._pipeline_index: int | None = None
        self._condition = threading.Condition()
        self._running_tasks: deque[FrameTask] = deque()
        self._waiting_task: FrameTask | None = None
        self._started_tasks: queue.SimpleQueue[FrameTask | None] = queue.SimpleQueue()
        self._thread_count = 0
        self._exception: BaseException | None = None

    def run_task(self, task: FrameTask) -> None:
        """Process `task` on the calling thread. The worker must be idle."""
        self._finish_task(task, self._detect_targets(task))

    def submit_task(self, task: FrameTask) -> None:
        """Have a worker thread process `task`. A worker thread's exception is re-raised here."""
        with self._condition:
            self._raise_thread_exception()
            if self._running_tasks and not self._core_pool.try_borrow_core():
                self._waiting_task = task
                return
            self._waiting_task = None
            self._running_tasks.append(task)
            if len(self._running_tasks) > self._thread_count:
                self._thread_count += 1
                # A daemon thread, so that a blocked detector cannot prevent the process's exit.
                threading.Thread(target=self._run_thread, name=self._name, daemon=True).start()
        self._started_tasks.put(task)

    @property
    def is_idle(self) -> bool:
        """Whether every submitted task is finished."""
        return not self._running_tasks

    @property
    def is_ready(self) -> bool:
        """Whether a task that was submitted now would start immediately."""
        return self.is_idle or (self._waiting_task is None and self._core_pool.has_spare_core)

    def wait_until_ready(self) -> None:
        """Block until `is_ready`."""
        self._wait_until(lambda: self.is_ready)

    def wait_until_idle(self) -> None:
        """Block until `is_idle`."""
        self._wait_until(lambda: self.is_idle)

    def get_oldest_inputs(self, excluded: FrameTask | None = None) -> FrameInputs | None:
        """Return the inputs of the oldest unfinished task, other than `excluded`."""
        with self._condition:
            tasks = (*self._running_tasks, self._waiting_task)
        return next((task.inputs for task in tasks if task and task is not excluded), None)

    def close(self) -> None:
        """Finish the submitted tasks, and end the threads."""
        self.wait_until_idle()
        for _ in range(self._thread_count):
            self._started_tasks.put(None)

    def _wait_until(self, predicate: Callable[[], bool]) -> None:
        with self._condition:
            self._condition.wait_for(lambda: self._exception or predicate())
            self._raise_thread_exception()

    def _raise_thread_exception(self) -> None:
        if self._exception:
            raise self._exception

    def _run_thread(self) -> None:
        try:
            while task := self._started_tasks.get():
                while task:
                    task = self._process_in_order(task)
        except BaseException as exception:
            with self._condition:
                self._exception = exception
                self._condition.notify_all()

    def _process_in_order(self, task: FrameTask) -> FrameTask | None:
        """Process a running task, and return the waiting task that takes over its core."""
        detections = self._detect_targets(task)
        self._wait_until(lambda: self._running_tasks[0] is task)
        self._finish_task(task, detections)
        with self._condition:
            next_task, self._waiting_task = self._waiting_task, None
            if next_task:
                self._running_tasks.append(next_task)
            elif len(self._running_tasks) > 1:
                self._core_pool.return_core()
            self._running_tasks.popleft()
            self._condition.notify_all()
        return next_task

    def _detect_targets(self, task: FrameTask) -> Detections | None:
        """Run the stateless stage. Return None if the detector does not run, or fails."""
        inputs, processor = task.inputs, task.processor
        if inputs.frame is None:
            return None
        task.frame = processor.spec.orient_frame(inputs.frame)
        if inputs.driver_mode or isinstance(processor, DisabledPipeline):
            self.mean_detection_us = 0.0
            return None
        start_us = get_time_us()
        try:
            return processor.detect_targets(task.frame, inputs.robot_state)
        except WaldoError as error:
            task.error = error
            return None
        finally:
            deviation_us = get_time_us() - start_us - self.mean_detection_us
            self.mean_detection_us += _DURATION_SMOOTHING * deviation_us

    def _finish_task(self, task: FrameTask, detections: Detections | None) -> None:
        processor, pipeline_index = task.processor, task.processor.spec.pipeline.index
        if task.frame is None or pipeline_index != self._pipeline_index:
            self._tracker_state = TrackerState(next_id=self._tracker_state.next_id)
        self._pipeline_index, task.tracker_state = pipeline_index, self._tracker_state
        if detections is not None and task.frame and isinstance(processor, Processor):
            try:
                self._build_result(task, processor, detections, task.frame)
            except WaldoError as error:
                task.error = error
        self._publish_task(task)

    def _build_result(
        self, task: FrameTask, processor: Processor, detections: Detections, frame: Frame
    ) -> None:
        robot_state, shared_map = task.inputs.robot_state, self._shared_map
        if robot_state.odometry is None or not processor.has_floor_geometry(frame, robot_state):
            task.result, self._tracker_state = processor.build_result(
                detections, frame, task.tracker_state, robot_state
            )
            return
        with shared_map.lock:
            task.tracker_state = replace(task.tracker_state, field_map=shared_map.state)
            task.result, self._tracker_state = processor.build_result(
                detections, frame, task.tracker_state, robot_state
            )
            shared_map.state = self._tracker_state.field_map
