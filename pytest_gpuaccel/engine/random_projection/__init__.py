"""GaussianRandomProjection and SparseRandomProjection."""

from pytest_gpuaccel.engine.random_projection import estimators

SPECS = estimators.SPECS
