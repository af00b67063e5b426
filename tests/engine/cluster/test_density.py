import copy

import numpy as np
import pytest
from parity import Pair, assert_same, outcome, records
from scipy import sparse
from sklearn.base import clone
from sklearn.cluster import DBSCAN, HDBSCAN
from sklearn.datasets import make_blobs
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import kneighbors_graph
from verified import agreeing_on_the_gpu, judged

from pytest_gpuaccel import explain, profile
from pytest_gpuaccel.engine.cluster import mst, prim
from pytest_gpuaccel.engine.neighbors import search
from pytest_gpuaccel.engine.primitives import blocks

METRICS = {
    "euclidean": {},
    "manhattan": {"metric": "manhattan"},
    "chebyshev": {"metric": "chebyshev"},
    "minkowski": {"metric": "minkowski", "metric_params": {"p": 3}},
    "cosine": {"metric": "cosine"},
}
# Each is two more kernels for the emulator to compile.
every_metric = pytest.mark.parametrize(
    "metric",
    [
        pytest.param(name, marks=() if name in ("euclidean", "cosine") else pytest.mark.gpu)
        for name in METRICS
    ],
)


def blobs(n_rows=150, n_columns=4, dtype=np.float64, centers=4):
    return make_blobs(n_rows, n_columns, centers=centers, cluster_std=2, random_state=0)[0].astype(
        dtype
    )


def radius_for(X, **metric):
    """Return an `eps` that leaves core samples, border samples and noise."""
    distances = pairwise_distances(
        X, metric=metric.get("metric", "l2"), **metric.get("metric_params", {})
    )
    return float(np.quantile(np.sort(distances)[:, 4], 0.4)) * 1.001


def fit_like_sklearn(model, X, backend, **arguments):
    pair = Pair(model, backend, 1e-9)
    pair.call("fit_predict", X, **arguments)
    return pair.gpu


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 9000)
    monkeypatch.setattr(search, "_MAX_QUERIES", 70)


@pytest.fixture
def many_points(monkeypatch):
    monkeypatch.setattr(mst, "ALL_PAIRS_POINTS", 0)
    monkeypatch.setattr(prim, "_LAUNCH_WORK", 20_000)


@every_metric
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_dbscan_gives_sklearns_labels_block_by_block(metric, dtype, backend, small_blocks):
    X = blobs(dtype=dtype)
    model = fit_like_sklearn(
        DBSCAN(radius_for(X, **METRICS[metric]), **METRICS[metric]), X, backend
    )
    assert len(model.core_sample_indices_) < (model.labels_ >= 0).sum() < len(X)


def test_a_border_point_joins_the_first_cluster_that_reaches_it(backend):
    line = np.array([4, 4.2, 4.4, 4.6, 3, 2, 1.8, 1.6, 1.4])[:, None]
    for X in (line, line[::-1]):
        assert fit_like_sklearn(DBSCAN(1, min_samples=4), X, backend).labels_[4] == 0


@pytest.mark.parametrize(("eps", "clusters"), [(1, 1), (np.nextafter(1, 0), 40)])
def test_a_pair_exactly_on_the_radius_is_within_it(eps, clusters, backend):
    X = 1000 + np.random.default_rng(0).permutation(40).astype(np.float32)[:, None]
    assert fit_like_sklearn(DBSCAN(eps, min_samples=1), X, backend).labels_.max() + 1 == clusters


def test_weights_of_any_sign_make_the_core_samples(backend):
    X, weights = blobs(), np.random.default_rng(0).integers(-1, 4, 150) / 2
    fit_like_sklearn(DBSCAN(radius_for(X), min_samples=3), X, backend, sample_weight=weights)


def test_sparse_rows_need_not_be_made_dense(backend, monkeypatch, many_points):
    monkeypatch.setattr(search, "dense_within_budget", lambda X, cost: X)
    X = blobs(60, 6)
    X[abs(X) < 4] = X[7] = 0
    fit_like_sklearn(DBSCAN(radius_for(X)), sparse.csr_array(X), backend)
    fit_like_sklearn(HDBSCAN(copy=True), sparse.csr_array(X), backend)


GRAPHS = {
    "dense": pairwise_distances,
    "one way": lambda X: (
        pairwise_distances(X) * np.random.default_rng(0).uniform(0.5, 3, (len(X),) * 2)
    ),
    "nearest": lambda X: kneighbors_graph(X, 4, mode="distance"),
}


@pytest.mark.parametrize("graph", GRAPHS)
def test_dbscan_follows_given_distances_in_their_own_direction(graph, backend):
    X = blobs()
    model = DBSCAN(radius_for(X), min_samples=4, metric="precomputed")
    assert fit_like_sklearn(model, GRAPHS[graph](X), backend).labels_.max() > 1


def assert_same_tree(model, X, backend):
    ours = fit_like_sklearn(model, X, backend)
    assert ours.labels_.max() > 0
    return ours


@every_metric
def test_hdbscan_breaks_ties_as_sklearn_does_on_many_points(
    metric, backend, many_points, small_blocks
):
    assert_same_tree(HDBSCAN(copy=True, **METRICS[metric]), blobs(), backend)


def test_threads_of_prim_own_several_points(backend, many_points):
    assert_same_tree(HDBSCAN(copy=True, min_samples=20), blobs(290, dtype=np.float32), backend)


@pytest.mark.parametrize(
    "parameters",
    [
        {"cluster_selection_method": "leaf", "min_samples": 2},
        {"cluster_selection_method": "leaf", "max_cluster_size": 20, "allow_single_cluster": True},
        {"alpha": 1.4, "store_centers": "both"},
        {"alpha": 0.6, "algorithm": "brute", "store_centers": "medoid"},
    ],
    ids=str,
)
def test_hdbscans_parameters_act_as_on_sklearn(parameters, backend):
    assert_same_tree(HDBSCAN(copy=True, **parameters), blobs(80), backend)


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
def test_rows_that_are_not_finite_get_sklearns_labels(form, backend):
    X = blobs(60)
    X[3, 0], X[9, 1], X[20, :2] = np.nan, np.inf, (np.inf, -np.inf)
    with agreeing_on_the_gpu(backend), np.errstate(all="ignore"):
        labels = HDBSCAN(copy=True).fit_predict(form(X))
    assert labels[[3, 9, 20]].tolist() == [-3, -2, -3]


def test_missing_distances_and_the_default_copy_get_sklearns_warnings(backend):
    distances = pairwise_distances(blobs(60))
    distances[:20, 20:] = distances[20:, :20] = np.inf
    fit_like_sklearn(HDBSCAN(metric="precomputed"), distances, backend)


def test_a_grids_ties_can_fall_otherwise_on_many_points_and_still_agree(backend, many_points):
    with agreeing_on_the_gpu(backend):
        HDBSCAN(copy=True, store_centers="both").fit(blobs(90, 2).round())


ASYMMETRIC = np.triu(np.ones((9, 9)))
REFUSED = {
    "negative distances": (DBSCAN(metric="precomputed"), -ASYMMETRIC),
    "oblong distances": (DBSCAN(metric="precomputed"), ASYMMETRIC[1:]),
    "cosine in a tree": (DBSCAN(metric="cosine", algorithm="kd_tree"), ASYMMETRIC),
    "asymmetric distances": (HDBSCAN(metric="precomputed"), ASYMMETRIC),
    "centres of distances": (HDBSCAN(metric="precomputed", store_centers="both"), np.eye(9)),
    "sparse in a tree": (HDBSCAN(algorithm="kd_tree"), sparse.csr_array(ASYMMETRIC)),
    "sparse centroids": (HDBSCAN(store_centers="centroid"), sparse.csr_array(blobs(60))),
    "sparse medoids": (HDBSCAN(store_centers="medoid"), sparse.csr_array(blobs(60))),
    "too few rows": (HDBSCAN(10), ASYMMETRIC),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_sklearn_refuses_gets_its_exception_and_warnings(case, backend):
    model, X = REFUSED[case]
    expected, expected_warnings = outcome(lambda: clone(model).fit(X))
    with profile(mode="gpu", backend=backend):
        actual, actual_warnings = outcome(lambda: clone(model).fit(X))
    assert isinstance(expected, Exception)
    assert (repr(actual), actual_warnings) == (repr(expected), expected_warnings)


@pytest.mark.parametrize(
    ("model", "X"),
    [
        (DBSCAN(metric="hamming"), None),
        (DBSCAN(metric="minkowski", metric_params={"p": 2, "w": [1]}), None),
        (HDBSCAN(metric_params={"p": 3}), None),
        (HDBSCAN(metric="precomputed"), sparse.eye(9, format="csr")),
    ],
)
def test_the_planner_predicts_the_fallbacks(model, X):
    assert not explain(model, X).on_gpu


def test_verify_accepts_a_pair_on_the_radius_either_way_but_no_other_change():
    X = np.array([0, 0.1, 0.2, 1.2, 1.3, 1.4, 5, 5.1, 5.2])[:, None]
    joined, apart = (DBSCAN(1 + each, min_samples=3).fit(X) for each in (1e-13, -1e-13))
    assert (joined.labels_.max(), apart.labels_.max()) == (1, 2)
    assert judged(apart, joined, X).outcome == "as-good"
    assert judged(apart, DBSCAN(1 + 1e-9, min_samples=3).fit(X), X).outcome == "differs"
    apart.labels_[-3:] = 0
    assert judged(apart, joined, X).outcome == "differs"


@pytest.mark.parametrize("name", ["labels_", "probabilities_", "centroids_", "medoids_", "tree"])
def test_verify_catches_a_wrong_hdbscan(name):
    X = blobs(80)
    theirs = HDBSCAN(copy=True, store_centers="both").fit(X)
    ours = copy.deepcopy(theirs)
    assert judged(ours, theirs, X).outcome == "same"
    if name == "tree":  # the same heights, over other points
        ours = clone(theirs).fit(X[::-1])
    else:
        setattr(ours, name, np.roll(getattr(ours, name), 1, axis=0))
    assert judged(ours, theirs, X).outcome == "differs"


@pytest.mark.gpu
@pytest.mark.parametrize(("n_columns", "eps"), [(2, 0.1), (32, 11)])
def test_dbscan_gives_sklearns_labels_on_40_000_rows(n_columns, eps):
    fit_like_sklearn(DBSCAN(eps), blobs(40_000, n_columns, np.float32, 20), "cupy")


@pytest.mark.gpu
@pytest.mark.parametrize(("n_columns", "min_samples"), [(2, 5), (16, 5), (3, 60)])
def test_hdbscan_gives_sklearns_tree_on_9_000_rows(n_columns, min_samples):
    X = blobs(9000, n_columns, np.float32, 20)
    assert_same_tree(HDBSCAN(copy=True, min_samples=min_samples), X, "cupy")


@pytest.mark.gpu
@pytest.mark.parametrize("model", [DBSCAN(11), HDBSCAN(500, min_samples=5, copy=True)], ids=repr)
def test_100_000_rows_fit_in_a_small_pool_and_repeat_exactly(model):
    import cupy

    X, pool = blobs(100_000, 32, np.float32, 20), cupy.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(size=pool.total_bytes() + (400 << 20))
    try:
        with profile(mode="gpu") as result:
            first, second = (clone(model).fit_predict(X) for _ in range(2))
    finally:
        pool.set_limit(size=0)
    assert records(result) == {f"{type(model).__name__}.fit_predict gpu": 2}
    assert first.max() == 19
    assert_same(first, second, 0)


@pytest.mark.parametrize("model", [DBSCAN(30), HDBSCAN(copy=True, store_centers="both")], ids=repr)
def test_fit_predict_uploads_its_input_once(model, backend):
    X = blobs(60, 100)
    with profile(mode="gpu", backend=backend) as result:
        clone(model).fit_predict(X)
    assert result.pct == 100
    assert X.nbytes <= result.transfers.bytes_to_gpu < 1.5 * X.nbytes


@pytest.mark.parametrize(("form", "bytes_per_value"), [(np.array, 8), (sparse.csr_array, 12)])
def test_hdbscan_uploads_input_with_nan_once(form, bytes_per_value, backend):
    X = blobs(60, 100)
    X[3, 0] = np.nan
    with profile(mode="gpu", backend=backend) as result:
        labels = HDBSCAN(copy=True).fit_predict(form(X))
    assert (result.pct, labels[3]) == (100, -3)
    assert 1 <= result.transfers.bytes_to_gpu / (X.size * bytes_per_value) < 1.5
