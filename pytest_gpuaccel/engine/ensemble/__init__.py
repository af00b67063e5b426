"""Forests and histogram gradient boosting."""

from pytest_gpuaccel.engine.ensemble import hist_gradient_boosting

SPECS = hist_gradient_boosting.SPECS
