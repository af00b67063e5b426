"""This family's use of scikit-learn's private names, and what differs between its releases."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pytest_gpuaccel.compat.sklearn_private import RELEASE, Array
from pytest_gpuaccel.compat.swapping import replaced, swapped

MIXTURE_KEEPS_FLOAT32 = RELEASE >= (1, 7)
MIXTURE_SCORES_IN_PYTHON_FLOATS = RELEASE >= (1, 8)


def fit_mixture(
    model: Any,
    X: Array,
    generator: np.random.RandomState,
    start: Callable[[], None],
    expect: Callable[[], Any],
    maximise: Callable[[], None],
) -> None:
    """The stock loop, with its restarts, its printing and its warning, around our three steps."""
    first = {"_initialize_parameters": lambda *_, **__: start()}
    expectation = {"_e_step": lambda *_, **__: (expect(), np.zeros((1, 1)))}
    maximisation = {"_m_step": lambda *_, **__: maximise()}
    is_warm = model.warm_start and hasattr(model, "converged_")
    required = expectation | ({} if is_warm else first) | (maximisation if model.max_iter else {})
    with replaced(model, random_state=generator), swapped(model, required, first | maximisation):
        model.fit_predict(X)


def precision_factors(
    covariance_type: str, covariances: Any = None, precisions: Any = None
) -> Array:
    from sklearn.mixture import _gaussian_mixture as mixture

    if precisions is None:
        return mixture._compute_precision_cholesky(covariances, covariance_type)
    namespace = {"xp": np} if RELEASE >= (1, 8) else {}
    return mixture._compute_precision_cholesky_from_precisions(
        precisions, covariance_type, **namespace
    )


MIXTURE_CLOCKS = ("_init_prev_time", "_iter_prev_time")


def mixture_parameter_count(model: Any) -> int:
    return model._n_parameters()
