"""`pairwise_kernels`, and its forms for one kernel, such as `cosine_similarity`."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.job import COMPRESSED, Job, Output, UserInput
from pytest_gpuaccel.engine.metrics import distances, names, verification
from pytest_gpuaccel.engine.metrics.names import Metric
from pytest_gpuaccel.engine.metrics.pairs import load_pairs, output_by_blocks, validate_pairs
from pytest_gpuaccel.engine.parameters import ANYTHING, NUMBER, NUMBER_OR_NONE, Parameters
from pytest_gpuaccel.engine.primitives.sparse import Matrix, csr_arrays
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import FunctionSpec, unsupported_setting
from pytest_gpuaccel.results.records import Reason


class _Kernel(NamedTuple):
    # scikit-learn's function for it.
    function: str
    # What it is a function of. None stands for the dot product.
    metric: Metric | None
    parameters: Parameters


_GAMMA = Parameters(gamma=NUMBER_OR_NONE)
_POLYNOMIAL = _Kernel("polynomial_kernel", None, _GAMMA.plus("coef0", "degree"))
_KERNELS = {
    "linear": _Kernel("linear_kernel", None, Parameters()),
    "cosine": _Kernel("cosine_similarity", None, Parameters()),
    "polynomial": _POLYNOMIAL,
    "poly": _POLYNOMIAL,
    "sigmoid": _Kernel("sigmoid_kernel", None, _GAMMA.plus("coef0")),
    "rbf": _Kernel("rbf_kernel", Metric("euclidean", is_squared=True), _GAMMA),
    "laplacian": _Kernel("laplacian_kernel", Metric("manhattan"), _GAMMA),
    "additive_chi2": _Kernel("additive_chi2_kernel", Metric("chi2"), Parameters()),
    "chi2": _Kernel("chi2_kernel", Metric("chi2"), Parameters(gamma=(NUMBER,))),
}


def pairwise_kernels(
    job: Job[BaseEstimator],
    X: UserInput,
    Y: UserInput,
    metric: str,
    n_jobs: int | None,
    kwds: Mapping[str, Any],
) -> Output:
    options = {name: kwds[name] for name in _KERNELS[metric].parameters.values if name in kwds}
    return _kernel_matrix(job, X, Y, n_jobs, **options, name=metric)


def _kernel_matrix(
    job: Job[BaseEstimator],
    X: UserInput,
    Y: UserInput,
    n_jobs: int | None = None,
    gamma: float | None = None,
    coef0: float = 1,
    degree: float = 3,
    *,
    name: str,
) -> Output:
    device, metric = job.device, _KERNELS[name].metric
    features = validate_pairs(job, X, Y, "chi2" not in name and COMPRESSED)
    dtype = names.result_dtype(metric.name if metric else name, features[0].dtype, n_jobs)
    pairs = load_pairs(job, features).map(partial(prepared, device, name=name, dtype=dtype))

    def compute(rows: slice) -> DeviceArray:
        first_row = rows.start if pairs.X is pairs.Y else None
        return kernel_values(device, pairs.X[rows], pairs.Y, name, gamma, coef0, degree, first_row)

    return output_by_blocks(job, slice(0, len(pairs.X)), len(pairs.Y), dtype, compute)


def prepared(device: Device, X: Matrix, name: str, dtype: np.dtype[Any]) -> Matrix:
    """Return the rows as `kernel_values` takes them for that dtype. It may overwrite `X`."""
    if "chi2" in name and float(csr_arrays(X)[0].min()) < 0:
        raise RefusedInput
    if metric := _KERNELS[name].metric:
        return distances.prepared(device, metric, X, dtype)
    return distances.quickest_form(distances.unit_rows(device, X, dtype) if name == "cosine" else X)


def kernel_values(
    device: Device,
    X: Matrix,
    Y: Matrix,
    name: str,
    gamma: float | None,
    coef0: float,
    degree: float,
    first_row: int | None = None,
) -> DeviceArray:
    """Return a row for each of `X`. With `first_row`, those are the rows of `Y` from there on."""
    if gamma is None:
        gamma = 1 if "chi2" in name else 1 / X.shape[1]
    if metric := _KERNELS[name].metric:
        found = distances.distances(device, metric, X, Y)
        if first_row is not None:
            distances.zero_diagonal(found, first_row)
    else:
        found = distances.products(device, X, Y)
    _apply(device, name, found, float(gamma), float(coef0), float(degree))
    return found


def _apply(
    device: Device, name: str, values: DeviceArray, gamma: float, coef0: float, degree: float
) -> None:
    """Turn dot products or distances into the kernel's values, in place."""
    xp = device.xp
    if _KERNELS[name].metric:
        values *= -gamma
        if name != "additive_chi2":
            xp.exp(values, out=values)
    elif name not in ("linear", "cosine"):
        values *= gamma
        values += coef0
        if name == "sigmoid":
            xp.tanh(values, out=values)
        else:
            xp.power(values, degree, out=values)


def _check_kernel(arguments: Mapping[str, Any]) -> Reason | None:
    name, options = arguments["metric"], arguments["kwds"]
    if not (isinstance(name, str) and name in _KERNELS):
        return unsupported_setting("metric", name, "use one of the kernels that have a name")
    declared = _KERNELS[name].parameters
    if arguments["filter_params"]:
        options = {key: value for key, value in options.items() if key in declared.values}
    return names.check_options(options, {key: partial(declared.takes, key) for key in options})


def _check_output(arguments: Mapping[str, Any]) -> Reason | None:
    X, Y = arguments["X"], arguments["Y"]
    is_sparse = sparse.issparse(X) and (Y is None or sparse.issparse(Y))
    if is_sparse and not arguments.get("dense_output", True):
        return unsupported_setting("dense_output", False, "use dense_output=True, if that fits")
    return None


def _spec(name: str, kernel: _Kernel) -> FunctionSpec:
    has_sparse_output = name in ("linear", "cosine")
    return FunctionSpec(
        kernel.function,
        partial(_kernel_matrix, name=name),
        kernel.parameters.plus("dense_output") if has_sparse_output else kernel.parameters,
        matrices=("X", "Y"),
        check_call=_check_output,
        refused="`dense_output`: `False`, on sparse input" if has_sparse_output else "",
        judge=partial(verification.judge_kernel, name=name),
    )


FUNCTIONS = (
    FunctionSpec(
        "pairwise_kernels",
        pairwise_kernels,
        Parameters("filter_params", metric=(ANYTHING,), kwds=(ANYTHING,), n_jobs=NUMBER_OR_NONE),
        matrices=("X", "Y"),
        check_call=_check_kernel,
        refused="`metric`: a callable or `'precomputed'`",
        judge=verification.judge_kernel,
    ),
    *(_spec(name, kernel) for name, kernel in _KERNELS.items() if name != "poly"),
)
