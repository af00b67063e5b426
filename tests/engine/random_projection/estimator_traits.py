import numpy as np
from scipy import sparse
from sklearn.random_projection import SparseRandomProjection
from traits import Traits

# They learn only the shape. The tests of sparse input give every method rows of the same width.
_SHARED = {"min_material_faults": 1, "dense_methods": ("inverse_transform",)}

TRAITS = {
    "GaussianRandomProjection": Traits(**_SHARED),
    "SparseRandomProjection": Traits(learned=lambda model: model.components_.data, **_SHARED),
}


def use_kernels():
    X = sparse.random(41, 90, density=0.2, format="csr", dtype=np.float32, random_state=0)
    SparseRandomProjection(70, density=0.6, random_state=0).fit_transform(X)
