"""Forests and histogram gradient boosting."""

from pytest_gpuaccel.engine.ensemble import forest, hist_gradient_boosting

SPECS = (*forest.SPECS, *hist_gradient_boosting.SPECS)
