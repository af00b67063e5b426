"""`kmeans_plusplus`, the function that gives the initial centres of k-means."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.metrics import euclidean_distances
from sklearn.utils.validation import check_array

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.engine.cluster import _sklearn, kmeans_init
from pytest_gpuaccel.engine.cluster.samples import Samples
from pytest_gpuaccel.engine.job import COMPRESSED, FLOATS, Job, Output, UserInput
from pytest_gpuaccel.engine.parameters import ANYTHING, NUMBER_OR_NONE, SEED, Parameters
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import FunctionSpec, unsupported_setting
from pytest_gpuaccel.engine.verification.findings import SAME, Finding, as_good, differs
from pytest_gpuaccel.engine.verification.functions import FunctionComparison
from pytest_gpuaccel.engine.verification.gaps import form_gaps
from pytest_gpuaccel.engine.verification.restarts import TIE
from pytest_gpuaccel.results.records import Reason

_UNCONVERTED = Reason(
    "unsupported-input",
    "this release of scikit-learn does not convert the input",
    "pass an array or a CSR matrix of float32 or float64",
    "unconverted",
)
# Potentials that differ by this share of the first one are tied.
_TIE = 1e-9


def kmeans_plusplus(
    job: Job[BaseEstimator],
    X: UserInput,
    n_clusters: int,
    sample_weight: UserInput,
    n_local_trials: int | None,
) -> tuple[Output, Output]:
    rows = job.load(job.validate_unnamed(X, accept_sparse=COMPRESSED, accept_large_sparse=False))
    if len(rows) < n_clusters:
        raise RefusedInput
    samples = Samples(job, rows, np.zeros(rows.shape[1]), sample_weight)
    chosen = kmeans_init.kmeans_plusplus(samples, n_clusters, job.generator(), n_local_trials)
    indices = job.put(chosen, np.int64)
    return job.output(samples.take(indices)), job.output(indices)


def _check(arguments: Mapping[str, Any]) -> Reason | None:
    if (norms := arguments["x_squared_norms"]) is not None:
        return unsupported_setting("x_squared_norms", norms, "leave it out: the GPU needs none")
    is_floats = getattr(arguments["X"], "dtype", object) in FLOATS
    return None if is_floats or _sklearn.SEEDING_CONVERTS_INPUT else _UNCONVERTED


def _judge(case: FunctionComparison) -> Finding:
    """Accept other rows only if the first that differs leaves the same potential."""
    if not (gaps := case.output_gaps()):
        return SAME
    if any(map(form_gaps, "ab", case.output, case.expected)):
        return differs(*gaps)
    X = check_array(case.arguments["X"], accept_sparse="csr", dtype=np.float64)
    centers, ours = case.output
    if not np.array_equal(centers, X[ours].toarray() if sparse.issparse(X) else X[ours]):
        return differs(*gaps, "the centres are not the rows of those indices")
    if not sparse.issparse(X):  # or scikit-learn's products would lose digits
        X = X - np.median(X, axis=0)
    theirs = case.repeat(X=X)[1]
    if np.array_equal(ours, theirs):
        return as_good("it agrees with scikit-learn's result on centred rows")
    weights = sklearn_private.check_sample_weight(
        case.arguments["sample_weight"], X.shape[0], float
    )
    count = np.argmax(ours != theirs) + 1
    first, own, expected = (
        weights @ euclidean_distances(X, X[chosen], squared=True).min(axis=1)
        for chosen in (theirs[:1], ours[:count], theirs[:count])
    )
    return as_good(TIE) if count > 1 and abs(own - expected) <= _TIE * first else differs(*gaps)


FUNCTIONS = (
    FunctionSpec(
        "kmeans_plusplus",
        kmeans_plusplus,
        Parameters(
            "n_clusters",
            sample_weight=(ANYTHING,),
            random_state=SEED,
            n_local_trials=NUMBER_OR_NONE,
        ),
        check_call=_check,
        refused="`x_squared_norms`",
        judge=_judge,
    ),
)
