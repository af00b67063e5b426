"""Normalizer, which brings each row to a norm of 1."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pytest_gpuaccel.device.arrays import is_cupy_array
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import Kernel
from pytest_gpuaccel.engine.job import Job, Output, UserInput
from pytest_gpuaccel.engine.parameters import Parameters
from pytest_gpuaccel.engine.preprocessing import _sklearn, rescaling
from pytest_gpuaccel.engine.preprocessing.rescaling import Values
from pytest_gpuaccel.engine.primitives.entries import SparseEntries
from pytest_gpuaccel.engine.primitives.sparse import threads_per_row_for
from pytest_gpuaccel.engine.spec import EstimatorSpec

if TYPE_CHECKING:
    from sklearn.preprocessing import Normalizer


_NORMALIZE_ROWS = Kernel.for_module(__file__, "normalize_rows")
# As the kernel numbers them.
_NORMS = ("l1", "l2", "max")
_VALUES_PER_THREAD = 4


def fit(job: Job[Normalizer], X: UserInput, y: UserInput = None) -> None:
    """There is nothing to learn, so all the work is checking the values."""
    job.check_values(job.validate(X, reset=True, dtype="numeric", accept_sparse="csr"))


def fit_transform(job: Job[Normalizer], X: UserInput, y: UserInput = None) -> Output:
    return _transform(job, X, job.model.copy, reset=True)


def transform(job: Job[Normalizer], X: UserInput, copy: bool | None = None) -> Output:
    return _transform(job, X, job.model.copy if copy is None else copy, reset=False)


def normalize_rows(device: Device, X: Values, norm: str) -> None:
    """Divide each row by its norm, in place. Sparse values must be those of a CSR matrix."""
    if isinstance(X, SparseEntries):
        values, indptr, shape, min_norm = X.values, X.indptr, X.matrix.shape, 0.0
    else:
        values, indptr, shape, min_norm = X, None, X.shape, _sklearn.min_scale(X.dtype)
    n_rows, n_columns = map(int, shape)
    threads_per_row = threads_per_row_for(values.size // n_rows // _VALUES_PER_THREAD)
    arguments = values, indptr, n_rows, n_columns, _NORMS.index(norm), min_norm, threads_per_row
    device.launch(_NORMALIZE_ROWS, values.dtype, n_rows * threads_per_row, *arguments)


def _transform(job: Job[Normalizer], X: UserInput, copy: bool, *, reset: bool) -> Output:
    in_place = not copy and not is_cupy_array(X)
    features = job.validate(X, reset=reset, dtype="numeric", in_place=in_place, accept_sparse="csr")
    return rescaling.apply(job, features, _normalize, copy, allow_nan=False)


def _normalize(job: Job[Normalizer], X: Values) -> None:
    normalize_rows(job.device, X, job.model.norm)


SPECS = (
    EstimatorSpec(
        "Normalizer",
        {"fit": fit, "fit_transform": fit_transform, "transform": transform},
        parameters=Parameters("copy", norm=_NORMS),
    ),
)
