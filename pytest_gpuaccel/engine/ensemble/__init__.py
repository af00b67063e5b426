"""Forests and gradient boosting."""

from pytest_gpuaccel.engine.ensemble import (
    forest,
    gradient_boosting,
    hist_gradient_boosting,
    isolation_forest,
)

SPECS = (
    *forest.SPECS,
    *gradient_boosting.SPECS,
    *hist_gradient_boosting.SPECS,
    *isolation_forest.SPECS,
)
