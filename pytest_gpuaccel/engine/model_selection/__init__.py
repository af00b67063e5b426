"""What searches and drivers compute themselves: their folds, their shuffles and their scores."""

from pytest_gpuaccel.engine.model_selection.folds import Folds, Shuffled
from pytest_gpuaccel.engine.model_selection.scores import has_device_form, score_on_device

__all__ = ["Folds", "Shuffled", "has_device_form", "score_on_device"]
