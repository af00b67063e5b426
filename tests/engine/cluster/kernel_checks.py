from unittest import mock

import numpy as np
from function_parity import same_on_gpu
from hard_data import hard_data
from kernel_forms import PRECISIONS, checks
from parity import Pair
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import (
    DBSCAN,
    HDBSCAN,
    AgglomerativeClustering,
    KMeans,
    MiniBatchKMeans,
    kmeans_plusplus,
)
from spatial import tree_at_any_size

from pytest_gpuaccel.engine.cluster import (
    kmeans_init,
    linkage,
    lloyd_step,
    minibatch_updates,
    mst,
    prim,
)
from pytest_gpuaccel.engine.neighbors import TREE_METRICS

TOLERANCE = {"float32": 2e-4, "float64": 1e-9}


@checks("find_core_samples", "union_core_samples", "find_roots", "assign_border_samples")
def dbscan_on_points(backend, device):
    X = hard_data("heavy tails", 301, 2).X
    X[-3:] = 0  # core samples for the last block
    labels = Pair(DBSCAN(0.3), backend, 0).call("fit_predict", X, sample_weight=np.arange(301) % 3)
    assert labels.max() > 2


@checks("dbscan_tree", variants=range(len(TREE_METRICS)))
def dbscan_on_a_tree(backend, device, variant):
    X, name = hard_data("heavy tails", 301, 2).X / 9, TREE_METRICS[variant]
    with tree_at_any_size():
        for eps in (0.03, 0.2):
            Pair(DBSCAN(eps, metric=name, p=3), backend, 0).call("fit", X.clip(-1.5, 1.5))


@checks("prim_mst_sparse", "union_light_edges")
def prims_order_on_a_graph(backend, device):
    """In several launches."""
    X = hard_data("heavy tails", 1030, 2).X
    with (
        tree_at_any_size(),
        mock.patch.object(mst, "ALL_PAIRS_POINTS", 0),
        mock.patch.object(prim, "_LAUNCH_WORK", 100_000),
    ):
        Pair(HDBSCAN(copy=True), backend, 1e-12).call("fit", X)


@checks("dbscan_precomputed", "prim_mst", dtypes=PRECISIONS)
def clusters_of_precomputed_distances(backend, device, dtype):
    X = hard_data("heavy tails", 261, 2).X
    for model in (DBSCAN(0.3), HDBSCAN(copy=True)):
        pair = Pair(model.set_params(metric="precomputed"), backend, 1e-12)
        assert pair.call("fit_predict", cdist(X, X).astype(dtype)).max() > 0


@checks(
    *("nearest_centers", "sum_rows_by_label", "update_centers", "row_distances"),
    dtypes=PRECISIONS,
    variants=range(2),
)
def lloyd_iterations(backend, device, dtype, variant):
    for n_rows, n_features, n_clusters in ((531, 131, 3), (270, 9, 131)):
        X = hard_data("imbalance", n_rows, n_features, dtype=dtype).X
        pair = Pair(
            KMeans(n_clusters, init=X[:n_clusters] * 0.9, max_iter=2), backend, TOLERANCE[dtype]
        )
        with (
            mock.patch.object(lloyd_step, "MIN_HALF_SCORES", 0 if variant else 1 << 30),
            mock.patch.object(device, "has_slow_float64", bool(variant)),
        ):
            pair.call("fit", X, sample_weight=np.arange(n_rows) % 4 + 1)
        pair.call("transform", X[:41] + 1)


@checks("round_rows", "nearest_centers_half", dtypes=PRECISIONS)
def labels_by_float16(backend, device, dtype):
    X = hard_data("heavy tails", 270, 37, dtype=dtype).X
    pair = Pair(KMeans(70, init=X[:70] * 0.9, max_iter=2), backend, TOLERANCE[dtype])
    with mock.patch.object(lloyd_step, "MIN_HALF_SCORES", 0):
        pair.call("fit", X)


@checks("merge_reciprocal", "nn_chain", variants=range(len(linkage.LINKAGES)))
def merges_in_rounds_and_by_the_chain(backend, device, variant):
    """The second input has ties, so the chain does it all, in several launches."""
    model = AgglomerativeClustering(5, linkage=linkage.LINKAGES[variant], compute_distances=True)
    X = np.random.default_rng(0).normal(size=(301, 3))
    with mock.patch.object(linkage, "_CHAIN_WORK", 30_000):
        Pair(model, backend, 1e-13).call("fit", X)
        Pair(model, backend, 0).call("fit", X.round(1))


@checks("update_minibatch_centers", dtypes=PRECISIONS)
def minibatch_steps(backend, device, dtype):
    X = hard_data("imbalance", 531, 37, dtype=dtype).X
    model = MiniBatchKMeans(11, init=X[:11] * 0.9, max_iter=2, tol=1e-9, random_state=0)
    with mock.patch.object(minibatch_updates, "MAX_FUSED_STEP_WORK", 0):
        Pair(model, backend, TOLERANCE[dtype]).call("fit", X, sample_weight=np.arange(531) % 4 + 1)


@checks("take_minibatch_steps", dtypes=PRECISIONS)
def minibatch_steps_in_one_launch(backend, device, dtype):
    """With more rows, more columns and more clusters than a block has threads, in turn."""
    for n_rows, n_columns, n_clusters in ((301, 3, 2), (13, 301, 3), (263, 2, 259)):
        X = hard_data("imbalance", n_rows, n_columns, dtype=dtype).X
        model = MiniBatchKMeans(n_clusters, init=X[:n_clusters] * 0.9, max_iter=2, random_state=0)
        pair = Pair(model.set_params(tol=1e-9, reassignment_ratio=0), backend, TOLERANCE[dtype])
        pair.call("fit", X, sample_weight=np.arange(n_rows) % 4 + 1)
        pair.call("partial_fit", X, sample_weight=np.arange(n_rows) % 3)


@checks("candidate_potentials", "draw_candidates", dtypes=PRECISIONS)
def seeding(backend, device, dtype):
    """With more trials than a row's threads, and with chunks of more rows than a block."""
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(583, 11)).astype(dtype), rng.integers(3, size=583)
    for rows, n_trials, max_chunks in ((X, 11, 2), (sparse.csr_array(X * (X > 0)), None, 9)):
        with mock.patch.object(kmeans_init, "_MAX_CHUNKS", max_chunks):
            given = {"sample_weight": weights, "random_state": 0, "n_local_trials": n_trials}
            same_on_gpu(backend, 0, kmeans_plusplus, rows, 6, **given)


@checks("lloyd_runs", dtypes=PRECISIONS)
def runs_side_by_side(backend, device, dtype):
    """With fewer and more sums than threads, and each of the three ways to stop."""
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(301, 37)).astype(dtype), rng.uniform(0.5, 2, 301)
    for columns, parameters in ((3, {"tol": 0}), (3, {"tol": 0.01}), (37, {"max_iter": 2})):
        model = KMeans(7, n_init=3, random_state=0, **parameters)
        pair = Pair(model, backend, 1e3 * np.finfo(dtype).eps)
        pair.call("fit", X[:, :columns], sample_weight=weights)
