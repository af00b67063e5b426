from unittest import mock

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN, HDBSCAN, AgglomerativeClustering, MiniBatchKMeans
from spatial import tree_at_any_size
from traits import Traits

from pytest_gpuaccel.engine.cluster import mst

_EXEMPT = {
    "test_editing_a_fitted_attribute_changes_the_next_result": "it has only fits",
    "test_a_matrix_of_16_gb_when_dense_fits_in_a_small_pool": "it has only fits",
    "test_a_fit_takes_at_most_two_and_a_half_times_its_input": "the search's mask is larger",
}


def _truncate_to(n_rows):
    """Shorten small data for the emulator. The large data of the GPU's own tests stays whole."""
    return lambda X: X[:n_rows] if len(X) < 1000 else X


TRAITS = {
    "AgglomerativeClustering": Traits(
        {"compute_distances": True},
        prepare=_truncate_to(60),
        takes_sparse=False,
        max_rows=2000,
        exempt=_EXEMPT
        | {"test_a_fit_takes_at_most_two_and_a_half_times_its_input": "it holds all the distances"},
    ),
    "MiniBatchKMeans": Traits({"max_iter": 2, "batch_size": 50}, max_rows=5000),
    "SpectralClustering": Traits(
        {"gamma": 0.2, "n_init": 2},
        prepare=_truncate_to(60),
        judged=True,
        max_rows=300,
        exempt=_EXEMPT
        | {
            "test_a_fit_takes_at_most_two_and_a_half_times_its_input": "it holds all the affinities"
        },
    ),
    "DBSCAN": Traits({"eps": 1.7}, max_rows=5000, exempt=_EXEMPT),
    "HDBSCAN": Traits(
        {"copy": True, "min_cluster_size": 3},
        prepare=_truncate_to(60),
        max_rows=2000,
        accepts=("infinity",),
        exempt=_EXEMPT
        | {"test_what_sklearn_refuses_gets_its_exception": "it labels rows with NaN"},
    ),
}


def use_kernels():
    X = np.random.default_rng(0).normal(size=(261, 3)).astype(np.float32)
    AgglomerativeClustering().fit(X)
    for rows in (X, sparse.csr_array(X)):
        MiniBatchKMeans(11, max_iter=2, batch_size=100, random_state=0).fit(rows)
    DBSCAN(0.5).fit(X, sample_weight=np.arange(len(X)) % 3)
    DBSCAN(0.5, metric="precomputed").fit(sparse.csr_array(cdist(X[:70], X[:70]).astype(X.dtype)))
    HDBSCAN(store_centers="both").fit(X[:70])
    with mock.patch.object(mst, "ALL_PAIRS_POINTS", 0):
        HDBSCAN().fit(X)
        with tree_at_any_size():
            HDBSCAN().fit(X[:99])
            DBSCAN(2.5).fit(X)
