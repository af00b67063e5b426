import numpy as np
from scipy import sparse
from sklearn.random_projection import SparseRandomProjection
from traits import Traits

_SHARED = {
    "min_material_faults": 1,
    # The tests of sparse input give every method rows of the same width.
    "dense_methods": ("inverse_transform",),
    "exempt": {"test_a_fit_to_other_data_is_caught": "it learns only the shape"},
}

TRAITS = {
    "GaussianRandomProjection": Traits(**_SHARED),
    "SparseRandomProjection": Traits(learned=lambda model: model.components_.data, **_SHARED),
}


def use_kernels():
    X = sparse.random(41, 90, density=0.2, format="csr", dtype=np.float32, random_state=0)
    SparseRandomProjection(70, density=0.6, random_state=0).fit_transform(X)
