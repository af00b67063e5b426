"""Kernel expansions: `kernel(X, points) @ weights`, with one of scikit-learn's pairwise kernels."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.job import Features, Job, Output, as_numbers
from pytest_gpuaccel.engine.metrics import names, similarities
from pytest_gpuaccel.engine.primitives import conditioning
from pytest_gpuaccel.engine.primitives.blocks import TILE_ROWS, row_blocks
from pytest_gpuaccel.engine.primitives.sparse import (
    CsrMatrix,
    Matrix,
    csr_arrays,
    take_rows,
    without_cache,
)
from pytest_gpuaccel.engine.refusals import EDITED_MODEL, RefusedInput
from pytest_gpuaccel.engine.spec import FallbackRule
from pytest_gpuaccel.results.records import Reason

KERNEL_NAMES = (
    *("additive_chi2", "chi2", "cosine", "laplacian", "linear"),
    *("poly", "polynomial", "rbf", "sigmoid"),
)
# Some of scikit-learn's methods refuse this value, and others do not look.
POSITIVE_GAMMA = FallbackRule(
    "gamma",
    lambda gamma: gamma == 0,
    "0, with the Laplacian or chi-squared kernel",
    "use a positive gamma",
    lambda model: model.kernel in ("chi2", "laplacian"),
)
_ILL_CONDITIONED = Reason(
    "unsupported-input",
    "the model's coefficients magnify the rounding of float32, which would decide the result",
    "scale the features, raise alpha, or pass float64, and fit it again",
    "ill-conditioned",
)
# So many of a model's points tell how far it magnifies rounding.
_N_PROBES = 32


class NamedKernel(NamedTuple):
    """One of `KERNEL_NAMES`, or "precomputed", with the defaults of scikit-learn's functions."""

    name: str
    gamma: float | None = None
    coef0: float = 1
    degree: float = 3

    @property
    def is_dot_product(self) -> bool:
        """Whether it is the dot product of the `prepared` rows."""
        return self.name in ("cosine", "linear")

    def result_dtype(self, *dtypes: np.dtype[Any], n_jobs: int | None = None) -> np.dtype[Any]:
        """Return that of scikit-learn's values, for matrices of these dtypes."""
        shared = np.dtype(np.float32 if all(each == np.float32 for each in dtypes) else np.float64)
        return names.result_dtype("l1" if self.name == "laplacian" else self.name, shared, n_jobs)

    def prepared(self, device: Device, X: Matrix) -> Matrix:
        """Return the rows as `values` takes them. It may overwrite `X`."""
        if isinstance(X, CsrMatrix) and (self.name == "precomputed" or "chi2" in self.name):
            raise RefusedInput
        if self.name == "precomputed":
            return X
        return similarities.prepared(device, X, self.name, X.dtype)

    def values(self, device: Device, X: Matrix, Y: Matrix | None = None) -> DeviceArray:
        """Return its value for each pair of rows. With no `Y`, they are the pairs within `X`."""
        if self.name == "precomputed":
            assert not isinstance(X, CsrMatrix)
            return X
        first_row = 0 if Y is None else None
        return similarities.kernel_values(device, X, X if Y is None else Y, *self, first_row)


def working_dtype(device: Device, result_dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return float64 where that is as quick, since the weights are large and their terms cancel."""
    return result_dtype if device.has_slow_float64 else np.dtype(np.float64)


@dataclass(frozen=True)
class Expansion:
    """A fitted expansion on the device."""

    device: Device
    kernel: NamedKernel
    # None where the `prepared` rows are multiplied by the weights themselves.
    points: Matrix | None
    weights: DeviceArray
    # A bound from below on that of the system which the weights solve, for points of float32.
    condition: float = 0.0

    @classmethod
    def of(
        cls, device: Device, kernel: NamedKernel, points: Matrix | None, weights: DeviceArray
    ) -> Expansion:
        """Take `prepared` points, or None if the kernel is precomputed, and their weights."""
        if points is not None and kernel.is_dot_product and weights.size:
            n_summed = points.shape[1] * (weights.size // len(weights))
            if n_summed <= max(weights.size, csr_arrays(points)[0].size):
                return cls(device, kernel, None, without_cache(points).T @ weights)
        return cls(device, kernel, points, weights)

    @property
    def nbytes(self) -> int:
        return int(self.weights.nbytes + (0 if self.points is None else self.points.nbytes))

    def at(self, X: Matrix, dtype: np.dtype[Any]) -> DeviceArray:
        """Return its values at these rows, in that dtype. It may overwrite `X`."""
        device, weights, X = self.device, self.weights, self.kernel.prepared(self.device, X)
        if self.points is None:
            return (X @ weights).astype(dtype, copy=False)
        points, found = (
            without_cache(self.points),
            device.xp.empty((len(X), *weights.shape[1:]), dtype),
        )
        for rows in row_blocks(len(X), 8 * len(points), TILE_ROWS):
            found[rows] = self.kernel.values(device, X[rows], points) @ weights
        return found


def fitted(
    job: Job[Any],
    kernel: NamedKernel,
    attributes: tuple[str, ...],
    n_columns: int,
    working: np.dtype[Any],
    weights_of: Callable[..., HostArray] = np.asarray,
    alpha: float | None = None,
) -> Expansion:
    """Return a model's expansion, which stays on the device.

    The first of `attributes` names its points, and `weights_of` takes the values of the others.
    `alpha` is the ridge's, if the weights are those of a kernel ridge regression.
    """

    def upload() -> Expansion:
        points, *others = (getattr(job.model, name) for name in attributes)
        weights = weights_of(*others)
        if sparse.issparse(points) and points.format not in ("csr", "csc"):
            raise RefusedInput(EDITED_MODEL)
        if points.shape != (len(weights), n_columns) or weights.ndim > 2 or not len(weights):
            raise RefusedInput(EDITED_MODEL)
        loaded = None
        if kernel.name != "precomputed":
            points = as_numbers(points)
            loaded = kernel.prepared(job.device, job.load(Features(points, points.dtype), working))
        expansion = Expansion.of(job.device, kernel, loaded, c := job.put(weights, working))
        if alpha is None or loaded is None or points.dtype != np.float32:
            return expansion
        probes = job.device.xp.arange(0, len(c), -(-len(c) // _N_PROBES))
        with np.errstate(all="ignore"):
            rows = kernel.values(job.device, take_rows(loaded, probes), without_cache(loaded))
            return replace(
                expansion, condition=conditioning.least_condition(rows, c[probes], c, alpha)
            )

    slot = ("expansion", attributes, working.str)
    return job.resident(slot, upload, attributes, given=(kernel, n_columns, alpha))


def map_rows(
    job: Job[Any],
    features: Features,
    kernel: NamedKernel,
    attributes: tuple[str, str],
    weights_of: Callable[[HostArray], HostArray] = np.asarray,
    n_jobs: int | None = None,
    alpha: float | None = None,
) -> Output:
    """Apply a model's `fitted` expansion."""
    points_dtype, weights_dtype = (getattr(job.model, name).dtype for name in attributes)
    precision = kernel.result_dtype(features.dtype, points_dtype, n_jobs=n_jobs)
    dtype = np.result_type(precision, weights_dtype)
    working, n_columns = working_dtype(job.device, dtype), features.array.shape[1]
    expansion = fitted(job, kernel, attributes, n_columns, working, weights_of, alpha)
    # Such weights were fitted to the rounding of scikit-learn's kernel, which only it repeats.
    if expansion.condition > conditioning.max_condition(precision):
        raise RefusedInput(_ILL_CONDITIONED)
    return job.map_rows(features, lambda rows: expansion.at(rows, dtype), working)
