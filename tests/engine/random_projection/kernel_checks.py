import numpy as np
from hard_data import hard_data
from kernel_forms import PRECISIONS, checks
from parity import Pair
from scipy import sparse
from sklearn.random_projection import SparseRandomProjection


@checks("multiply_sparse_rows", dtypes=PRECISIONS)
def sparse_rows_on_sparse_components(backend, device, dtype):
    X = sparse.csr_array(hard_data("empty rows", 19, 75, dtype=dtype).X)
    model = SparseRandomProjection(70, density=0.6, dense_output=True, random_state=0)
    Pair(model, backend, 10 * np.finfo(dtype).eps).call("fit_transform", X)
