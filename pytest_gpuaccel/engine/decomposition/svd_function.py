"""`randomized_svd`, the function behind TruncatedSVD."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array

from pytest_gpuaccel.engine.decomposition import randomized
from pytest_gpuaccel.engine.job import COMPRESSED, Job, Output, UserInput
from pytest_gpuaccel.engine.labels import output_labels
from pytest_gpuaccel.engine.parameters import NUMBER, SEED, Parameters
from pytest_gpuaccel.engine.spec import FunctionSpec
from pytest_gpuaccel.engine.verification.findings import (
    ARBITRARY_DIRECTIONS,
    SAME,
    Finding,
    differs,
    differs_if_any,
)
from pytest_gpuaccel.engine.verification.functions import FunctionComparison
from pytest_gpuaccel.engine.verification.gaps import form_gaps, gaps
from pytest_gpuaccel.results.records import Reason

_SLOW_FORMAT = Reason(
    "unsupported-input",
    "a LIL or DOK matrix is not supported on the GPU",
    "convert it with tocsr()",
    "format",
)


def randomized_svd(
    job: Job[BaseEstimator],
    M: UserInput,
    n_components: int,
    n_oversamples: int,
    n_iter: int | str,
    transpose: bool | str,
    flip_sign: bool,
) -> tuple[Output, ...]:
    xp, X = job.device.xp, job.load(job.validate_unnamed(M, "numeric", accept_sparse=COMPRESSED))
    left, values, right = randomized.randomized_svd(
        job.device,
        X,
        *(n_components, n_oversamples, n_iter),
        job.generator(),
        None if isinstance(transpose, str) else bool(transpose),
    )
    if flip_sign:  # the largest entry of each left vector is made positive
        signs = xp.sign(left[abs(left).argmax(axis=0), xp.arange(left.shape[1])])
        left, right = left * signs, right * signs[:, None]
    left, right = (xp.ascontiguousarray(each, X.dtype) for each in (left, right))
    return job.output(left), output_labels(job, values.astype(X.dtype)), job.output(right)


def _check(arguments: Mapping[str, Any]) -> Reason | None:
    M = arguments["M"]
    return _SLOW_FORMAT if sparse.issparse(M) and M.format in ("lil", "dok") else None


def _judge(case: FunctionComparison) -> Finding:
    """Accept other vectors only if they are orthonormal, and have the same singular values."""
    if not (found := case.output_gaps()):
        return SAME
    if any(map(form_gaps, "abc", case.output, case.expected)):
        return differs(*found)
    # With no normaliser scikit-learn loses the smaller values, and the GPU always takes QR.
    expected = case.with_arguments(power_iteration_normalizer="QR").expected[1]
    M = check_array(case.arguments["M"], accept_sparse="csr", dtype=np.float64)
    left, values, right = (each.astype(np.float64) for each in case.output)
    identity = np.eye(len(values))
    pairs = {
        "the singular values": (values, expected.astype(np.float64)),
        "U.T @ U": (left.T @ left, identity),
        "Vt @ Vt.T": (right @ right.T, identity),
        "U.T @ M @ Vt.T": (left.T @ (M @ right.T), np.diag(values)),
    }
    if case.arguments["flip_sign"]:
        pairs["the largest entry of each column of U"] = left.max(axis=0), abs(left).max(axis=0)
    wrong = [gap for name, pair in pairs.items() for gap in gaps(name, *pair, case.tolerance, 0.0)]
    return differs_if_any(wrong, ARBITRARY_DIRECTIONS)


FUNCTIONS = (
    FunctionSpec(
        "randomized_svd",
        randomized_svd,
        Parameters(
            *("n_components", "n_oversamples", "flip_sign"),
            n_iter=(NUMBER, "auto"),
            power_iteration_normalizer=("LU", "QR", "auto", "none"),
            transpose=(NUMBER, "auto"),
            random_state=SEED,
            svd_lapack_driver=("gesdd", "gesvd"),
        ),
        matrices=("M",),
        check_call=_check,
        refused="A LIL or DOK matrix",
        judge=_judge,
    ),
)
