import numpy as np
from sklearn.linear_model import Lasso
from traits import ITERATIVE_TOLERANCE, Traits

_LARGE_SPARSE = "test_a_matrix_of_16_gb_when_dense_fits_in_a_small_pool"
_DESCENT = Traits(
    {"alpha": 0.1, "max_iter": 10_000},
    ignore_in_float32=("n_iter_", "dual_gap_"),
    tolerance=ITERATIVE_TOLERANCE,
)

TRAITS = {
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
