"""The functions that score each feature against a target."""

from pytest_gpuaccel.engine.feature_selection import by_class, correlation

FUNCTIONS = (*by_class.FUNCTIONS, *correlation.FUNCTIONS)
