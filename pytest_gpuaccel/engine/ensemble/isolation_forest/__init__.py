"""IsolationForest. Start at `estimator.py`."""

from pytest_gpuaccel.engine.ensemble.isolation_forest.estimator import SPECS

__all__ = ["SPECS"]
