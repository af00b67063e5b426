"""EmpiricalCovariance and LedoitWolf."""

from pytest_gpuaccel.engine.covariance import estimators

SPECS = estimators.SPECS
