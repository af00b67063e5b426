"""Non-negative matrix factorisation: X is about W H, and neither factor has a negative entry."""

from pytest_gpuaccel.engine.decomposition.nmf import estimator

SPECS = estimator.SPECS
