"""The selectors, and the functions that score each feature against a target."""

from pytest_gpuaccel.engine.feature_selection import (
    by_class,
    correlation,
    univariate,
    variance_threshold,
)

FUNCTIONS = (*by_class.FUNCTIONS, *correlation.FUNCTIONS)
SPECS = (*univariate.SPECS, *variance_threshold.SPECS)
