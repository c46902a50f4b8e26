"""Runs `waldo train` as a subprocess, and tracks its progress for the labelling page."""

import json
import math
import re
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Literal, TypedDict

from pydantic import BaseModel, ValidationError

from pipeline.errors import WaldoError
from pipeline.system.files import write_atomically

ModelType = Literal["network", "kernel"]

_MODEL_SUFFIXES = {"network": ".onnx", "kernel": ".json"}
_MAX_LOSS_POINTS = 400
_STOP_TIMEOUT_S = 30
_UNKNOWN_F1 = 0.5


class _ProgressFields(TypedDict, total=False):
    """The fields that are copied from an event to the status."""

    fraction: float
    status: str
    step: int | None
    lines: list[str]
    """The summary, which only a run that saved a model has."""


class _TrainingEvent(_ProgressFields, total=False):
    """One line of `waldo train --json`."""

    loss: float | None
    model: str
    stopped_early: bool
    held_out_f1: float


class _RunProgress(_ProgressFields, total=False):
    losses: list[tuple[float, float]]
    """(fraction, loss) pairs."""
    failure: str


class ModelSummary(BaseModel):
    """The outcome of a model's run, which is stored in a hidden file beside it."""

    stopped_early: bool = False
    held_out_f1: float | None = None


class TrainingStatus(_RunProgress):
    running: bool
    model: str | None
    """The default model's file name."""
    models: dict[str, dict[str, object]]
    """Each model's `ModelSummary` by file name, oldest first."""


class Trainer:
    """Trains on a data set, one run at a time. Each run writes a new numbered file in `models/`."""

    def __init__(self, dataset_path: Path, dataset_root: Path) -> None:
        self._dataset_path, self._model_directory = dataset_path, dataset_root / "models"
        self._process: subprocess.Popen[bytes] | None = None
        self._reader_thread: threading.Thread | None = None
        self._progress: _RunProgress = {}  # Replaced and never mutated, so readers need no lock.
        self._lock = threading.Lock()

    def list_models(self) -> list[Path]:
        """Return the numbered models in `models/`, oldest first."""
        paths = (
            path
            for path in self._model_directory.glob("*")
            if path.suffix in _MODEL_SUFFIXES.values()
            and _parse_run_number(path)
            and "." not in path.stem
        )
        return sorted(paths, key=_parse_run_number)

    def get_model_path(self, name: str | None) -> Path:
        """Return the model with this file name, or else the default model."""
        model_paths = self.list_models()
        name = name or _select_default_model(model_paths)
        if model_path := next((path for path in model_paths if path.name == name), None):
            return model_path
        if name:
            raise WaldoError(f"{self._model_directory} has no model named {name[:200]!r}")
        raise WaldoError("no model has been trained on this data set yet; press Train")

    def get_status(self) -> TrainingStatus:
        """Return the progress of the current run, or the outcome of the last one."""
        is_running = self._is_running()  # Read first, so that a finished run's progress is final.
        model_paths = self.list_models()
        return {
            **self._progress,
            "running": is_running,
            "model": _select_default_model(model_paths),
            "models": {path.name: _read_summary(path).model_dump() for path in model_paths},
        }

    def start_run(
        self,
        model_stem: str,
        model_type: ModelType,
        minutes: float,
        unlabelled_path: Path | None = None,
    ) -> None:
        with self._lock:
            if self._is_running():
                raise WaldoError("training is already running")
            # A deleted model's report still occupies its number.
            run_number = max(map(_parse_run_number, self._model_directory.glob("*")), default=0) + 1
            stem = re.sub(r"[^A-Za-z0-9]+", "-", model_stem).strip("-")[:40] or "model"
            file_name = f"{stem}-{run_number}{_MODEL_SUFFIXES[model_type]}"
            model_path = self._model_directory.absolute() / file_name
            options = f"--out={model_path}", f"--kind={model_type}", f"--minutes={minutes}"
            command = [sys.executable, "-P", "-m", "pipeline", "train", *options, "--json"]
            command += [f"--unlabelled={unlabelled_path.absolute()}"] if unlabelled_path else []
            self._progress = {"fraction": 0, "status": "Starting", "losses": []}
            stderr_file = TemporaryFile()  # noqa: SIM115 (`_read_output` closes it)
            self._process = subprocess.Popen(
                [*command, str(self._dataset_path.absolute())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=stderr_file,
                # In its own process group, it gets the signal from `stop_run` but not Ctrl-C too.
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
                start_new_session=True,
            )
            self._reader_thread = threading.Thread(
                target=self._read_output, args=(self._process, stderr_file)
            )
            self._reader_thread.start()

    def stop_run(self) -> None:
        """Stop training early. Network training saves its best model so far."""
        if self._process is not None and self._process.poll() is None:
            self._process.send_signal(getattr(signal, "CTRL_BREAK_EVENT", signal.SIGTERM))

    def close(self) -> None:
        """Stop the run, and kill its process if it has not exited within `_STOP_TIMEOUT_S`."""
        self.stop_run()
        if self._process is not None and self._reader_thread is not None:
            try:
                self._reader_thread.join(_STOP_TIMEOUT_S)
            finally:
                self._process.kill()

    def _is_running(self) -> bool:
        return self._reader_thread is not None and self._reader_thread.is_alive()

    def _read_output(self, process: subprocess.Popen[bytes], stderr_file: IO[bytes]) -> None:
        with stderr_file:
            with process:
                for line in process.stdout or ():
                    with suppress(ValueError):
                        self._apply_event(json.loads(line))
            if "lines" not in self._progress:
                stderr_file.seek(0)
                last_line = stderr_file.read().decode(errors="replace").strip().rpartition("\n")[2]
                reason = last_line.removeprefix("waldo: ") or "training stopped with no model"
                self._progress = {**self._progress, "failure": reason}

    def _apply_event(self, event: _TrainingEvent) -> None:
        if "model" in event:
            summary = ModelSummary.model_validate(event).model_dump_json()
            with suppress(WaldoError):
                write_atomically(_get_summary_path(Path(event["model"])), summary.encode())
        progress = self._progress.copy()
        if (loss := event.get("loss")) is not None and math.isfinite(loss):
            stride = 2 if len(progress["losses"]) >= _MAX_LOSS_POINTS else 1
            progress["losses"] = [*progress["losses"][::stride], (event["fraction"], loss)]
        for key in ("fraction", "status", "step", "lines"):
            if key in event:
                progress[key] = event[key]
        self._progress = progress


def _get_summary_path(model_path: Path) -> Path:
    return model_path.with_name(f".{model_path.name}.summary")


def _read_summary(model_path: Path) -> ModelSummary:
    with suppress(OSError, ValidationError):
        return ModelSummary.model_validate_json(_get_summary_path(model_path).read_bytes())
    return ModelSummary()


def _select_default_model(model_paths: list[Path]) -> str | None:
    """Return the newest model, skipping any that was stopped below its predecessor's F1."""
    default_name, default_f1 = None, 0.0
    for path in model_paths:
        summary = _read_summary(path)
        f1 = _UNKNOWN_F1 if summary.held_out_f1 is None else summary.held_out_f1
        if not summary.stopped_early or f1 >= default_f1:
            default_name, default_f1 = path.name, f1
    return default_name


def _parse_run_number(model_path: Path) -> int:
    """Return 7 for `ball-7.onnx`, or 0 if the name has no number."""
    digits = model_path.name.partition(".")[0].rpartition("-")[2]
    return int(digits) if digits.isdecimal() else 0
