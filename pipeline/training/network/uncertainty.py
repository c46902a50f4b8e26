"""Uncertainty sampling: the order in which a student should label frames."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pipeline.errors import WaldoError
from pipeline.imaging.frame import Pixels
from pipeline.models.inference import NetworkSession
from pipeline.models.network import NetworkModel
from pipeline.sources.images import read_image
from pipeline.system.cores import count_usable_cores
from pipeline.system.parallel import map_in_order
from pipeline.training.data.image_cache import ImageFormat
from pipeline.training.network.pseudo_labels import (
    SCORE_COLUMN,
    compute_signature,
    detect_candidates,
    detect_in_two_views,
)

_SCORE_SIGMA = 0.12
_SIMILARITY_EXPONENT = 2


def rank_by_uncertainty(
    model: NetworkModel,
    image_paths: Sequence[Path],
    on_progress: Callable[[float], None] = lambda _: None,
) -> list[Path]:
    """Return `image_paths` with the most informative first. Unreadable images come last.

    A frame's uncertainty is a soft count of the objects whose score is near the model's threshold.
    An object on which the two views disagree has half its score, so it counts too.
    """
    session = NetworkSession(model)
    image_format = ImageFormat.from_metadata(model.metadata, 1)

    def measure_image(path: Path) -> tuple[float, NDArray[np.float32]] | None:
        try:
            pixels = image_format.convert_frame(read_image(path))
        except WaldoError:
            return None
        return _compute_uncertainty(session, pixels), compute_signature(pixels)

    paths, unreadable_paths, uncertainties, signatures = [], [], [], []
    measurements = map_in_order(measure_image, image_paths, count_usable_cores())
    for index, (path, measurement) in enumerate(zip(image_paths, measurements, strict=True)):
        on_progress(index / len(image_paths))
        if measurement is None:
            unreadable_paths.append(path)
            continue
        paths.append(path)
        uncertainties.append(measurement[0])
        signatures.append(measurement[1])
    order = order_with_diversity(np.array(uncertainties), np.array(signatures))
    return [paths[index] for index in order] + unreadable_paths


def order_with_diversity(
    uncertainties: NDArray[np.float64], signatures: NDArray[np.float32]
) -> list[int]:
    """Select greedily, discounting each frame by its similarity to those already selected.

    Consecutive frames are uncertain for the same reason, and one of them teaches as much as all.
    """
    novelties, order = np.ones(len(uncertainties)), []
    is_remaining = np.ones(len(uncertainties), np.bool_)
    while is_remaining.any():
        index = int(np.where(is_remaining, uncertainties * novelties, -1).argmax())
        order.append(index)
        is_remaining[index] = False
        similarities = np.clip(signatures @ signatures[index], 0, 1)
        novelties = np.minimum(novelties, 1 - similarities**_SIMILARITY_EXPONENT)
    return order


def _compute_uncertainty(session: NetworkSession, pixels: Pixels) -> float:
    boxes = detect_in_two_views(partial(detect_candidates, session), pixels)
    deviations = (boxes[:, SCORE_COLUMN] - session.metadata.threshold) / _SCORE_SIGMA
    return float(np.exp(-0.5 * deviations**2).sum())
