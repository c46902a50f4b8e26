"""Waldo, a vision coprocessor for FRC robots.

The reference functions are imported lazily, so importing the package does not load numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pipeline.convolution.classifier import predict, train_classifier
    from pipeline.convolution.reference import (
        convolve2d,
        correlation2d,
        detect_bar,
        detect_bar_gradient,
        detect_blob,
    )
    from pipeline.convolution.synthetic_data import make_blobs_and_bars

__all__ = [
    "convolve2d",
    "correlation2d",
    "detect_bar",
    "detect_bar_gradient",
    "detect_blob",
    "make_blobs_and_bars",
    "predict",
    "train_classifier",
]

_MODULE_BY_EXPORT = dict.fromkeys(__all__, "reference") | {
    "make_blobs_and_bars": "synthetic_data",
    "predict": "classifier",
    "train_classifier": "classifier",
}


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:  # A type checker would accept any misspelt name as an export.

    def __getattr__(name: str) -> object:
        if name not in _MODULE_BY_EXPORT:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = import_module(f"{__name__}.convolution.{_MODULE_BY_EXPORT[name]}")
        return globals().setdefault(name, getattr(module, name))
