"""Distances, kernels and the scores of clusterings; and scores of predictions.

`distances` computes a block of pairs, and `pairs` takes a function's matrices in and out.
"""

from pytest_gpuaccel.engine.metrics import (
    argmin,
    dispersion,
    distances,
    exact_expansions,
    expansion,
    names,
    paired,
    pairwise,
    silhouette,
    similarities,
)
from pytest_gpuaccel.engine.metrics.classification import accuracy
from pytest_gpuaccel.engine.metrics.regression import r2

__all__ = [
    "FUNCTIONS",
    "accuracy",
    "distances",
    "exact_expansions",
    "expansion",
    "names",
    "r2",
    "similarities",
]

FUNCTIONS = (
    *argmin.FUNCTIONS,
    *dispersion.FUNCTIONS,
    *paired.FUNCTIONS,
    *pairwise.FUNCTIONS,
    *silhouette.FUNCTIONS,
    *similarities.FUNCTIONS,
)
