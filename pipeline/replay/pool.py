"""Run replay jobs in worker processes. A worker that dies fails only its own job.

`multiprocessing.Pool` would wait for that job for ever, and `ProcessPoolExecutor` would fail all.
"""

import multiprocessing
import shutil
import signal
import tempfile
from collections.abc import Iterator
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import BinaryIO

from pipeline.replay.job import ReplayJob, ReplayReport
from pipeline.sources.inputs import InputReport
from pipeline.system.cores import count_usable_cores

_Task = tuple[ReplayJob, Path | None]
"""A job, and the file for its rows."""


def run_jobs_in_parallel(
    jobs: list[ReplayJob], jsonl_file: BinaryIO | None
) -> Iterator[ReplayReport]:
    """Yield each job's report and append its rows to `jsonl_file`, in the order of `jobs`."""
    thread_count = max(1, count_usable_cores() // len(jobs))
    jobs = [replace(job, thread_count=thread_count) for job in jobs]
    with tempfile.TemporaryDirectory() as temporary_directory:
        tasks = [
            (job, Path(temporary_directory, str(index)) if jsonl_file else None)
            for index, job in enumerate(jobs)
        ]
        with closing(_WorkerPool(tasks)) as pool:
            for index, (_, row_path) in enumerate(tasks):
                report = pool.wait_for_report(index)
                if jsonl_file and row_path and report.has_results:
                    with row_path.open("rb") as file:
                        shutil.copyfileobj(file, jsonl_file)
                    row_path.unlink()
                yield report


class _Worker:
    def __init__(self) -> None:
        # A forked child would inherit locks that this process's other threads hold.
        context = multiprocessing.get_context("spawn")
        self.connection, child_connection = context.Pipe()
        self.process = context.Process(target=_serve_tasks, args=(child_connection,), daemon=True)
        self.process.start()
        child_connection.close()  # The worker's exit now closes the pipe.

    def close(self) -> None:
        self.process.kill()
        self.process.join()
        self.connection.close()


class _WorkerPool:
    def __init__(self, tasks: list[_Task]) -> None:
        self._tasks = tasks
        self._unassigned_indices = list(reversed(range(len(tasks))))
        self._task_indices: dict[_Worker, int] = {}
        self._reports: dict[int, ReplayReport] = {}

    def wait_for_report(self, task_index: int) -> ReplayReport:
        while task_index not in self._reports:
            while self._unassigned_indices and len(self._task_indices) < count_usable_cores():
                self._assign_task(_Worker())
            ready_connections = wait([worker.connection for worker in self._task_indices])
            for worker in list(self._task_indices):
                if worker.connection in ready_connections:
                    self._receive_report(worker)
        return self._reports.pop(task_index)

    def close(self) -> None:
        for worker in self._task_indices:
            worker.close()

    def _assign_task(self, worker: _Worker) -> None:
        self._task_indices[worker] = task_index = self._unassigned_indices.pop()
        with suppress(OSError):  # `_receive_report` detects a dead worker.
            worker.connection.send(self._tasks[task_index])

    def _receive_report(self, worker: _Worker) -> None:
        task_index = self._task_indices[worker]
        try:
            self._reports[task_index] = worker.connection.recv()
        except (EOFError, OSError):
            worker.close()
            job, _ = self._tasks[task_index]
            reason = f"its worker process died with exit code {worker.process.exitcode}"
            self._reports[task_index] = ReplayReport(errors=[f"{job.group.name}: {reason}"])
        else:
            if self._unassigned_indices:
                self._assign_task(worker)
                return
            worker.close()
        del self._task_indices[worker]


def _serve_tasks(connection: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C, and kills this.
    with suppress(EOFError, ConnectionError):  # The parent has exited.
        while True:
            job, row_path = connection.recv()
            connection.send(_run_task(job, row_path))


def _run_task(job: ReplayJob, row_path: Path | None) -> ReplayReport:
    input_report = InputReport()
    with (
        input_report.catch_errors(job.paths[0]),
        row_path.open("wb") if row_path else nullcontext() as jsonl_file,
    ):
        return job.run(jsonl_file, lambda _: None)
    return ReplayReport(errors=input_report.errors)
