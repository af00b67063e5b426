"""Seeded data of the kinds that real tables have, and that standard normal columns do not."""

from typing import NamedTuple

import numpy as np


class Data(NamedTuple):
    X: np.ndarray
    values: np.ndarray
    labels: np.ndarray
    # Rows of the same kind, which no model is fitted on.
    held_out: np.ndarray


def _rare_tail(rng, shape):
    return rng.random(shape) + 30 * (rng.random(shape) < 0.01)


def _heavy_tails(rng, shape):
    return rng.standard_t(1.5, shape)


def _skewed(rng, shape):
    return rng.exponential(size=shape)


def _ties(rng, shape):
    return rng.poisson(2, shape)[rng.integers(shape[0] * 2 // 3, size=shape[0])].astype(float)


def _empty_rows(rng, shape):
    is_stored = (rng.random(shape) < 0.6) & (rng.random((shape[0], 1)) < 0.8)
    return rng.lognormal(size=shape) * is_stored


def _scales(rng, shape):
    return (rng.random(shape) + 2) * np.logspace(-3, 3, shape[1])


_COLUMNS = {
    "rare tail": _rare_tail,
    "heavy tails": _heavy_tails,
    "imbalance": _skewed,
    "ties": _ties,
    "empty rows": _empty_rows,
    "scales": _scales,
}
KINDS = tuple(_COLUMNS)


def hard_data(kind, rows, columns, *, classes=2, dtype=np.float64, held_out=40, seed=0):
    """The targets depend on up to five columns, spread over the width, whatever their scales."""
    rng = np.random.default_rng(seed)
    X = _COLUMNS[kind](rng, (rows + held_out, columns))
    used = X[:rows, :: -(-columns // 5)]
    signal = (used - used.mean(axis=0)) / used.std(axis=0) @ rng.uniform(0.5, 1.5, used.shape[1])
    values = signal + rng.laplace(size=rows) / 2
    shares = np.arange(1, classes) / classes
    cuts = np.quantile(values, 0.9 + shares / 10 if kind == "imbalance" else shares)
    X = X.astype(dtype)
    return Data(X[:rows], values, np.digitize(values, cuts), X[rows:])
