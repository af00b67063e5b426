from unittest import mock

import numpy as np
from function_parity import same_on_gpu
from hard_data import hard_data
from kernel_forms import PRECISIONS, checks
from parity import Pair
from sklearn.manifold import TSNE, SpectralEmbedding, trustworthiness
from sklearn.metrics import pairwise_distances

from pytest_gpuaccel.engine.manifold import eigensolvers


@checks(
    "binary_search_perplexity",
    "repulsive_forces",
    "tsne_gradient_step",
    dtypes=PRECISIONS,
    variants=range(3),
)
def first_steps_of_an_embedding(backend, device, dtype, variant):
    init = np.random.default_rng(0).normal(size=(261, variant + 1)).astype(dtype)
    # Only the exact method keeps float64. With no angle, the other's forces are exact too.
    method = "exact" if dtype == "float64" else "barnes_hut"
    model = TSNE(variant + 1, perplexity=5, angle=0, init=init, method=method, min_grad_norm=1e9)
    pair = Pair(model, backend, 2e-4)
    pair.gpu._N_ITER_CHECK = pair.cpu._N_ITER_CHECK = 1  # so each stage takes one step
    assert abs(pair.call("fit_transform", hard_data("imbalance", 261, 3).X) - init).max() > 0.5


@checks("rank_neighbors", dtypes=PRECISIONS)
def ranks(backend, device, dtype):
    X = hard_data("heavy tails", 37, 5).X
    given = pairwise_distances(X).astype(dtype)
    same_on_gpu(backend, 1e-14, trustworthiness, given, X[:, :2], metric="precomputed")


@checks("chebyshev_step")
def eigenvectors_of_a_sparse_graph(backend, device):
    X = np.random.default_rng(0).normal(size=(101, 3))
    pair = Pair(SpectralEmbedding(random_state=0), backend, 1e-9, ignore=("affinity_matrix_",))
    with mock.patch.object(eigensolvers, "WHOLE_SPECTRUM_ROWS", 0):
        pair.call("fit", X)
