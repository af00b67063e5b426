"""SVC and SVR as dual problems, and their solutions in the layout that libsvm predicts from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.svm import platt
from pytest_gpuaccel.engine.svm.dual import Problem, Solution

Solver = Callable[[Iterable[Problem]], Iterator[Solution]]


class Machine(NamedTuple):
    # The support vectors' rows, class by class; and how many each class has.
    support: HostArray
    counts: HostArray
    # A support vector's coefficient against each other class, in their order.
    coefficients: HostArray
    # These have a value for each pair of classes. `sigmoids` is two such rows, or two empty ones.
    intercepts: HostArray
    steps: HostArray
    sigmoids: HostArray
    # Of any problem, the folds' included.
    most_steps: int


def regress(
    solve: Solver, rows: HostArray, y: HostArray, costs: HostArray, epsilon: float
) -> Machine:
    """Each row has two variables: for the lower edge of its tube, and for the upper."""
    y, costs, zeros = y[rows], costs[rows], np.zeros(len(rows))
    halves = (rows, rows), (y - epsilon, y + epsilon), (zeros, -costs), (costs, zeros)
    (found,) = solve([Problem(*map(np.concatenate, halves))])
    coefficients = found.coefficients.reshape(2, -1).sum(axis=0)
    used = np.flatnonzero(coefficients)
    return Machine(
        rows[used],
        np.full(2, len(used)),
        coefficients[None, used],
        np.array([found.intercept]),
        np.array([found.steps]),
        np.empty((2, 0)),
        found.steps,
    )


def classify(
    solve: Solver, rows: HostArray, labels: HostArray, costs: HostArray, seed: int | None
) -> Machine:
    """One against one. With a seed, also the sigmoids that give probabilities."""
    rows = rows[np.argsort(labels[rows], kind="stable")]
    _, starts = np.unique(labels[rows], return_index=True)
    groups = np.split(rows, starts[1:])
    pairs = list(combinations(range(len(groups)), 2))

    def problems() -> Iterator[Problem]:
        for i, j in pairs:
            yield _separation(groups[i], groups[j], costs)
            if seed is not None:
                yield from _folds(groups[i], groups[j], costs, seed)

    coefficients, solutions = np.zeros((len(groups) - 1, len(costs))), solve(problems())
    intercepts, steps = np.empty(len(pairs)), np.empty(len(pairs), np.int64)
    sigmoids, most_steps = np.empty((2, 0 if seed is None else len(pairs))), 0
    for pair, (i, j) in enumerate(pairs):
        found, *folds = islice(solutions, 1 if seed is None else 1 + platt.FOLDS)
        coefficients[j - 1, groups[i]] = found.coefficients[: len(groups[i])]
        coefficients[i, groups[j]] = found.coefficients[len(groups[i]) :]
        intercepts[pair], steps[pair] = found.intercept, found.steps
        most_steps = max(most_steps, *(each.steps for each in (found, *folds)))
        if folds:
            held_rows, decisions = map(np.concatenate, zip(*map(_held_out, folds), strict=True))
            sigmoids[:, pair] = platt.sigmoid(decisions, labels[held_rows] == labels[groups[i][0]])
    is_used = np.count_nonzero(coefficients, axis=0) > 0
    support, counts = rows[is_used[rows]], np.array([is_used[each].sum() for each in groups])
    by_vector = np.ascontiguousarray(coefficients[:, support])
    return Machine(support, counts, by_vector, intercepts, steps, sigmoids, most_steps)


def _separation(
    positive: HostArray, negative: HostArray, costs: HostArray, held_out: HostArray | None = None
) -> Problem:
    """Held-out rows have no target and cannot move, so their gradients are their scores."""
    parts = (positive, negative) if held_out is None else (positive, negative, held_out)
    rows = np.concatenate(parts)
    signs = np.repeat([1.0, -1.0, 0.0][: len(parts)], list(map(len, parts)))
    own = costs[rows]
    return Problem(rows, signs, np.where(signs < 0, -own, 0), np.where(signs > 0, own, 0))


def _folds(first: HostArray, second: HostArray, costs: HostArray, seed: int) -> Iterator[Problem]:
    """In these, libsvm takes the second class as the positive one."""
    order = platt.shuffled(len(first) + len(second), seed)
    rows, is_first = np.append(first, second)[order], order < len(first)
    for fold in range(platt.FOLDS):
        kept = np.ones(len(rows), bool)
        kept[fold * len(rows) // platt.FOLDS : (fold + 1) * len(rows) // platt.FOLDS] = False
        yield _separation(rows[kept & ~is_first], rows[kept & is_first], costs, rows[~kept])


def _held_out(fold: Solution) -> tuple[HostArray, HostArray]:
    """The rows, and their scores for the first class."""
    signs = fold.problem.targets
    has_one_class = not signs.min() < 0 < signs.max()
    intercept = np.sign(signs.sum()) if has_one_class else fold.intercept
    return fold.problem.rows[signs == 0], -(fold.gradients[signs == 0] + intercept)
