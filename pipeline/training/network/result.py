"""The result of a network's training run, and its text and JSON summaries."""

from dataclasses import dataclass
from pathlib import Path

from pipeline.sources.inputs import InputReport
from pipeline.training.evaluation.evaluator import Evaluation
from pipeline.training.network.loop import TrainingState
from pipeline.training.network.validator import ValidationResult


@dataclass(frozen=True, slots=True)
class TrainingResult:
    model_path: Path
    report_path: Path
    state: TrainingState
    best: ValidationResult
    seed: int
    duration_s: float
    training_image_count: int
    unlabelled_image_count: int
    pseudo_label_count: int
    held_out: Evaluation
    validation: Evaluation | None
    """On the data set's `val` split, if it has one."""
    warnings: list[str]
    input_report: InputReport
    """Names the unlabelled files that were not used."""

    def format_summary(self) -> list[str]:
        """Return the summary's lines. The last two are the model and report paths."""
        metadata = self.best.model.metadata
        lines = [
            f"Learned {', '.join(metadata.classes)} from {self.training_image_count} "
            f"{metadata.input} images: {self.state.step_count} steps in {self.duration_s:.0f} s.",
            f"Kept the model of step {self.state.best_step}, "
            f"with threshold {metadata.threshold:.2f}.",
        ]
        if self.unlabelled_image_count:
            lines.append(
                f"Also learned from {self.pseudo_label_count} objects that it found in "
                f"{self.unlabelled_image_count} unlabelled frames."
            )
        for name, evaluation in self.get_evaluations().items():
            counts = evaluation.total_counts
            lines.append(
                f"{name}, {len(evaluation.image_results)} images: F1 {counts.f1:.3f}, "
                f"precision {counts.precision:.3f}, recall {counts.recall:.3f}"
            )
        return [*lines, *self.warnings, f"Model: {self.model_path}", f"Report: {self.report_path}"]

    def get_evaluations(self) -> dict[str, Evaluation]:
        """Return the evaluations by display name."""
        evaluations = {"Held out": self.held_out}
        if self.validation:
            evaluations["Validation"] = self.validation
        return evaluations

    def to_dict(self) -> dict[str, object]:
        """Return the network's keys of the `done` event of `waldo train --json`."""
        return {
            "report": str(self.report_path),
            "classes": self.best.model.metadata.classes,
            "threshold": self.best.model.metadata.threshold,
            "steps": self.state.step_count,
            "unlabelled_frames": self.unlabelled_image_count,
            "kept_step": self.state.best_step,
            "seconds": self.duration_s,
            "stopped_early": self.state.completed_fraction < 1,
            "held_out_f1": self.held_out.total_counts.f1,
            "val_f1": self.validation.total_counts.f1 if self.validation else None,
        }
