"""This family's use of scikit-learn's private names, and what differs between its releases."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from pytest_gpuaccel.compat.sklearn_private import RELEASE
from pytest_gpuaccel.compat.swapping import replaced, swapped
from pytest_gpuaccel.device.arrays import HostArray

MIXTURE_KEEPS_FLOAT32 = RELEASE >= (1, 7)

if TYPE_CHECKING:
    from sklearn.mixture import GaussianMixture

MIXTURE_SCORES_IN_PYTHON_FLOATS = RELEASE >= (1, 8)
# The attributes that only `verbose` sets.
MIXTURE_CLOCKS = ("_init_prev_time", "_iter_prev_time")


def fit_mixture(
    model: GaussianMixture,
    X: HostArray,
    generator: np.random.RandomState,
    initialize: Callable[[], None],
    e_step: Callable[[], float],
    m_step: Callable[[], None],
) -> None:
    """Run scikit-learn's loop, with its restarts, printing and warning, around our three steps."""
    first = {"_initialize_parameters": lambda *_, **__: initialize()}
    expectation = {"_e_step": lambda *_, **__: (e_step(), np.zeros((1, 1)))}
    maximization = {"_m_step": lambda *_, **__: m_step()}
    is_warm = model.warm_start and hasattr(model, "converged_")
    required = expectation | ({} if is_warm else first) | (maximization if model.max_iter else {})
    with replaced(model, random_state=generator), swapped(model, required, first | maximization):
        model.fit_predict(X)


def precision_factors(
    covariance_type: str, covariances: HostArray | None = None, precisions: HostArray | None = None
) -> HostArray:
    """Return `precisions_cholesky_`, from the precisions if they are given."""
    from sklearn.mixture import _gaussian_mixture as mixture

    if precisions is None:
        return mixture._compute_precision_cholesky(covariances, covariance_type)
    namespace = {"xp": np} if RELEASE >= (1, 8) else {}
    return mixture._compute_precision_cholesky_from_precisions(
        precisions, covariance_type, **namespace
    )


def mixture_parameter_count(model: GaussianMixture) -> int:
    """Return the number of free parameters, for `aic` and `bic`."""
    return model._n_parameters()
