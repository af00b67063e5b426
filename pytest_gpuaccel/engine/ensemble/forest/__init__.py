"""Random forests and extra trees. Start at `estimators.py`."""

from pytest_gpuaccel.engine.ensemble.forest import estimators

SPECS = estimators.SPECS
