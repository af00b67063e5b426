"""The leading eigenvectors of a centred kernel matrix. `dense` and `arpack` are solved alike."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.decomposition import _sklearn
from pytest_gpuaccel.engine.decomposition.randomized import OVERSAMPLES, randomized_svd
from pytest_gpuaccel.engine.job import Job
from pytest_gpuaccel.engine.primitives.lanczos import (
    Eigenpairs,
    all_eigenpairs,
    block_lanczos,
    starting_block,
)
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.results.records import Reason

if TYPE_CHECKING:
    from sklearn.decomposition import KernelPCA

# Up to so many rows, a whole decomposition is quicker than the iterations.
WHOLE_KERNEL_ROWS = 1024
# For a residual, as a share of its eigenvalue by the input's precision, and of the largest one.
_TOLERANCE, _ROUNDING = {"float32": 1e-8, "float64": 1e-11}, 2e-14
# A whole decomposition takes about as long as a restart for every so many rows.
_ROWS_PER_RESTART, _LEAST_RESTARTS = 100, 20
_ARPACK_FOR_ALL = Reason(
    "unsupported-input",
    "ARPACK cannot find as many components as there are rows",
    "use eigen_solver='dense'",
    "rows",
)


def leading_eigenpairs(
    job: Job[KernelPCA], K: DeviceArray, dtype: np.dtype[np.generic]
) -> Eigenpairs:
    """Return those that the model asks for. `K` is in float64, and `dtype` is the input's."""
    model, n_rows = job.model, len(K)
    count, solver = int(min(model.n_components or n_rows, n_rows)), model.eigen_solver
    if solver == "randomized":
        return _randomized(job, K, count)
    if solver == "arpack" or (solver == "auto" and n_rows > 200 and count < 10):
        if count == n_rows:
            raise RefusedInput(_ARPACK_FOR_ALL)
        _sklearn.draw_arpack_start(n_rows, job.generator())  # to leave a shared one as it would be
    values, vectors = _iterated(job.device, K, count, dtype) or all_eigenpairs(job.device, K)
    return Eigenpairs(values[:count], vectors[:, :count])


def _iterated(
    device: Device, K: DeviceArray, count: int, dtype: np.dtype[np.generic]
) -> Eigenpairs | None:
    if len(K) <= WHOLE_KERNEL_ROWS or (start := starting_block(device, len(K), count)) is None:
        return None

    def allowed(values: DeviceArray) -> DeviceArray:
        return _TOLERANCE[dtype.name] * abs(values) + _ROUNDING * abs(values).max()

    n_restarts = max(len(K) // _ROWS_PER_RESTART, _LEAST_RESTARTS)
    return block_lanczos(device, K, start, count, allowed, n_restarts)


def _randomized(job: Job[KernelPCA], K: DeviceArray, count: int) -> Eigenpairs:
    """Return those of the largest magnitude. Opposite singular vectors mean a negative one."""
    left, values, right = randomized_svd(
        job.device, K, count, OVERSAMPLES, job.model.iterated_power, job.generator()
    )
    return Eigenpairs(job.put(values) * job.device.xp.sign((left * right.T).sum(axis=0)), left)
