from dataclasses import replace

import numpy as np
from releases import RELEASE
from sklearn.linear_model import Lasso, LassoCV
from traits import ITERATIVE_TOLERANCE, Traits

_LARGE_SPARSE = "test_a_matrix_of_16_gb_when_dense_fits_in_a_small_pool"
_DESCENT = Traits(
    {"alpha": 0.1, "max_iter": 10_000},
    ignore_in_float32=("n_iter_", "dual_gap_"),
    tolerance=ITERATIVE_TOLERANCE,
)
_FEW_ALPHAS = {"alphas" if RELEASE >= (1, 7) else "n_alphas": 3}
_PATHS = replace(_DESCENT, parameters={**_FEW_ALPHAS, "cv": 2, "eps": 0.05, "max_iter": 10_000})
if RELEASE < (1, 8):  # at the largest alpha, rounding then decides between one sweep and two
    _PATHS = replace(_PATHS, ignore=("n_iter_",))
_LOGISTIC_PATH = {"alphas": [30.0, 1.0]} if RELEASE >= (1, 10) else {"Cs": [0.03, 1.0]}
if (1, 8) <= RELEASE < (1, 10):  # which warn of these defaults
    _LOGISTIC_PATH |= {"l1_ratios": (0,), "use_legacy_attributes": False}

TRAITS = {
    "ElasticNetCV": _PATHS,
    "LassoCV": _PATHS,
    "LogisticRegressionCV": Traits(
        {**_LOGISTIC_PATH, "cv": 2, "scoring": "accuracy"},
        tolerance=ITERATIVE_TOLERANCE,
        ignore_in_float32=("n_iter_",),
    ),
    "ElasticNet": _DESCENT,
    "Lasso": _DESCENT,
    "LogisticRegression": Traits(tolerance=ITERATIVE_TOLERANCE, ignore_in_float32=("n_iter_",)),
    "RidgeCV": Traits(
        exempt={
            _LARGE_SPARSE: "it needs the square of the rows, as scikit-learn does",
            "big-endian": "scikit-learn keeps that byte order in what it learns",
        }
    ),
}


def use_kernels():
    X = np.random.default_rng(0).normal(size=(33, 1111))
    Lasso(0.1, max_iter=1).fit(X, X[:, 0])
    LassoCV(**_PATHS.parameters).fit(X[:, :37], X[:, 0])
