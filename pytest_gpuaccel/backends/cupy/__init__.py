"""The built-in backend, which computes with CuPy and its own CUDA kernels."""

from __future__ import annotations

from pytest_gpuaccel.backends.contract import Backend
from pytest_gpuaccel.backends.cupy.backend import CupyBackend
from pytest_gpuaccel.backends.hookspecs import hookimpl


@hookimpl
def gpuaccel_backend() -> Backend:
    return CupyBackend()
