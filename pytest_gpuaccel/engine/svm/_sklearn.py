"""This family's use of scikit-learn's private names, and what differs between its releases."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.svm import LinearSVC

from pytest_gpuaccel.compat.sklearn_private import csr
from pytest_gpuaccel.compat.swapping import replaced, swapped
from pytest_gpuaccel.device.arrays import HostArray

if TYPE_CHECKING:
    from sklearn.svm import SVC, SVR, LinearSVR, OneClassSVM

KernelSvm: TypeAlias = "SVC | SVR | OneClassSVM"

# The attributes whose size is the number of support vectors; and all that the solver sets.
LIBSVM_SUPPORT = ("support_", "support_vectors_", "dual_coef_", "_dual_coef_")
LIBSVM_SOLUTION = (
    *LIBSVM_SUPPORT,
    *("_n_support", "intercept_", "_intercept_", "_probA", "_probB"),
    *("fit_status_", "n_iter_", "_num_iter"),
)


class LibsvmFit(NamedTuple):
    """What libsvm's fit gives to scikit-learn."""

    support: HostArray
    # An array or a sparse matrix.
    vectors: Any
    n_support: HostArray
    coefficients: HostArray
    intercepts: HostArray
    sigmoids: HostArray
    n_iter: HostArray
    timed_out: bool


class LibsvmState(NamedTuple):
    """What libsvm predicts from. A pair's decision is positive for its first class."""

    is_sparse: bool
    gamma: float
    n_support: HostArray
    # Flattened.
    coefficients: HostArray
    intercepts: HostArray
    sigmoids: HostArray


def fit_libsvm_with(
    train: Callable[[HostArray, HostArray, int | None], LibsvmFit],
    model: KernelSvm,
    shape: tuple[int, ...],
    y: HostArray,
    sample_weight: object,
    gamma: float,
    generator: np.random.RandomState,
) -> None:
    """Run scikit-learn's fit, for its checks, warnings and attributes, around another solver.

    `train` takes the targets as numbers, the weights, and a seed if probabilities are wanted.
    """

    def dense_fit(
        _: HostArray, y: HostArray, weights: HostArray, *__: object, random_seed: int
    ) -> None:
        wants_probabilities = getattr(model, "_effective_probability", model.probability)
        with replaced(model, kernel=kernel):
            solution = train(y, weights, random_seed if wants_probabilities else None)
        model.support_, model.support_vectors_ = solution.support, solution.vectors
        model._n_support, model._num_iter = solution.n_support, solution.n_iter
        model.dual_coef_, model.intercept_ = solution.coefficients, solution.intercepts
        model._probA, model._probB = map(np.array, solution.sigmoids)
        model.fit_status_ = int(solution.timed_out)
        model._warn_from_fit_status()

    kernel = model.kernel
    with (
        replaced(model, kernel="linear", gamma=gamma, random_state=generator),
        swapped(model, {"_dense_fit": dense_fit}),
    ):
        model.fit(np.zeros((shape[0], 1)), y, sample_weight)
    model.shape_fit_, model._sparse = shape, sparse.issparse(model.support_vectors_)
    if model._sparse:
        n_rows = len(model.classes_) - 1 if hasattr(model, "classes_") else 1
        model.dual_coef_ = _with_every_entry(model.dual_coef_, n_rows)
        model._dual_coef_ = _with_every_entry(model._dual_coef_, n_rows)


def _with_every_entry(values: HostArray, n_rows: int) -> Any:
    """Return a CSR matrix that stores its zeros too, since libsvm reads `data` as all of it."""
    n_columns = values.shape[1]
    if not n_columns:
        return csr((np.empty(0), np.empty(0, np.int32), np.zeros(2, np.int32)), (1, 0))
    indices = np.tile(np.arange(n_columns), n_rows)
    # Floats, for which SciPy keeps the 64-bit indices that scikit-learn has.
    indptr = np.arange(n_rows + 1.0) * n_columns
    return csr((values.ravel(), indices, indptr), (n_rows, n_columns))


def libsvm_state(model: KernelSvm) -> LibsvmState:
    """Read a fitted model's private attributes."""
    coefficients = model._dual_coef_.data if model._sparse else model._dual_coef_
    return LibsvmState(
        model._sparse,
        model._gamma,
        model._n_support,
        np.ravel(coefficients),
        model._intercept_,
        np.array([model._probA, model._probB]),
    )


def check_liblinear_settings(model: LinearSVC | LinearSVR, X: object) -> None:
    """Raise where liblinear has no solver for this loss, penalty and `dual`."""
    from sklearn.svm._base import _get_liblinear_solver_type
    from sklearn.svm._classes import _validate_dual_parameter

    penalty = model.penalty if isinstance(model, LinearSVC) else "l2"
    dual = _validate_dual_parameter(model.dual, model.loss, penalty, "ovr", X)
    _get_liblinear_solver_type("ovr", penalty, model.loss, dual)
