"""KernelRidge. It starts at `estimator`, and `solvers` finds the dual coefficients."""

from pytest_gpuaccel.engine.kernel_ridge import estimator

SPECS = estimator.SPECS
