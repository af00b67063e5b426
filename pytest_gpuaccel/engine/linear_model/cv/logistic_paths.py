"""Logistic regression along a path of penalties, for each fold.

With `lbfgs`, SciPy's optimiser takes scikit-learn's own steps in every fold, and the folds share
each pass over the data. With very many parameters, the device takes those steps a fold at a time.
Newton's method stands in for the other solvers, one fold at a time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.engine.linear_model import _sklearn, lbfgs, logistic_solvers
from pytest_gpuaccel.engine.linear_model.cv.lockstep import run_in_lockstep
from pytest_gpuaccel.engine.linear_model.log_loss import LogLoss, StackedLogLoss
from pytest_gpuaccel.engine.linear_model.logistic_solvers import Settings
from pytest_gpuaccel.engine.linear_model.newton import Loss
from pytest_gpuaccel.engine.primitives.host_blas import one_blas_thread
from pytest_gpuaccel.engine.primitives.lbfgs import suits
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix
from pytest_gpuaccel.engine.primitives.streamed import Rows, Streamed

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

# The most paths in lockstep, each of which has a thread, and their scores' share of the memory.
_LOCKSTEP_WIDTH, _MEMORY_SHARE = 16, 16


class Problem(NamedTuple):
    """One path."""

    # Returns a weight for every row, which is 0 outside the fold.
    weights: Callable[[], HostArray]
    # For each point of the path.
    settings: Sequence[Settings]


class Path(NamedTuple):
    """The parameters at each point, with a row for each score and any intercept last."""

    parameters: HostArray
    n_iter: list[int]


def solve(
    device: Device, X: Rows, labels: HostArray, problems: Sequence[Problem], start: HostArray
) -> Iterator[Path]:
    """Yield each problem's path from `start`, and warn of the points that did not converge."""
    if problems[0].settings[0].solver != "lbfgs":
        yield from (_by_newton(device, X, labels, problem, start) for problem in problems)
        return
    if suits(device, start.size):
        for problem in problems:
            loss = LogLoss(device, X, labels, problem.weights())
            minimize = partial(lbfgs.optimum_on_device, loss)
            yield _checked(problem, start, _follow(problem, loss.total_weight, start, minimize))
        return
    n_rows = len(X) * min(X.block_bytes / X.nbytes, 1) if isinstance(X, Streamed) else len(X)
    path_bytes = 8 * n_rows * (len(start) + 1)
    step = int(np.clip(device.total_bytes / _MEMORY_SHARE / path_bytes, 1, _LOCKSTEP_WIDTH))
    for first in range(0, len(problems), step):
        yield from _by_lbfgs(device, X, labels, problems[first : first + step], start)


def _by_lbfgs(
    device: Device, X: Rows, labels: HostArray, problems: Sequence[Problem], start: HostArray
) -> Iterator[Path]:
    weights = np.stack([problem.weights() for problem in problems])
    totals = weights.sum(axis=1)
    loss = StackedLogLoss(device, X, labels, weights / totals[:, None])
    # A finished path keeps its place, since reading the data is most of the cost.
    points = np.zeros((len(problems), *start.shape))

    def answer(asked: dict[int, HostArray]) -> dict[int, tuple[float, HostArray]]:
        for number, point in asked.items():
            points[number] = point.reshape(start.shape)
        values, gradients = loss(points)
        return {number: (float(values[number]), gradients[number].ravel()) for number in asked}

    def follow(problem: Problem, total_weight: float, ask: Loss) -> list[OptimizeResult]:
        return _follow(problem, total_weight, start, partial(lbfgs.optimum, ask))

    tasks = [partial(follow, *each) for each in zip(problems, totals, strict=True)]
    with one_blas_thread():
        by_problem = run_in_lockstep(tasks, answer)
    for problem, results in zip(problems, by_problem, strict=True):
        yield _checked(problem, start, results)


def _follow(
    problem: Problem, total_weight: float, start: HostArray, minimize: Callable[..., OptimizeResult]
) -> list[OptimizeResult]:
    results, point = [], start
    for settings in problem.settings:
        l2 = settings.penalty(start.shape, total_weight).l2
        results.append(minimize(l2, point, settings.tol, settings.max_iter))
        point = results[-1].x.reshape(start.shape)
        if _sklearn.LBFGS_CENTERS_INTERCEPTS and len(point) > 1 and settings.fit_intercept:
            point[:, -1] -= point[:, -1].mean()
    return results


def _checked(problem: Problem, start: HostArray, results: list[OptimizeResult]) -> Path:
    max_iter = problem.settings[0].max_iter
    n_iter = [_sklearn.check_lbfgs_result(result, max_iter) for result in results]
    return Path(np.stack([result.x.reshape(start.shape) for result in results]), n_iter)


def _by_newton(
    device: Device, X: Rows, labels: HostArray, problem: Problem, start: HostArray
) -> Path:
    own = X if isinstance(X, Streamed | CsrMatrix) else X.copy()  # which the solver centres
    loss = LogLoss(device, own, labels, problem.weights())
    solutions = logistic_solvers.solve_path(problem.settings, loss, start)
    for settings, solution in zip(problem.settings, solutions, strict=True):
        if not solution.converged:
            _sklearn.warn_unconverged(settings.solver, settings.max_iter, solution.objective)
    return Path(np.stack([each.point for each in solutions]), [each.n_iter for each in solutions])
