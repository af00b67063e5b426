"""`pairwise_distances`, its forms for one metric, and its form that yields chunks of rows."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from pytest_gpuaccel.device.arrays import DeviceArray, is_cupy_array
from pytest_gpuaccel.engine.job import COMPRESSED, Job, Output, UserInput
from pytest_gpuaccel.engine.metrics import _sklearn, names, verification
from pytest_gpuaccel.engine.metrics.distances import distances, prepared, zero_diagonal
from pytest_gpuaccel.engine.metrics.pairs import load_pairs, output_by_blocks, validate_pairs
from pytest_gpuaccel.engine.parameters import (
    ANYTHING,
    NUMBER_OR_NONE,
    Kind,
    Parameters,
)
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix
from pytest_gpuaccel.engine.spec import FunctionSpec, unsupported_setting
from pytest_gpuaccel.results.records import Reason

_METRICS = (*names.DISTANCES, "nan_euclidean")
_NO_OPTIONS: Mapping[str, Any] = {}


class _DistanceMatrix:
    """Uploads `X` and `Y`, and computes rows of the distances between them."""

    def __init__(
        self,
        job: Job[BaseEstimator],
        X: UserInput,
        Y: UserInput,
        name: str,
        options: Mapping[str, Any],
        n_jobs: int | None = None,
    ) -> None:
        self._job, self._metric = job, names.named_metric(name, options)
        features = validate_pairs(job, X, Y, names.takes_sparse(name) and COMPRESSED)
        self._dtype = names.result_dtype(name, features[0].dtype, n_jobs)
        missing = float(options.get("missing_values", np.nan))
        pairs = load_pairs(job, features, allow_nan=name == "nan_euclidean" and math.isnan(missing))
        if not math.isnan(missing):
            for each in pairs.X, pairs.Y:
                assert not isinstance(each, CsrMatrix)
                each[each == missing] = np.nan
        self._pairs = pairs.map(partial(prepared, job.device, self._metric, dtype=self._dtype))
        self.shape = len(pairs.X), len(pairs.Y)

    def rows(self, rows: slice, *, zeroes_cosine: bool) -> Output:
        """Return those rows. A row of zeros is at cosine distance 1 from itself, unless zeroed."""
        metric, X, Y = self._metric, self._pairs.X, self._pairs.Y
        is_zeroed = zeroes_cosine if metric.name == "cosine" else metric.name == "euclidean"

        def compute(block: slice) -> DeviceArray:
            found = distances(self._job.device, metric, X[block], Y)
            if X is Y and is_zeroed:
                zero_diagonal(found, block.start)
            return found

        return output_by_blocks(self._job, rows, len(Y), self._dtype, compute)

    def whole(self, *, zeroes_cosine: bool = True) -> Output:
        """Return all the rows."""
        return self.rows(slice(0, self.shape[0]), zeroes_cosine=zeroes_cosine)


def pairwise_distances(
    job: Job[BaseEstimator],
    X: UserInput,
    Y: UserInput,
    metric: str,
    n_jobs: int | None,
    kwds: Mapping[str, Any],
) -> Output:
    is_one_object = (Y is None and _sklearn.CONVERTS_LONE_INPUT_ONCE) or _stays_one_object(X)
    is_zeroed = is_one_object and not names.is_parallel(n_jobs)
    return _DistanceMatrix(job, X, Y, metric, kwds, n_jobs).whole(zeroes_cosine=is_zeroed)


def pairwise_distances_chunked(
    job: Job[BaseEstimator],
    X: UserInput,
    Y: UserInput,
    metric: str,
    n_jobs: int | None,
    working_memory: float | None,
    kwds: Mapping[str, Any],
) -> Iterator[Output]:
    matrix = _DistanceMatrix(job, X, Y, metric, kwds, n_jobs)
    n_rows = matrix.shape[0]
    step = _sklearn.chunk_rows(*matrix.shape, working_memory)
    is_zeroed = step == n_rows and _stays_one_object(X) and not names.is_parallel(n_jobs)
    for start in range(0, n_rows, step):
        yield matrix.rows(slice(start, min(start + step, n_rows)), zeroes_cosine=is_zeroed)


def euclidean_distances(
    job: Job[BaseEstimator], X: UserInput, Y: UserInput, squared: bool
) -> Output:
    return _DistanceMatrix(job, X, Y, "euclidean", {"squared": squared}).whole()


def manhattan_distances(job: Job[BaseEstimator], X: UserInput, Y: UserInput) -> Output:
    return _DistanceMatrix(job, X, Y, "manhattan", _NO_OPTIONS).whole()


def cosine_distances(job: Job[BaseEstimator], X: UserInput, Y: UserInput) -> Output:
    return _DistanceMatrix(job, X, Y, "cosine", _NO_OPTIONS).whole()


def nan_euclidean_distances(
    job: Job[BaseEstimator], X: UserInput, Y: UserInput, squared: bool, missing_values: float
) -> Output:
    options = {"squared": squared, "missing_values": missing_values}
    return _DistanceMatrix(job, X, Y, "nan_euclidean", options).whole()


def _stays_one_object(X: UserInput) -> bool:
    """scikit-learn makes two arrays of a list or a frame that is given twice."""
    return isinstance(X, np.ndarray) or sparse.issparse(X) or is_cupy_array(X)


def _check_metric(arguments: Mapping[str, Any]) -> Reason | None:
    return names.check_metric(arguments["metric"], arguments["kwds"], _METRICS)


def _check_chunked(arguments: Mapping[str, Any]) -> Reason | None:
    if (function := arguments["reduce_func"]) is not None:
        return unsupported_setting("reduce_func", function, "apply it to each chunk in your loop")
    return _check_metric(arguments)


def _check_norms(arguments: Mapping[str, Any]) -> Reason | None:
    for name in "X_norm_squared", "Y_norm_squared":
        if arguments[name] is not None:
            return unsupported_setting(name, arguments[name], "leave it out: the GPU needs none")
    return None


def _check_copy(arguments: Mapping[str, Any]) -> Reason | None:
    hint = "use copy=True: the GPU makes no copy on the host"
    return None if arguments["copy"] else unsupported_setting("copy", False, hint)


_BY_NAME = Parameters(metric=(ANYTHING,), kwds=(ANYTHING,), n_jobs=NUMBER_OR_NONE)
_REFUSED = f"`metric`: other than {names.DISTANCES_IN_WORDS}, cosine or `nan_euclidean`"
_of_two = partial(FunctionSpec, matrices=("X", "Y"), judge=verification.judge_distances)
FUNCTIONS = (
    _of_two(
        "pairwise_distances",
        pairwise_distances,
        _BY_NAME.plus(ensure_all_finite=(Kind("True", lambda value: value is True), None)),
        check_call=_check_metric,
        refused=f"{_REFUSED}; `ensure_all_finite`: other than `True`",
    ),
    _of_two(
        "pairwise_distances_chunked",
        pairwise_distances_chunked,
        _BY_NAME.plus(working_memory=NUMBER_OR_NONE),
        check_call=_check_chunked,
        refused=f"{_REFUSED}; `reduce_func`",
    ),
    _of_two(
        "euclidean_distances",
        euclidean_distances,
        Parameters("squared"),
        check_call=_check_norms,
        refused="`X_norm_squared`; `Y_norm_squared`",
    ),
    _of_two("manhattan_distances", manhattan_distances),
    _of_two("cosine_distances", cosine_distances, judge=verification.judge_cosines),
    _of_two(
        "nan_euclidean_distances",
        nan_euclidean_distances,
        Parameters("squared", "missing_values", "copy"),
        check_call=_check_copy,
        refused="`copy`: `False`",
    ),
)
