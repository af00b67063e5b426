"""Approximate feature maps of kernels."""

from pytest_gpuaccel.engine.kernel_approximation import nystroem

SPECS = nystroem.SPECS
