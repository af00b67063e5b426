"""Gradient boosting with exact splits. Start at `training.py`."""

from pytest_gpuaccel.engine.ensemble.gradient_boosting.estimators import SPECS

__all__ = ["SPECS"]
