"""cuML: a backend that records or predicts cuml.accel's dispatch, and its own estimators."""

from __future__ import annotations

from pytest_gpuaccel.backends.contract import Backend, Extension
from pytest_gpuaccel.backends.cuml import native
from pytest_gpuaccel.backends.cuml.backend import CumlBackend
from pytest_gpuaccel.backends.hookspecs import hookimpl


@hookimpl
def gpuaccel_backend() -> Backend:
    return CumlBackend()


@hookimpl
def gpuaccel_extension() -> Extension:
    return native.CumlEstimators()


@hookimpl
def gpuaccel_containers() -> tuple[str, ...]:
    return native.CONTAINERS
