"""What searches and drivers compute themselves: their folds, their shuffles and their scores."""

from pytest_gpuaccel.engine.model_selection.folds import Folds, RowNumbers, Shuffled
from pytest_gpuaccel.engine.model_selection.frames import (
    DocumentRows,
    FrameFolds,
    FrameRows,
    take_rows,
)
from pytest_gpuaccel.engine.model_selection.scores import has_device_form, score_on_device

__all__ = [
    "DocumentRows",
    "Folds",
    "FrameFolds",
    "FrameRows",
    "RowNumbers",
    "Shuffled",
    "has_device_form",
    "score_on_device",
    "take_rows",
]
