import numpy as np
from hard_data import hard_data
from kernel_forms import PRECISIONS, checks
from parity import Pair
from scipy import sparse
from sklearn.decomposition import NMF, IncrementalPCA


@checks("sweep_coordinates", "end_sweep", dtypes=PRECISIONS)
def nmf_by_coordinate_descent(backend, device, dtype):
    model = NMF(3, init="random", tol=0.05, alpha_W=0.001, l1_ratio=0.5, random_state=0)
    pair = Pair(model, backend, 1000 * np.finfo(dtype).eps)
    pair.call("fit_transform", hard_data("imbalance", 301, 7, dtype=dtype).X)
    assert pair.gpu.n_iter_ > 1


@checks("sampled_products", dtypes=PRECISIONS)
def nmf_of_sparse_counts(backend, device, dtype):
    model = NMF(5, init="random", solver="mu", beta_loss=1, max_iter=2, tol=0, random_state=0)
    X = sparse.csr_array(hard_data("empty rows", 41, 19, dtype=dtype).X)
    Pair(model, backend, 1000 * np.finfo(dtype).eps).call("fit_transform", X)


@checks("triangulate_batches", "absorb_batches")
def incremental_pca_of_unscaled_columns(backend, device):
    X = np.random.default_rng(0).normal(size=(420, 7)) * np.logspace(0, 7, 7)
    Pair(IncrementalPCA(5), backend, 1e-8).call("fit", X)
