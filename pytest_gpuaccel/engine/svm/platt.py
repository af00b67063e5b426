"""Platt scaling, which turns an SVM's scores into probabilities, on the folds that libsvm draws.

It fits `p = 1 / (1 + exp(A * score + B))` to held-out scores, by minimising the cross-entropy

    -sum(t * log(p) + (1 - t) * log(1 - p))

where t is `(n_positive + 1) / (n_positive + 2)` for a positive sample, and `1 / (n_negative + 2)`
for a negative one. The steps are libsvm's: Newton's, with backtracking (Lin, Lin and Weng, 2007).
"""

from __future__ import annotations

import numpy as np
from scipy.special import expit

from pytest_gpuaccel.device.arrays import HostArray

N_FOLDS = 5
# As in libsvm.
_MAX_STEPS, _MAX_HALVINGS, _TOLERANCE = 100, 34, 1e-5
# What is added to the Hessian's diagonal, and the fraction of the slope that a step must realise.
_SIGMA, _ARMIJO = 1e-12, 1e-4
_WORD = 1 << 32


def permutation(size: int, seed: int) -> HostArray:
    """Return libsvm's order: a Fisher-Yates shuffle, by Lemire's draws from a Mersenne Twister."""
    generator, order, position = np.random.RandomState(seed), list(range(size)), 0
    while position < size:
        for word in generator.randint(_WORD, size=size - position, dtype=np.uint32).tolist():
            n_left = size - position
            offset, rest = divmod(word * n_left, _WORD)
            if rest >= _WORD % n_left:
                order[position], order[position + offset] = (
                    order[position + offset],
                    order[position],
                )
                position += 1
    return np.array(order)


def fit_sigmoid(scores: HostArray, is_positive: HostArray) -> HostArray:
    """Return the A and B for which p is the probability of the positive class."""
    n_positive = np.count_nonzero(is_positive)
    n_negative = len(scores) - n_positive
    targets = np.where(is_positive, (n_positive + 1) / (n_positive + 2), 1 / (n_negative + 2))
    inputs = np.array([scores, np.ones(len(scores))])

    def loss(point: HostArray) -> float:
        logits = point @ inputs
        return float(targets @ logits + np.logaddexp(0, -logits).sum())

    point = np.array([0, np.log((n_negative + 1) / (n_positive + 1))])
    value = loss(point)
    for _ in range(_MAX_STEPS):
        logits = point @ inputs
        probabilities = expit(-logits)
        gradient = inputs @ (targets - probabilities)
        if abs(gradient).max() < _TOLERANCE:
            break
        (a, b), (_, c) = (inputs * (probabilities * expit(logits))) @ inputs.T + _SIGMA * np.eye(2)
        step = np.array([[-c, b], [b, -a]]) @ gradient / (a * c - b * b)
        for halvings in range(_MAX_HALVINGS):
            trial = point + step / 2**halvings
            if (trial_value := loss(trial)) < value + _ARMIJO * (gradient @ step) / 2**halvings:
                point, value = trial, trial_value
                break
        else:
            break
    return point
