"""The accuracy of `waldo train` with its default options, on each real data set.

The whole table takes over two hours. For one row:
`python -m benchmarks.training unlabelled --data fuel-2026 --seed 0`.
"""

import io
import json
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import click
import numpy as np
from PIL import Image

from benchmarks.timing import DATA_DIRECTORY, print_table
from pipeline.imaging.frame import Frame
from pipeline.sources.images import list_images, read_image
from pipeline.training.data.dataset import read_dataset
from pipeline.training.data.labels import convert_to_pixels
from pipeline.training.evaluation.metrics import count_matches, match_targets
from pipeline.training.network.initialization import read_network
from pipeline.training.network.train import TrainingOptions, train_network
from pipeline.training.network.uncertainty import rank_by_uncertainty
from tests.support.shapes import make_detector

DATASETS = ("fuel-2026", "note-2024", "cone-cube-2023")
FEW_FRAME_COUNT = 20
# Name: (scale, JPEG quality).
DEGRADATIONS = {"half size": (0.5, 90), "double size": (2, 90), "JPEG quality 50": (1, 50)}


def load_detector(model_path):
    return make_detector("network", model_path.read_bytes(), model=model_path.name)


def count_detections(detector, examples, degradation=None):
    matchings = []
    for example in examples:
        frame = read_image(example.image_path)
        if degradation:
            (scale, quality), buffer = degradation, io.BytesIO()
            image = Image.fromarray(frame.decode(color=True).pixels)
            size = round(image.width * scale), round(image.height * scale)
            image.resize(size, Image.Resampling.LANCZOS).save(buffer, "JPEG", quality=quality)
            frame = Frame.from_jpeg(buffer.getvalue())
        boxes_px = convert_to_pixels(example.boxes, frame.width, frame.height)
        matchings.append(match_targets(detector.detect(frame), boxes_px))
    return count_matches(matchings)


def format_counts(counts):
    error_count = counts.target_count + counts.box_count - 2 * counts.true_positive_count
    return f"F1 {counts.f1:.3f}, {error_count} errors"


@dataclass
class Experiment:
    """One data set and seed. Each `measure_` method yields (description, result) rows."""

    name: str
    options: TrainingOptions
    model_directory: Path

    def __post_init__(self):
        self.dataset = read_dataset(DATA_DIRECTORY / self.name)
        labelled = [example for example in self.dataset.train if len(example.boxes)]
        indices = np.linspace(0, len(labelled) - 1, FEW_FRAME_COUNT).round().astype(int)
        self.few_paths = [labelled[index].image_path for index in indices]
        self.all_paths = [example.image_path for example in self.dataset.train]

    def train_model(self, label, image_paths, minutes=2, use_unlabelled=True):
        """Train on `image_paths`, with the rest of `train` unlabelled. `val` is never given."""
        options = self.options
        stem = f"{self.name}-{label}-{options.steps or 'timed'}-{options.seed}"
        model_path = self.model_directory / f"{stem}.onnx"
        if not model_path.exists():
            with tempfile.TemporaryDirectory() as directory:
                lines = [str(path.absolute()) for path in image_paths]
                Path(directory, "train.txt").write_text("\n".join(lines))
                data_yaml = {"train": "train.txt", "names": self.dataset.classes}
                Path(directory, "data.yaml").write_text(json.dumps(data_yaml))
                unlabelled_paths = tuple(self.all_paths) if use_unlabelled else ()
                options = replace(options, minutes=minutes, unlabelled_paths=unlabelled_paths)
                train_network(Path(directory), model_path, options)
        return model_path

    def score_model(self, model_path):
        return format_counts(count_detections(load_detector(model_path), self.dataset.val))

    def measure_all(self):
        model_path = self.train_model("all", self.all_paths, minutes=10, use_unlabelled=False)
        detector = load_detector(model_path)
        yield "all labels", self.score_model(model_path)
        for name, degradation in DEGRADATIONS.items():
            counts = count_detections(detector, self.dataset.val, degradation)
            yield f"all labels, {name}", format_counts(counts)
        if self.name == "fuel-2026":
            piles = read_dataset(DATA_DIRECTORY / "fuel-piles-2026").val
            yield "all labels, on piles", format_counts(count_detections(detector, piles))
            photo_paths = list_images(DATA_DIRECTORY / "tags" / "field-2024")
            target_count = sum(len(detector.detect(read_image(path))) for path in photo_paths)
            yield "all labels, on field photos", f"{target_count} targets"

    def measure_few(self):
        model_path = self.train_model("few", self.few_paths, use_unlabelled=False)
        yield "20 frames", self.score_model(model_path)

    def measure_unlabelled(self):
        model_path = self.train_model("unlabelled", self.few_paths)
        yield "20 frames, the rest unlabelled", self.score_model(model_path)

    def measure_bound(self):
        """No order of labelling can be expected to do better than labelling every frame."""
        model_path = self.train_model("bound", self.all_paths, use_unlabelled=False)
        yield "all labels, two minutes", self.score_model(model_path)

    def measure_active(self):
        """The data set's own labels stand in for a student who labels 20 more frames.

        The second score is on the frames of `train` that neither order chose.
        """
        model = read_network(self.train_model("unlabelled", self.few_paths))
        pending_paths = [path for path in self.all_paths if path not in self.few_paths]
        indices = np.random.default_rng(self.options.seed).permutation(len(pending_paths))
        selections = {
            "uncertain": rank_by_uncertainty(model, pending_paths)[:FEW_FRAME_COUNT],
            "random": [pending_paths[index] for index in indices[:FEW_FRAME_COUNT]],
        }
        remaining_paths = set(pending_paths).difference(*selections.values())
        remaining = [each for each in self.dataset.train if each.image_path in remaining_paths]
        for label, paths in selections.items():
            model_path = self.train_model(label, self.few_paths + paths)
            description = f"20 frames, and 20 {label} ones"
            yield description, self.score_model(model_path)
            counts = count_detections(load_detector(model_path), remaining)
            yield f"{description}, on the rest of train", format_counts(counts)


ROWS = {
    "all": Experiment.measure_all,
    "few": Experiment.measure_few,
    "unlabelled": Experiment.measure_unlabelled,
    "active": Experiment.measure_active,
    "bound": Experiment.measure_bound,
}


@click.command()
@click.argument("rows", nargs=-1, type=click.Choice(list(ROWS)))
@click.option("--data", "names", type=click.Choice(DATASETS), multiple=True, default=DATASETS)
@click.option("--seed", "seeds", type=int, multiple=True, default=(0, 1))
@click.option("--steps", type=int, help="Replaces the time budgets, so that load has no effect.")
@click.option("--threads", "thread_count", type=int)
@click.option("--models", type=click.Path(path_type=Path), help="Store and reuse models here.")
def main(rows, names, seeds, steps, thread_count, models):
    def measure_rows(model_directory):
        for seed in seeds:
            options = TrainingOptions(steps=steps, seed=seed, thread_count=thread_count)
            for name in names:
                experiment = Experiment(name, options, model_directory)
                for row in rows or ROWS:
                    yield from ((name, seed, *cells) for cells in ROWS[row](experiment))

    with tempfile.TemporaryDirectory() as directory:
        print_table(("data", "seed", "training", "result"), measure_rows(models or Path(directory)))


if __name__ == "__main__":
    main()
