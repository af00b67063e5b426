"""The distances from each row of `X` to the same row of `Y`."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from pytest_gpuaccel.engine.job import Job, Output, UserInput
from pytest_gpuaccel.engine.metrics import distances, names, verification
from pytest_gpuaccel.engine.metrics.pairs import load_pairs, validate_pairs
from pytest_gpuaccel.engine.parameters import ANYTHING, Parameters
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import FunctionSpec, unsupported_setting
from pytest_gpuaccel.results.records import Reason

_MIXED_INPUT = Reason(
    "unsupported-input",
    "one of X and Y is sparse, and the other is not",
    "make both sparse, or both dense",
    "mixed",
)


def paired_distances(job: Job[BaseEstimator], X: UserInput, Y: UserInput, metric: str) -> Output:
    features = validate_pairs(job, X, Y)
    if features[0].array.shape != features[-1].array.shape:
        raise RefusedInput
    pairs, chosen = load_pairs(job, features), names.named_metric(metric, {})
    if metric == "cosine":  # half the squared distance between rows of norm 1
        pairs = pairs.map(partial(distances.unit_rows, job.device, dtype=np.dtype(np.float64)))
        chosen = names.Metric("euclidean", is_squared=True)
    found = distances.paired_distances(job.device, chosen, pairs.X, pairs.Y)
    if metric == "cosine":
        found *= 0.5
    if chosen.name == "manhattan" and features[0].is_sparse and len(found) == 1:
        found = found.reshape(())  # as scikit-learn does
    return job.output(found.astype(features[0].dtype, copy=False))


def _check(arguments: Mapping[str, Any]) -> Reason | None:
    if callable(metric := arguments.get("metric")):
        return unsupported_setting("metric", metric, "use 'euclidean', 'manhattan' or 'cosine'")
    is_mixed = sparse.issparse(arguments["X"]) != sparse.issparse(arguments["Y"])
    return _MIXED_INPUT if is_mixed else None


def _with_metric(job: Job[BaseEstimator], X: UserInput, Y: UserInput, *, name: str) -> Output:
    return paired_distances(job, X, Y, name)


_of_two = partial(
    FunctionSpec, matrices=("X", "Y"), check_call=_check, refused="One sparse matrix and one dense"
)
FUNCTIONS = (
    _of_two(
        "paired_distances",
        paired_distances,
        # scikit-learn ignores `kwds`.
        Parameters(
            metric=("cityblock", "cosine", "euclidean", "l1", "l2", "manhattan"), kwds=(ANYTHING,)
        ),
        refused="`metric`: a callable",
        judge=verification.judge_distances,
    ),
    _of_two("paired_euclidean_distances", partial(_with_metric, name="euclidean")),
    _of_two("paired_manhattan_distances", partial(_with_metric, name="manhattan")),
    _of_two(
        "paired_cosine_distances",
        partial(_with_metric, name="cosine"),
        judge=verification.judge_cosines,
    ),
)
