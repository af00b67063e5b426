"""Support vector machines: with a kernel by their dual problem, and linear by their primal."""

from pytest_gpuaccel.engine.svm import kernel_svm, linear_svm

SPECS = (*kernel_svm.SPECS, *linear_svm.SPECS)
