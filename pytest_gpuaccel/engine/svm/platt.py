"""Platt's sigmoid from scores to probabilities, on the folds that libsvm would draw."""

from __future__ import annotations

import numpy as np
from scipy.special import expit

from pytest_gpuaccel.device.arrays import HostArray

FOLDS = 5
# As in Lin, Lin and Weng (2007), whose steps libsvm takes.
_MAX_STEPS, _MAX_HALVINGS, _TOLERANCE, _RIDGE, _ENOUGH_GAIN = 100, 34, 1e-5, 1e-12, 1e-4
_WORD = 1 << 32


def shuffled(size: int, seed: int) -> HostArray:
    """Fisher and Yates's shuffle, by Lemire's draws from the Mersenne Twister."""
    generator, order, place = np.random.RandomState(seed), list(range(size)), 0
    while place < size:
        for word in generator.randint(_WORD, size=size - place, dtype=np.uint32).tolist():
            left = size - place
            offset, rest = divmod(word * left, _WORD)
            if rest >= _WORD % left:
                order[place], order[place + offset] = order[place + offset], order[place]
                place += 1
    return np.array(order)


def sigmoid(scores: HostArray, is_positive: HostArray) -> HostArray:
    """The `a` and `b` for which `expit(-(a * score + b))` is the chance of the positive class."""
    positives = np.count_nonzero(is_positive)
    negatives = len(scores) - positives
    goals = np.where(is_positive, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    inputs = np.array([scores, np.ones(len(scores))])

    def loss(point: HostArray) -> float:
        odds = point @ inputs
        return float(goals @ odds + np.logaddexp(0, -odds).sum())

    point = np.array([0, np.log((negatives + 1) / (positives + 1))])
    value = loss(point)
    for _ in range(_MAX_STEPS):
        odds = point @ inputs
        chances = expit(-odds)
        gradient = inputs @ (goals - chances)
        if abs(gradient).max() < _TOLERANCE:
            break
        (a, b), (_, c) = (inputs * (chances * expit(odds))) @ inputs.T + _RIDGE * np.eye(2)
        move = np.array([[-c, b], [b, -a]]) @ gradient / (a * c - b * b)
        for halvings in range(_MAX_HALVINGS):
            trial = point + move / 2**halvings
            if (new := loss(trial)) < value + _ENOUGH_GAIN * (gradient @ move) / 2**halvings:
                point, value = trial, new
                break
        else:
            break
    return point
