"""Kernel SVMs as problems for smo.py, and their solutions in the layout that libsvm predicts from.

    classification   a variable for each row: target +1 in [0, C], or target -1 in [-C, 0]
    regression       two for each row: target y - epsilon in [0, C], and y + epsilon in [-C, 0]
    one class        one for each row: target 0 in [0, C], with a sum of nu times that of the Cs

C is the row's cost, which includes its weight.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.svm import platt
from pytest_gpuaccel.engine.svm.smo import Solution
from pytest_gpuaccel.engine.svm.working_sets import Problem

# `SmoSolver.solve`.
Solver = Callable[[Iterable[Problem]], Iterator[Solution]]


class FittedSvm(NamedTuple):
    """The support vectors, their coefficients and the intercepts."""

    # The support vectors' rows, class by class; and how many each class has.
    support: HostArray
    n_support: HostArray
    # A support vector's coefficient against each other class, in their order.
    coefficients: HostArray
    # These have a value for each pair of classes. `sigmoids` is two such rows, or two empty ones.
    intercepts: HostArray
    n_iter: HostArray
    sigmoids: HostArray
    # The most iterations of any problem, the folds' included.
    max_n_iter: int


def fit_regression(
    solve: Solver, rows: HostArray, y: HostArray, costs: HostArray, epsilon: float
) -> FittedSvm:
    """Fit an SVR to these rows. A row's coefficient is the sum of its two variables."""
    y, costs, zeros = y[rows], costs[rows], np.zeros(len(rows))
    halves = (rows, rows), (y - epsilon, y + epsilon), (zeros, -costs), (costs, zeros)
    (solution,) = solve([Problem(*map(np.concatenate, halves))])
    return _one_function(rows, solution.coefficients.reshape(2, -1).sum(axis=0), solution)


def fit_one_class(solve: Solver, rows: HostArray, weights: HostArray, nu: float) -> FittedSvm:
    """Fit a OneClassSVM to these rows. As in libsvm, the first ones begin with all of the sum."""
    costs, zeros = weights[rows], np.zeros(len(rows))
    # Accumulated one by one, since libsvm's rounding can leave one more row a tiny share.
    left = np.subtract.accumulate(np.append((costs * nu).cumsum()[-1], costs[:-1]))
    (solution,) = solve([Problem(rows, zeros, zeros, costs, left.clip(0, costs))])
    return _one_function(rows, solution.coefficients, solution)


def _one_function(rows: HostArray, coefficients: HostArray, solution: Solution) -> FittedSvm:
    used = np.flatnonzero(coefficients)
    return FittedSvm(
        rows[used],
        np.full(2, len(used)),
        coefficients[None, used],
        np.array([solution.intercept]),
        np.array([solution.n_iter]),
        np.empty((2, 0)),
        solution.n_iter,
    )


def fit_one_vs_one(
    solve: Solver, rows: HostArray, labels: HostArray, costs: HostArray, seed: int | None
) -> FittedSvm:
    """Fit each pair of classes. With a seed, also fit the sigmoids that give probabilities."""
    rows = rows[np.argsort(labels[rows], kind="stable")]
    _, starts = np.unique(labels[rows], return_index=True)
    groups = np.split(rows, starts[1:])
    pairs = list(combinations(range(len(groups)), 2))

    def problems() -> Iterator[Problem]:
        for i, j in pairs:
            yield _binary_problem(groups[i], groups[j], costs)
            if seed is not None:
                yield from _fold_problems(groups[i], groups[j], costs, seed)

    coefficients, solutions = np.zeros((len(groups) - 1, len(costs))), solve(problems())
    intercepts, n_iter = np.empty(len(pairs)), np.empty(len(pairs), np.int64)
    sigmoids, max_n_iter = np.empty((2, 0 if seed is None else len(pairs))), 0
    for pair, (i, j) in enumerate(pairs):
        solution, *folds = islice(solutions, 1 if seed is None else 1 + platt.N_FOLDS)
        coefficients[j - 1, groups[i]] = solution.coefficients[: len(groups[i])]
        coefficients[i, groups[j]] = solution.coefficients[len(groups[i]) :]
        intercepts[pair], n_iter[pair] = solution.intercept, solution.n_iter
        max_n_iter = max(max_n_iter, *(each.n_iter for each in (solution, *folds)))
        if folds:
            held_out = [_held_out_decisions(fold) for fold in folds]
            held_rows, decisions = map(np.concatenate, zip(*held_out, strict=True))
            is_first = labels[held_rows] == labels[groups[i][0]]
            sigmoids[:, pair] = platt.fit_sigmoid(decisions, is_first)
    is_used = np.count_nonzero(coefficients, axis=0) > 0
    support, n_support = rows[is_used[rows]], np.array([is_used[each].sum() for each in groups])
    by_vector = np.ascontiguousarray(coefficients[:, support])
    return FittedSvm(support, n_support, by_vector, intercepts, n_iter, sigmoids, max_n_iter)


def _binary_problem(
    positive: HostArray, negative: HostArray, costs: HostArray, held_out: HostArray | None = None
) -> Problem:
    """Return the problem of separating two sets of rows.

    Held-out rows get no target and cannot move, so that their gradients are their scores.
    """
    parts = (positive, negative) if held_out is None else (positive, negative, held_out)
    rows = np.concatenate(parts)
    signs = np.repeat([1.0, -1.0, 0.0][: len(parts)], list(map(len, parts)))
    bounds = costs[rows]
    return Problem(rows, signs, np.where(signs < 0, -bounds, 0), np.where(signs > 0, bounds, 0))


def _fold_problems(
    first: HostArray, second: HostArray, costs: HostArray, seed: int
) -> Iterator[Problem]:
    """Yield Platt scaling's folds, in which libsvm takes the second class as the positive one."""
    order = platt.permutation(len(first) + len(second), seed)
    rows, is_first = np.append(first, second)[order], order < len(first)
    for fold in range(platt.N_FOLDS):
        start, stop = (edge * len(rows) // platt.N_FOLDS for edge in (fold, fold + 1))
        is_training = np.ones(len(rows), bool)
        is_training[start:stop] = False
        positive, negative = rows[is_training & ~is_first], rows[is_training & is_first]
        yield _binary_problem(positive, negative, costs, rows[~is_training])


def _held_out_decisions(fold: Solution) -> tuple[HostArray, HostArray]:
    """Return a fold's held-out rows, and their decisions for the first class."""
    signs = fold.problem.targets
    has_one_class = not signs.min() < 0 < signs.max()
    intercept = np.sign(signs.sum()) if has_one_class else fold.intercept
    return fold.problem.rows[signs == 0], -(fold.gradients[signs == 0] + intercept)
