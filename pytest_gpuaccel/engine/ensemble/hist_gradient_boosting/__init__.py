"""Gradient boosting on histograms, step for step as scikit-learn does it."""

from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting import estimators

SPECS = estimators.SPECS
