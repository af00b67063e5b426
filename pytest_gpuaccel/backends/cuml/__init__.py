"""The backend that records cuml.accel's dispatch, or with no GPU asks its rules."""

from __future__ import annotations

from pytest_gpuaccel.backends.contract import Backend
from pytest_gpuaccel.backends.cuml.backend import CumlBackend
from pytest_gpuaccel.backends.hookspecs import hookimpl


@hookimpl
def gpuaccel_backend() -> Backend:
    return CumlBackend()
