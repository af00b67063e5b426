"""Lasso and ElasticNet.

The GPU reduces the centred data to a Gram matrix, on which scikit-learn's own coordinate descent
takes the very steps that it would on the data. Wider data is solved on the GPU, by fista.py.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import suppress
from numbers import Number

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.job import FLOATS, Job, UserInput
from pytest_gpuaccel.engine.linear_model import _sklearn, least_squares, prediction, verification
from pytest_gpuaccel.engine.linear_model.fista import FistaSolver
from pytest_gpuaccel.engine.linear_model.ridge_solvers import HOST_SOLVE_LIMIT
from pytest_gpuaccel.engine.parameters import NUMBER_OR_NONE, SEED, Parameters
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.primitives.centered import CenteredData
from pytest_gpuaccel.engine.primitives.host_blas import one_blas_thread
from pytest_gpuaccel.engine.primitives.streamed import PerRow, Rows
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec, FallbackRule
from pytest_gpuaccel.engine.verification.comparison import Verifier
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

# The widest data that is reduced to a Gram matrix, over which a sweep then takes milliseconds.
GRAM_LIMIT = 2048
_UNCHECKED = Reason(
    "unsupported-input",
    "check_input=False is not supported on the GPU",
    "leave check_input out",
    "check_input",
)

# For each target: the coefficients, the duality gap and the iterations.
_Solutions = Iterator[tuple[HostArray, float, int]]


def fit(
    job: Job[ElasticNet],
    X: UserInput,
    y: UserInput,
    sample_weight: UserInput = None,
    check_input: bool = True,
) -> None:
    """Fit each target in turn, from zeros or from a warm start."""
    rows, Y, checked_y = least_squares.load(job, X, y, dtype=FLOATS, accept_large_sparse=False)
    weights = None if isinstance(sample_weight, Number) else job.weights(sample_weight, rows)
    fit_rows(job, rows, Y, checked_y.ndim, weights)


def fit_rows(
    job: Job[ElasticNet], rows: Rows, Y: PerRow, y_ndim: int, weights: HostArray | None
) -> None:
    """As `fit`, for data that is loaded or streamed already."""
    model = job.model
    if weights is not None:
        with np.errstate(all="ignore"):
            weights = weights * (len(rows) / weights.sum(dtype=np.float64))
    data = least_squares.center(job, rows, Y, weights)
    starts = np.zeros((data.targets, data.features))
    if model.warm_start and hasattr(model, "coef_"):
        if np.atleast_2d(model.coef_).shape != starts.shape:
            raise RefusedInput
        starts[:] = model.coef_
    if model.alpha == 0:  # scikit-learn warns of that before it looks at the data
        with suppress(ValueError):
            ElasticNet(0).fit(np.empty((0, 0)), [])
    strength = float(model.alpha) * len(rows)
    penalties = strength * float(model.l1_ratio), strength * (1 - float(model.l1_ratio))
    # With more columns than rows a Gram matrix reduces nothing, and the host would do the work.
    uses_gram = data.features <= min(GRAM_LIMIT, max(len(rows), HOST_SOLVE_LIMIT))
    solve = _solve_on_gram if uses_gram else _solve_by_fista
    coefficients, gaps, n_iters = zip(*solve(job, data, starts, penalties), strict=True)
    least_squares.set_solution(model, data, np.stack(coefficients), y_ndim)
    if not (np.isfinite(model.coef_).all() and np.isfinite(model.intercept_).all()):
        raise RefusedInput
    mean_gaps = (np.array(gaps) / len(rows)).astype(rows.dtype)
    model.n_iter_, model.dual_gap_ = (
        (list(n_iters), mean_gaps) if data.targets > 1 else (n_iters[0], mean_gaps[0])
    )


def _solve_on_gram(
    job: Job[ElasticNet], data: CenteredData, starts: HostArray, penalties: tuple[float, float]
) -> _Solutions:
    gram, Xy = (job.device.download(each.T.copy()) for each in data.gram())
    squares = columns.moments(job.device, data.parts[1], data.weights, data.means[1]).squares
    for start, target_Xy, target_squares in zip(starts, Xy, squares, strict=True):
        with one_blas_thread():
            result = _sklearn.coordinate_descent_gram(
                job.model, start, penalties, gram, target_Xy, target_squares, job.generator()
            )
        yield result


def _solve_by_fista(
    job: Job[ElasticNet], data: CenteredData, starts: HostArray, penalties: tuple[float, float]
) -> _Solutions:
    model, strengths = job.model, np.array([[penalties]])
    solver = FistaSolver([data], positive=bool(model.positive))
    for target, start in enumerate(starts):
        job.skip_seeds(1)
        coefs, gaps, n_iter = solver.solve(
            target, job.put(start[None, None]), strengths, float(model.tol), model.max_iter
        )
        if gaps.item() > (max_gap := model.tol * solver.target_squares[0, target]):
            warn_unconverged(gaps.item(), max_gap)
        yield job.device.download(coefs[0, 0]), gaps.item(), n_iter


def warn_unconverged(gap: float, max_gap: float) -> None:
    """Warn of a solve on the GPU that has used up `max_iter`."""
    message = f"Objective did not converge. Duality gap: {gap:.3e}, tolerance: {max_gap:.3e}"
    sklearn_private.call_from(ElasticNet, warnings.warn, message, ConvergenceWarning)


def _check_input_is_checked(call: MethodCall) -> Reason | None:
    return None if call.argument(3, "check_input", True) else _UNCHECKED


NO_GIVEN_GRAM = FallbackRule(
    "precompute",
    lambda given: hasattr(given, "__len__") and not isinstance(given, str),
    "an array",
    "use precompute=False: the GPU makes the Gram matrix itself",
)
_PARAMETERS = Parameters(
    *("alpha", "copy_X", "fit_intercept", "l1_ratio", "positive", "precompute", "tol"),
    "warm_start",
    max_iter=NUMBER_OR_NONE,
    random_state=SEED,
    selection=("cyclic", "random"),
)
SPECS = tuple(
    EstimatorSpec(
        name,
        {"fit": fit, **prediction.REGRESSOR_METHODS},
        (NO_GIVEN_GRAM,),
        check_call=_check_input_is_checked,
        verifier=Verifier(
            judged=("coef_", "intercept_", "n_iter_", "dual_gap_"),
            judge_fit=verification.elastic_net,
        ),
        parameters=_PARAMETERS,
    )
    for name in ("ElasticNet", "Lasso")
)
