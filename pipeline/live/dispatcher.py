"""Passes a camera's frames to the workers of its pipelines, and their results to the sinks."""

import threading
from collections.abc import Iterable
from dataclasses import replace
from itertools import count

from pipeline.errors import BadFrameError
from pipeline.imaging.frame import Frame
from pipeline.live.core_pool import CorePool
from pipeline.live.frame_statistics import FrameStatistics
from pipeline.live.pipeline_set import PipelineSet
from pipeline.live.pipeline_worker import FrameInputs, FrameTask, PipelineWorker
from pipeline.live.shared_map import SharedMap
from pipeline.messages.result import DetectionResult, Snapshot
from pipeline.sinks.base import Sink
from pipeline.system.alerts import AlertRegistry
from pipeline.system.clock import get_time_us
from pipeline.targets import make_empty_targets

# A camera's only pipeline moves to worker threads when detection takes this fraction of the frame
# interval, and back to the camera thread below the second.
_ENTER_PARALLEL_LOAD, _LEAVE_PARALLEL_LOAD = 0.8, 0.65
_INTERVAL_SMOOTHING = 0.1
_MAX_INTERVAL_SAMPLE_US = 2_000_000


class Dispatcher:
    """The camera thread calls the methods, except the getters, which any thread may call.

    A camera's only pipeline runs on the camera thread for as long as it keeps up.
    """

    def __init__(
        self,
        pipeline_set: PipelineSet,
        sinks: Iterable[Sink],
        statistics: FrameStatistics,
        alerts: AlertRegistry,
        core_pool: CorePool,
        shared_map: SharedMap,
    ) -> None:
        self.latest_snapshot: Snapshot | None = None
        """The latest snapshot of the selected pipeline."""
        self.is_last_frame_bad = False
        """Whether the latest frame that a pipeline finished could not be decoded."""
        self._sinks, self._statistics = tuple(sinks), statistics
        self._alerts, self._core_pool, self._shared_map = alerts, core_pool, shared_map
        self._pipeline_set = pipeline_set
        self._selected_worker = self._create_worker()
        self._concurrent_workers: dict[int, PipelineWorker] = {}
        """By pipeline index. The dict is replaced, never modified, as other threads iterate it."""
        self._lock = threading.Lock()
        self._sequence_numbers = count()
        self._marks: tuple[str, ...] = ()
        self._last_inputs: FrameInputs | None = None
        self._mean_interval_us = 0.0
        self._is_parallel = False
        self.apply_pipeline_set(pipeline_set)

    def apply_pipeline_set(self, pipeline_set: PipelineSet) -> None:
        """Use `pipeline_set` from the next frame, starting and stopping workers to match it."""
        workers, indexes = self._concurrent_workers, pipeline_set.concurrent_indexes
        if tuple(workers) != indexes:
            for worker in self._list_workers():
                worker.wait_until_idle()
            for index in workers.keys() - indexes:
                self._stop_concurrent_worker(index)
            self._concurrent_workers = {
                index: workers.get(index) or self._create_worker() for index in indexes
            }
        self._pipeline_set = pipeline_set
        self._core_pool.reserve_cores(pipeline_set.camera.name, 1 + len(indexes))

    def add_marks(self, marks: tuple[str, ...]) -> None:
        """Attach `marks` to the next snapshot."""
        with self._lock:
            self._marks += marks

    def dispatch(self, inputs: FrameInputs, selected_index: int) -> None:
        """Pass a frame, or a request for an empty result, to every running pipeline."""
        if inputs.frame is None:
            with self._lock:
                self._statistics.reset_rate()
        if self._concurrent_workers:
            self._dispatch_to_all(inputs, selected_index)
        else:
            self._dispatch_to_selected(inputs, selected_index)
        self._last_inputs = inputs

    def close(self) -> None:
        """Publish the remaining results, and end the worker threads."""
        for worker in self._list_workers():
            worker.close()

    def get_oldest_arrival_us(self) -> int | None:
        """Return the arrival time of the oldest frame that a worker thread has not finished."""
        return min((inputs.arrival_time_us for inputs in self._list_oldest_inputs()), default=None)

    def _create_worker(self) -> PipelineWorker:
        thread_name = f"pipeline of camera {self._pipeline_set.camera.name}"
        return PipelineWorker(thread_name, self._core_pool, self._shared_map, self._publish_task)

    def _list_workers(self) -> tuple[PipelineWorker, ...]:
        return (*self._concurrent_workers.values(), self._selected_worker)

    def _list_oldest_inputs(self, excluded: FrameTask | None = None) -> list[FrameInputs]:
        all_inputs = (worker.get_oldest_inputs(excluded) for worker in self._list_workers())
        return [inputs for inputs in all_inputs if inputs]

    def _stop_concurrent_worker(self, index: int) -> None:
        """Publish an empty result first, so that robot code keeps no stale targets."""
        worker = self._concurrent_workers[index]
        if self._last_inputs:
            time_us = self._last_inputs.capture_time_us + 1
            inputs = replace(self._last_inputs, frame=None, capture_time_us=time_us)
            self._last_inputs, processor = inputs, self._pipeline_set.pipelines[index]
            worker.run_task(FrameTask(inputs, processor, False, True, None))
        worker.close()
        self._alerts.set_alert(f"{self._pipeline_set.camera.name}/frames/{index}", None)

    def _dispatch_to_selected(self, inputs: FrameInputs, selected_index: int) -> None:
        worker = self._selected_worker
        task = FrameTask(inputs, self._pipeline_set.pipelines[selected_index], True, False, None)
        self._update_parallel_mode(inputs)
        if worker.is_idle and not (self._is_parallel and self._core_pool.has_spare_core):
            worker.run_task(task)
            return
        worker.submit_task(task)
        # The source holds the newest frame, so it is read only when detection can start.
        if self._is_parallel:
            worker.wait_until_ready()
        else:
            worker.wait_until_idle()

    def _update_parallel_mode(self, inputs: FrameInputs) -> None:
        if self._last_inputs is None:
            return
        interval_us = inputs.arrival_time_us - self._last_inputs.arrival_time_us
        deviation_us = min(interval_us, _MAX_INTERVAL_SAMPLE_US) - self._mean_interval_us
        self._mean_interval_us += _INTERVAL_SMOOTHING * deviation_us
        # A source that waits for the next frame hides how many were missed, so also use `fps`.
        fps = self._pipeline_set.camera.fps
        frame_interval_us = min(self._mean_interval_us, 1e6 / fps if fps else float("inf"))
        min_load = _LEAVE_PARALLEL_LOAD if self._is_parallel else _ENTER_PARALLEL_LOAD
        self._is_parallel = self._selected_worker.mean_detection_us > min_load * frame_interval_us

    def _dispatch_to_all(self, inputs: FrameInputs, selected_index: int) -> None:
        # A concurrent pipeline that is also selected runs once, on its own worker.
        workers = dict(self._concurrent_workers)
        workers.setdefault(selected_index, self._selected_worker)
        pipelines = self._pipeline_set.pipelines
        # With the lock held, no result is published before all of its frame's tasks exist.
        with self._lock:
            if inputs.frame:
                self._statistics.count_frame(inputs.frame)
            sequence = next(self._sequence_numbers)
            for index, worker in workers.items():
                roles = index == selected_index, index in self._concurrent_workers
                worker.submit_task(FrameTask(inputs, pipelines[index], *roles, sequence))

    def _publish_task(self, task: FrameTask) -> None:
        """Send a finished task's snapshot to the sinks. Any worker's thread may call this."""
        with self._lock:
            if isinstance(task.error, BadFrameError):
                self._statistics.count_bad_frame(
                    str(task.error), get_time_us(), task.inputs.capture_time_us
                )
                self.is_last_frame_bad = True
                return
            # After a switch, a result of the previous pipeline may finish after the new one's.
            latest = self.latest_snapshot
            if latest and latest.capture_time_us > task.inputs.capture_time_us:
                task.is_selected = False
            if task.is_selected or task.is_concurrent:
                self._send_snapshot(self._make_snapshot(task))
            if task.frame:
                self._record_frame_outcome(task, task.frame)

    def _make_snapshot(self, task: FrameTask) -> Snapshot:
        inputs, frame, processor = task.inputs, task.frame, task.processor
        frame_size = (frame.width, frame.height) if frame else (0, 0)
        result = task.result or DetectionResult(
            make_empty_targets(), processor.classes, *frame_size
        )
        pending_inputs = self._list_oldest_inputs(task) if self._concurrent_workers else ()
        return Snapshot(
            spec=processor.spec,
            frame=frame,
            result=result,
            tracker_state=task.tracker_state,
            sequence=next(self._sequence_numbers) if task.sequence is None else task.sequence,
            capture_time_us=inputs.capture_time_us,
            arrival_time_us=inputs.arrival_time_us,
            done_time_us=get_time_us(),
            match=inputs.match,
            robot_state=inputs.robot_state,
            robot_offset_us=inputs.robot_offset_us,
            driver_mode=inputs.driver_mode,
            record_requested=inputs.record_requested,
            marks=self._marks,
            detected=task.result is not None,
            is_selected=task.is_selected,
            is_concurrent=task.is_concurrent,
            oldest_pending_us=min((each.capture_time_us for each in pending_inputs), default=None),
        )

    def _send_snapshot(self, snapshot: Snapshot) -> None:
        for sink in self._sinks:
            sink.send(snapshot)
        self._marks = ()
        if snapshot.is_selected:
            self.latest_snapshot = snapshot

    def _record_frame_outcome(self, task: FrameTask, frame: Frame) -> None:
        self.is_last_frame_bad = False
        if task.sequence is None:
            self._statistics.count_frame(frame)
        spec, error = task.processor.spec, task.error
        alert_key = f"{spec.camera.name}/frames"
        if task.is_selected:
            message = f"camera {spec.camera.name} cannot detect targets: {error}"
            self._alerts.set_alert(alert_key, message if error else None)
        if task.is_concurrent:
            message = f"camera {spec.camera.name} cannot run {spec.pipeline.name}: {error}"
            self._alerts.set_alert(f"{alert_key}/{spec.pipeline.index}", message if error else None)
