"""What searches and drivers compute themselves: their folds, their shuffles and their scores."""

from pytest_gpuaccel.engine.model_selection.folds import Folds, RowNumbers, Shuffled, is_plain_frame
from pytest_gpuaccel.engine.model_selection.frames import FrameFolds, FrameRows, take_rows
from pytest_gpuaccel.engine.model_selection.scores import has_device_form, score_on_device

__all__ = [
    "Folds",
    "FrameFolds",
    "FrameRows",
    "RowNumbers",
    "Shuffled",
    "has_device_form",
    "is_plain_frame",
    "score_on_device",
    "take_rows",
]
