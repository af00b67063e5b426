"""PCA. The exact solvers share one decomposition; the randomised one repeats stock's draws."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import fast_logdet, svd_flip

from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.decomposition import _sklearn, verification
from pytest_gpuaccel.engine.decomposition.randomized import randomized_svd
from pytest_gpuaccel.engine.job import COMPRESSED, Job
from pytest_gpuaccel.engine.parameters import NUMBER, SEED, Parameters
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.centered import (
    SPARSE_GRAM_LIMIT,
    CenteredData,
    SingularVectors,
)
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec
from pytest_gpuaccel.engine.verification.comparison import Verifier
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason, is_fit_method

_TRUNCATED = ("arpack", "randomized")
_WIDE_SPARSE_INPUT = Reason(
    "unsupported-input",
    f"sparse input of over {SPARSE_GRAM_LIMIT:,} columns is not supported on the GPU",
    "select fewer columns first",
    "sparse",
)


class _Decomposition(NamedTuple):
    mean: HostArray
    values: HostArray
    directions: SingularVectors
    total_variance: float
    # Left singular vectors, where they are approximate and so differ from a projection.
    left: DeviceArray | None = None


def fit(job: Job, X: Any, y: Any = None) -> None:
    _fit(job, job.load(job.validate(X, reset=True, accept_sparse=COMPRESSED)))


def fit_transform(job: Job, X: Any, y: Any = None) -> Any:
    model = job.model
    X = job.load(job.validate(X, reset=True, accept_sparse=COMPRESSED))
    left = _fit(job, X)
    if left is None:
        return job.output(_project(job, X))
    lengths = math.sqrt(len(X) - 1) if model.whiten else model.singular_values_
    return job.output(left * job.put(lengths, X.dtype))


def transform(job: Job, X: Any) -> Any:
    return _map_rows(job, X, _project, accept_sparse=COMPRESSED)


def inverse_transform(job: Job, X: Any) -> Any:
    model = job.model
    components = model.components_
    if model.whiten:
        components = components * np.sqrt(model.explained_variance_)[:, None]
    features = job.validate_unnamed(X)

    def restore(X: DeviceArray) -> DeviceArray:
        restored = X @ job.put(components, X.dtype)
        restored += job.put(model.mean_, X.dtype)
        return restored

    return job.map_rows(features, restore, np.result_type(features.dtype, components.dtype))


def score_samples(job: Job, X: Any) -> Any:
    precision = job.model.get_precision()
    return _map_rows(job, X, lambda job, X: _log_likelihoods(job, X, precision))


def score(job: Job, X: Any, y: Any = None) -> float:
    return float(columns.mean(job.device, score_samples(job.on_device, X).reshape(-1, 1))[0])


def _map_rows(
    job: Job, X: Any, compute: Callable[[Job, Matrix], DeviceArray], **checks: Any
) -> Any:
    features = job.validate(X, reset=False, **checks)
    dtype = np.result_type(features.dtype, job.model.components_.dtype)
    return job.map_rows(features, lambda X: compute(job, X), dtype)


def _project(job: Job, X: Matrix) -> DeviceArray:
    model = job.model
    if isinstance(X, CsrMatrix):
        components = model.components_.T.astype(np.float64)
        projected = (X @ job.put(components) - job.put(model.mean_ @ components)).astype(X.dtype)
    else:
        X -= job.put(model.mean_, X.dtype)
        projected = X @ job.put(model.components_.T, X.dtype)
    if model.whiten:
        deviations = np.sqrt(model.explained_variance_)
        projected /= job.put(np.maximum(deviations, np.finfo(deviations.dtype).eps), X.dtype)
    return projected


def _log_likelihoods(job: Job, X: DeviceArray, precision: HostArray) -> DeviceArray:
    X -= job.put(job.model.mean_, X.dtype)
    dtype = np.result_type(X.dtype, precision.dtype)
    constant = X.shape[1] * math.log(2 * math.pi) - float(fast_logdet(precision))
    on_device = job.put(precision, dtype)
    ones = job.device.xp.ones(X.shape[1], dtype)
    distances = job.device.xp.empty(len(X), dtype)
    for rows in row_blocks(len(X), 16 * X.shape[1], beside=X.nbytes):
        distances[rows] = (X[rows] @ on_device * X[rows]) @ ones
    return (distances + constant) * -0.5


def _fit(job: Job, X: Matrix) -> DeviceArray:
    """Return the kept left singular vectors, or None and leave `X` as it was."""
    model = job.model
    rows, rank = len(X), min(X.shape)
    wanted, named = model.n_components, model.svd_solver
    if isinstance(X, CsrMatrix):
        named = "arpack" if named == "auto" else named
        if named not in ("arpack", "covariance_eigh") or X.shape[1] > SPARSE_GRAM_LIMIT:
            raise RefusedInput
    if wanted is None:
        wanted = rank - (named == "arpack")
    solver = _choose_solver(named, X.shape, wanted)
    _check_components(wanted, solver, X.shape)
    found = _randomized(job, X, wanted) if solver == "randomized" else _exact(job, X, solver)

    variances = found.values**2 / (rows - 1)
    ratios = (variances / found.total_variance).astype(X.dtype)
    kept = wanted
    if wanted == "mle":
        kept = _sklearn.infer_pca_dimension(variances.astype(X.dtype), rows)
    elif 0 < wanted < 1:
        kept = np.searchsorted(np.cumsum(ratios, dtype=np.float64), wanted, side="right") + 1
    if kept >= rank:
        model.noise_variance_ = 0.0
    elif solver in _TRUNCATED:
        rest = (
            variances[kept:].sum() if solver == "arpack" else found.total_variance - variances.sum()
        )
        # Divided last, since NumPy 1 then widens float32, for scikit-learn as for us.
        model.noise_variance_ = X.dtype.type(rest) / (rank - kept)
    else:
        model.noise_variance_ = X.dtype.type(variances[kept:].mean())

    components = found.directions.first(kept).astype(X.dtype, order="C")
    signs = np.ones((1, len(components)))
    svd_flip(signs, components, u_based_decision=False)
    _sklearn.set_pca_solver(model, solver)
    model.mean_ = found.mean.astype(X.dtype)
    model.n_samples_ = rows
    model.n_components_ = kept
    model.components_ = components
    model.explained_variance_ = variances[:kept].astype(X.dtype)
    model.explained_variance_ratio_ = ratios[:kept].copy()
    model.singular_values_ = found.values[:kept].astype(X.dtype)
    return None if found.left is None else found.left * job.put(signs, X.dtype)


def _choose_solver(named: str, shape: tuple[int, int], wanted: Any) -> str:
    """The policy that scikit-learn documents for `svd_solver="auto"`."""
    rows, features = shape
    if named != "auto":
        return named
    if features <= 1000 and rows >= 10 * features:
        return "covariance_eigh"
    worth_truncating = max(shape) > 500 and wanted != "mle" and 1 <= wanted < 0.8 * min(shape)
    return "randomized" if worth_truncating else "full"


def _check_components(wanted: Any, solver: str, shape: tuple[int, int]) -> None:
    if solver in _TRUNCATED:
        valid = isinstance(wanted, int | np.integer) and 1 <= wanted <= min(shape) - (
            solver == "arpack"
        )
    else:
        valid = shape[0] >= shape[1] if wanted == "mle" else wanted <= min(shape)
    if not valid:
        raise RefusedInput


def _exact(job: Job, X: Matrix, solver: str) -> _Decomposition:
    if solver == "arpack":  # leave a shared generator where scikit-learn would
        _sklearn.draw_arpack_start(min(X.shape), job.generator())
    data = CenteredData(job.device, X)
    values, directions, _ = data.eigen_factors() if solver == "covariance_eigh" else data.factors()
    return _Decomposition(data.means[0], values, directions, np.square(values).sum() / (len(X) - 1))


def _randomized(job: Job, X: DeviceArray, wanted: int) -> _Decomposition:
    model, device = job.model, job.device
    spread = columns.mean_and_squares(device, X)
    X -= job.put(spread.mean, X.dtype)
    rounds = model.iterated_power
    if rounds == "auto":
        rounds = 7 if wanted < 0.1 * min(X.shape) else 4
    left, values, directions = randomized_svd(
        device, X, wanted, model.n_oversamples, rounds, job.generator()
    )
    total_variance = spread.squares.sum() / (len(X) - 1)
    return _Decomposition(
        spread.mean, values, SingularVectors(directions, device), total_variance, left
    )


def _check_width(call: MethodCall) -> Reason | None:
    X = call.data
    too_wide = is_fit_method(call.method) and sparse.issparse(X) and X.shape[-1] > SPARSE_GRAM_LIMIT
    return _WIDE_SPARSE_INPUT if too_wide else None


_PARAMETERS = Parameters(
    *("copy", "n_oversamples", "tol", "whiten"),
    iterated_power=(NUMBER, "auto"),
    n_components=(NUMBER, "mle", None),
    power_iteration_normalizer=("LU", "QR", "auto", "none"),
    random_state=SEED,
    svd_solver=("arpack", "auto", "covariance_eigh", "full", "randomized"),
)
SPECS = (
    EstimatorSpec(
        "PCA",
        {
            "fit": fit,
            "fit_transform": fit_transform,
            "inverse_transform": inverse_transform,
            "score": score,
            "score_samples": score_samples,
            "transform": transform,
        },
        check_call=_check_width,
        verifier=Verifier(
            judged=("components_", "singular_values_", "noise_variance_"),
            judge_fit=verification.pca,
            judge_output=verification.pca_output,
        ),
        parameters=_PARAMETERS,
    ),
)
