"""The methods of NMF."""

from __future__ import annotations

import math
import warnings
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.compat.lineage import sklearn_class_of
from pytest_gpuaccel.device.arrays import DeviceArray
from pytest_gpuaccel.engine.decomposition import _sklearn
from pytest_gpuaccel.engine.decomposition.nmf import (
    coordinate_descent,
    initialization,
    multiplicative_updates,
    verification,
)
from pytest_gpuaccel.engine.decomposition.nmf.divergence import Divergence
from pytest_gpuaccel.engine.decomposition.nmf.problem import Factors, Penalty, Settings, beta_of
from pytest_gpuaccel.engine.job import COMPRESSED, Job, Output, UserInput
from pytest_gpuaccel.engine.parameters import NUMBER, SEED, Parameters
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, dense_within_budget
from pytest_gpuaccel.engine.primitives.streamed import Rows, Streamed
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec, FallbackRule, unsupported_setting
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

if TYPE_CHECKING:
    from sklearn.decomposition import NMF

# Beside cuBLAS, a stored value costs about so many dense ones.
_STORED_VALUE_COST = 16
_UNUSED_FACTORS = Reason(
    "unsupported-parameter",
    "W and H are given, and init is not 'custom'",
    "set init='custom', or leave them out",
    "W",
)
_BY_COLUMNS = Reason(
    "unsupported-input",
    "with this beta_loss, scikit-learn pairs a CSC matrix's values with the wrong products",
    "convert it with tocsr()",
    "csc",
)
_NO_PLAIN_MATRIX = Reason(
    "unsupported-input",
    "the result would have the type and the shape of a frame or a vector",
    "pass an array of two dimensions",
    "frame",
)


def fit(
    job: Job[NMF], X: UserInput, y: UserInput = None, W: UserInput = None, H: UserInput = None
) -> None:
    """Find the components."""
    _fit(job, X, W, H)


def fit_transform(
    job: Job[NMF], X: UserInput, y: UserInput = None, W: UserInput = None, H: UserInput = None
) -> Output:
    """Find both factors, and return `W`."""
    return job.output(_fit(job, X, W, H))


def transform(job: Job[NMF], X: UserInput) -> Output:
    """Return the `W` that best gives `X` with the fitted components."""
    model, features = job.model, job.validate(X, reset=False, accept_sparse=COMPRESSED)
    # Coordinate descent needs only the products of the rows with the components.
    rows = job.load_or_stream(features) if model.solver == "cd" else job.load(features)
    mean, width = _checked_mean(job, rows), rows.shape[1]
    Ht = job.resident(
        (rows.dtype, width, model.n_components),
        lambda: initialization.given_components(job, model.components_, width, rows.dtype),
        ("components_",),
    )
    count = Ht.shape[1]
    _sklearn.check_nmf_parameters(sklearn_private.plain_copy(model), count, width)
    first = math.sqrt(mean / count) if model.solver == "mu" else 0
    start = Factors(job.device.xp.full((len(rows), count), first, rows.dtype), Ht)
    factors, n_iter = _solve(job, rows, start, _settings(model, rows.shape)._replace(on_H=None))
    result = job.output(factors.W)
    _warn_if_unfinished(model, n_iter)
    return result


def inverse_transform(job: Job[NMF], X: UserInput = None, Xt: UserInput = None) -> Output:
    """Return `X` times the components. `Xt` is scikit-learn 1.6's old name, and falls back."""
    model, features = job.model, job.validate_unnamed(X, "numeric", accept_sparse=COMPRESSED)
    if features.array.shape[1] != len(model.components_):
        raise RefusedInput
    dtype = np.result_type(features.array.dtype, model.components_.dtype)
    H = job.resident(dtype, lambda: job.put(model.components_, dtype), ("components_",))
    return job.map_rows(
        features,
        lambda W: (W @ H).astype(dtype, copy=False),
        dtype,
        allow_nan=True,
        only_reads=True,
    )


def _fit(job: Job[NMF], X: UserInput, W: UserInput, H: UserInput) -> DeviceArray:
    model, device = job.model, job.device
    features = job.validate(X, reset=True, accept_sparse=COMPRESSED)
    rows = job.load(features)
    mean, settings = _checked_mean(job, rows), _settings(model, rows.shape)
    if settings.beta == 2:
        rows = dense_within_budget(rows, _STORED_VALUE_COST)
    if model.init == "custom":
        start = initialization.given_factors(job, rows, W, H)
    else:
        start = initialization.drawn_factors(job, rows, mean)
    factors, model.n_iter_ = _solve(job, rows, start, settings)
    error = Divergence(device, rows, settings.beta).error(factors)
    model.components_ = device.download(device.xp.ascontiguousarray(factors.Ht.T))
    model.n_components_ = len(model.components_)
    model.reconstruction_err_ = _sklearn.as_reconstruction_error(
        error, settings.beta, rows.dtype, is_sparse=features.is_sparse
    )
    _sklearn.check_nmf_parameters(model, *model.components_.shape)
    _warn_if_unfinished(model, model.n_iter_)
    return factors.W


def _checked_mean(job: Job[NMF], X: Rows) -> float:
    """Return the mean of all the entries, or hand back what scikit-learn refuses."""
    beta, n_cells = beta_of(job.model), X.shape[0] * X.shape[1]
    if not isinstance(X, CsrMatrix):
        moments = columns.moments(job.device, X)
        least, total = moments.low.min(), moments.sum.sum()
    elif len(X.values):
        moments = columns.moments(job.device, X.values.reshape(-1, 1))
        least, total = moments.low[0], moments.sum[0]
        least = least if len(X.values) == n_cells else min(least, 0)
    else:
        least = total = 0
    if least < 0 or (least == 0 and beta <= 0) or (job.model.solver == "cd" and beta != 2):
        raise RefusedInput
    return float(total / n_cells)


def _settings(model: NMF, shape: tuple[int, ...]) -> Settings:
    alpha_H = model.alpha_W if model.alpha_H == "same" else model.alpha_H
    on_W, on_H = (
        Penalty(float(weight * model.l1_ratio), float(weight * (1 - model.l1_ratio)))
        for weight in (shape[1] * model.alpha_W, shape[0] * alpha_H)
    )
    return Settings(beta_of(model), on_W, on_H, float(model.tol), int(model.max_iter))


def _solve(job: Job[NMF], X: Rows, start: Factors, settings: Settings) -> tuple[Factors, int]:
    if job.model.solver == "mu":
        assert not isinstance(X, Streamed)
        return multiplicative_updates.solve(job.device, X, start, settings)
    shuffler = job.generator() if job.model.shuffle else None
    return coordinate_descent.solve(job.device, X, start, settings, shuffler)


def _warn_if_unfinished(model: NMF, n_iter: int) -> None:
    if n_iter == model.max_iter and model.tol > 0:
        message = (
            f"Maximum number of iterations {n_iter} reached. Increase it to improve convergence."
        )
        owner = sklearn_class_of(model)
        sklearn_private.call_from(owner, warnings.warn, message, ConvergenceWarning)


def _check_call(call: MethodCall) -> Reason | None:
    model, X = call.estimator, call.data
    if call.method == "inverse_transform":
        if "Xt" in call.kwargs:
            return unsupported_setting("Xt", call.kwargs["Xt"], "pass it as X")
        is_plain = not hasattr(X, "columns") and getattr(X, "ndim", 2) != 1
        return None if is_plain else _NO_PLAIN_MATRIX
    factors = *call.args[2:], call.kwargs.get("W"), call.kwargs.get("H")
    if model.init != "custom" and any(each is not None for each in factors):
        return _UNUSED_FACTORS
    is_by_columns = sparse.issparse(X) and X.format == "csc"
    return _BY_COLUMNS if is_by_columns and beta_of(model) != 2 else None


SPECS = (
    EstimatorSpec(
        "NMF",
        {
            "fit": fit,
            "fit_transform": fit_transform,
            "inverse_transform": inverse_transform,
            "transform": transform,
        },
        parameters=Parameters(
            *("alpha_W", "l1_ratio", "max_iter", "shuffle", "tol", "verbose"),
            alpha_H=(NUMBER, "same"),
            beta_loss=(NUMBER, "frobenius", "itakura-saito", "kullback-leibler"),
            init=("custom", "nndsvd", "nndsvda", "nndsvdar", "random", None),
            n_components=(NUMBER, "auto", None),
            random_state=SEED,
            solver=("cd", "mu"),
        ),
        rules=(
            FallbackRule(
                "verbose", lambda level: np.ndim(level) == 0 and level, "above 0", "set verbose=0"
            ),
        ),
        delegates={"fit": ("fit_transform",)},
        check_call=_check_call,
        verifier=verification.VERIFIER,
    ),
)
