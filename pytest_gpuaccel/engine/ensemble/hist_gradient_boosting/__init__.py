"""Histogram gradient boosting, step for step as in scikit-learn. Start at `training.py`."""

from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting import estimators

SPECS = estimators.SPECS
