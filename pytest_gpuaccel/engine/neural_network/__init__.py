"""MLPClassifier and MLPRegressor."""

from pytest_gpuaccel.engine.neural_network import estimators

SPECS = estimators.SPECS
