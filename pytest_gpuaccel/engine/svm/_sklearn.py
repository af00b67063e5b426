"""This family's use of scikit-learn's private names, and what differs between its releases."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from pytest_gpuaccel.compat.sklearn_private import Array, csr
from pytest_gpuaccel.compat.swapping import replaced, swapped

# The attributes whose size is the number of support vectors; and all that the solver sets.
LIBSVM_SUPPORT = ("support_", "support_vectors_", "dual_coef_", "_dual_coef_")
LIBSVM_SOLUTION = (
    *LIBSVM_SUPPORT,
    *("_n_support", "intercept_", "_intercept_", "_probA", "_probB"),
    *("fit_status_", "n_iter_", "_num_iter"),
)


class LibsvmFit(NamedTuple):
    support: Array
    vectors: Any
    counts: Array
    coefficients: Array
    intercepts: Array
    sigmoids: Array
    steps: Array
    timed_out: bool


class LibsvmState(NamedTuple):
    """What libsvm predicts from. A pair's decision is positive for its first class."""

    is_sparse: bool
    gamma: float
    counts: Array
    # Flattened.
    coefficients: Array
    intercepts: Array
    sigmoids: Array


def fit_libsvm_with(
    train: Callable[[Array, Array, int | None], LibsvmFit],
    model: Any,
    shape: tuple[int, int],
    y: Array,
    sample_weight: Any,
    gamma: float,
    generator: np.random.RandomState,
) -> None:
    """The stock fit, for its checks, its warnings and its attributes, around another solver.

    `train` takes the targets as numbers, the weights, and a seed if probabilities are wanted.
    """

    def detour(_: Array, y: Array, weights: Array, *__: Any, random_seed: int) -> None:
        wants_chances = getattr(model, "_effective_probability", model.probability)
        with replaced(model, kernel=kernel):
            found = train(y, weights, random_seed if wants_chances else None)
        model.support_, model.support_vectors_ = found.support, found.vectors
        model._n_support, model._num_iter = found.counts, found.steps
        model.dual_coef_, model.intercept_ = found.coefficients, found.intercepts
        model._probA, model._probB = map(np.array, found.sigmoids)
        model.fit_status_ = int(found.timed_out)
        model._warn_from_fit_status()

    kernel = model.kernel
    with (
        replaced(model, kernel="linear", gamma=gamma, random_state=generator),
        swapped(model, {"_dense_fit": detour}),
    ):
        model.fit(np.zeros((shape[0], 1)), y, sample_weight)
    model.shape_fit_, model._sparse = shape, sparse.issparse(model.support_vectors_)
    if model._sparse:
        rows = len(model.classes_) - 1 if hasattr(model, "classes_") else 1
        model.dual_coef_ = _with_every_entry(model.dual_coef_, rows)
        model._dual_coef_ = _with_every_entry(model._dual_coef_, rows)


def _with_every_entry(values: Array, rows: int) -> Any:
    """libsvm reads a sparse matrix's `data` as the whole of it, zeros included."""
    width = values.shape[1]
    if not width:
        return csr((np.empty(0), np.empty(0, np.int32), np.zeros(2, np.int32)), (1, 0))
    columns = np.tile(np.arange(width), rows)
    starts = np.arange(rows + 1.0) * width  # floats, for which SciPy keeps stock's 64-bit indices
    return csr((values.ravel(), columns, starts), (rows, width))


def libsvm_state(model: Any) -> LibsvmState:
    coefficients = model._dual_coef_.data if model._sparse else model._dual_coef_
    return LibsvmState(
        model._sparse,
        model._gamma,
        model._n_support,
        np.ravel(coefficients),
        model._intercept_,
        np.array([model._probA, model._probB]),
    )


def check_liblinear_settings(model: Any, X: Any) -> None:
    """Raise where liblinear has no solver for this loss, penalty and `dual`."""
    from sklearn.svm._base import _get_liblinear_solver_type
    from sklearn.svm._classes import _validate_dual_parameter

    penalty = model.penalty if is_classifier(model) else "l2"
    dual = _validate_dual_parameter(model.dual, model.loss, penalty, "ovr", X)
    _get_liblinear_solver_type("ovr", penalty, model.loss, dual)
