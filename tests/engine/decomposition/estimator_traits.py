import numpy as np
from releases import RELEASE
from scipy import sparse
from sklearn.decomposition import NMF, IncrementalPCA
from traits import ITERATIVE_TOLERANCE, Traits

_LARGE_SPARSE = "test_a_matrix_of_16_gb_when_dense_fits_in_a_small_pool"
_LARGE_DENSE = "test_a_fit_takes_at_most_two_and_a_half_times_its_input"
_UNCONVERTED = "boolean", "nullable", "object"


def _many_projections(model, X, y):
    """So many that a quarter of their memory holds a small model too."""
    return (np.tile(np.asarray(X)[:, : model.n_components], (4, 1)),)


_WIDE_START_RAISES = {"test_8_rows_of_50_columns_give_sklearns_results": "scikit-learn raises"}

TRAITS = {
    "PCA": Traits(exempt={_LARGE_SPARSE: "it falls back at that width"}),
    # With `copy=False`, `fit_transform` falls back.
    "IncrementalPCA": Traits(
        fixed=("copy",),
        dense_methods=("inverse_transform", "partial_fit"),
        max_rows=20_000,
        exempt={_LARGE_SPARSE: "its batches are made dense, as in scikit-learn"},
    ),
    # Where zero eigenvalues are left out, float32's rounding decides how many there are.
    "KernelPCA": Traits(
        {"kernel": "cosine", "fit_inverse_transform": True},
        fixed=("n_components", "remove_zero_eig"),
        arguments={"inverse_transform": _many_projections},
        learned=lambda model: model.eigenvectors_,
        dense_methods=("inverse_transform",),
        sparse_parameters={"fit_inverse_transform": False},
        max_rows=500,
        exempt=dict.fromkeys((_LARGE_SPARSE, _LARGE_DENSE), "it holds a value for each pair")
        | dict.fromkeys(_UNCONVERTED, "scikit-learn's fit_transform solves for the raw input"),
    ),
    # With no `tol`, it takes all its iterations and does not warn.
    "NMF": Traits(
        {"max_iter": 9, "tol": 0},
        prepare=abs,
        tolerance=ITERATIVE_TOLERANCE,
        dense_methods=("inverse_transform",),
        max_rows=50_000,
        exempt={"test_every_row_wise_method": "all rows stop together, so all of W is held"}
        | (_WIDE_START_RAISES if RELEASE in ((1, 7), (1, 8)) else {}),
    ),
}


def use_kernels():
    X = sparse.random(301, 270, density=0.03, format="csr", dtype=np.float32, random_state=0)
    NMF(3, init="random", max_iter=2, tol=0, random_state=0).fit(X)
    NMF(3, init="random", solver="mu", beta_loss=1, max_iter=1, tol=0, random_state=0).fit(X)
    IncrementalPCA(3).fit(np.random.default_rng(0).normal(size=(301, 5)) * np.logspace(0, 9, 5))
