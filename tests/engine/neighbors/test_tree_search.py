"""The k-d tree finds just what brute force does, and a fit's tree works with scikit-learn alone."""

import pickle

import numpy as np
import pytest
from hard_data import KINDS, hard_data
from parity import Pair, assert_same, outcome
from scipy import sparse
from size_cases import on_gpu
from sklearn.base import clone
from sklearn.cluster import DBSCAN, HDBSCAN
from sklearn.neighbors import KNeighborsRegressor, NearestNeighbors
from spatial import tree_at_any_size
from verified import agreeing_on_the_gpu

from pytest_gpuaccel import profile
from pytest_gpuaccel.engine.cluster import mst
from pytest_gpuaccel.engine.neighbors import fitted_trees, kd_tree

METRICS = {
    **{name: {"metric": name} for name in ("euclidean", "manhattan", "chebyshev", "haversine")},
    "minkowski": {"metric": "minkowski", "metric_params": {"p": 3}, "p": 3},
}
pytestmark = pytest.mark.filterwarnings("ignore:Parameter p is found in metric_params")


def places(n_rows, seed=0):
    """Latitudes and longitudes, crowded round a pole and on both sides of the date line."""
    rng = np.random.default_rng(seed)
    X = rng.uniform([-np.pi / 2, -np.pi], [np.pi / 2, np.pi], (n_rows, 2))
    X[::3, 0] = np.pi / 2 - rng.exponential(0.05, len(X[::3]))
    X[1::3, 1] = np.sign(X[1::3, 1]) * (np.pi - rng.exponential(0.02, len(X[1::3])))
    return X


def problem(seed, backend):
    rng, name = np.random.default_rng(seed), list(METRICS)[seed % len(METRICS)]
    n_rows = int(rng.integers(40, 300) if backend == "standin" else rng.integers(3000, 30_000))
    dtype = rng.choice([np.float32, np.float64])
    data = hard_data(KINDS[seed % len(KINDS)], n_rows, int(rng.integers(1, 5)), dtype=dtype)
    if name == "haversine":
        X = places(n_rows, seed).round(seed % 4 + 1).astype(dtype)
        return X, places(50, seed + 1).astype(dtype), METRICS[name]
    return data.X, data.held_out, METRICS[name]


def by_both(backend, function):
    """Return its result by brute force and by the tree, which must be the same to the last bit."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pytest_gpuaccel.engine.neighbors.tree_search.MIN_TREE_PAIRS", np.inf)
        expected = on_gpu(backend, function)
    with tree_at_any_size():
        assert_same(on_gpu(backend, function), expected, 0)
    return expected


@pytest.mark.parametrize("seed", range(15))
def test_neighbours_are_those_of_brute_force_ties_included(seed, backend):
    X, queries, metric = problem(seed, backend)
    model = NearestNeighbors(n_neighbors=seed + 1, **metric).fit(X)
    distances, _ = by_both(backend, lambda: model.kneighbors(queries))
    assert_same(distances, model.kneighbors(queries)[0], 1e-6)
    by_both(backend, model.kneighbors)
    radius = float(np.median(distances))
    by_both(backend, lambda: model.radius_neighbors(queries, radius, sort_results=seed % 2 == 0))
    if backend == "standin":  # where the rows are few, however many are within the radius
        by_both(backend, lambda: model.radius_neighbors(None, radius))


@pytest.mark.parametrize("seed", range(15))
def test_dbscans_labels_are_those_of_brute_force(seed, backend):
    X, _, metric = problem(seed, backend)
    nearest = NearestNeighbors(**metric).fit(X).kneighbors(X[:200])[0][:, -1]
    weights = np.arange(len(X)) % 4 - 1.0 if seed % 3 == 0 else None
    for factor in (1, 8):  # at which whole nodes are within eps
        model = DBSCAN(float(np.median(nearest)) * factor + 1e-9, **metric)
        by_both(backend, lambda m=model: clone(m).fit(X, sample_weight=weights))


@pytest.mark.parametrize("seed", range(5))
def test_hdbscans_tree_is_that_of_brute_force(seed, backend, monkeypatch):
    monkeypatch.setattr(mst, "ALL_PAIRS_POINTS", 0)
    X, _, metric = problem(seed, backend)
    model = HDBSCAN(copy=True, **{name: metric[name] for name in metric.keys() - {"p"}})
    by_both(backend, lambda: clone(model).fit(X))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_places_a_few_metres_apart_are_told_apart(dtype, backend):
    X = (np.random.default_rng(0).normal(size=(300, 2)) * 3e-6 + [0.9, 2.3]).astype(dtype)
    model = NearestNeighbors(metric="haversine", radius=1.1e-6).fit(X)
    assert_same(by_both(backend, model.kneighbors)[0] * 1e6, model.kneighbors()[0] * 1e6, 1e-9)
    found = by_both(backend, model.radius_neighbors_graph)
    np.testing.assert_array_equal(found.toarray(), model.radius_neighbors_graph().toarray())


@pytest.mark.parametrize("algorithm", ["auto", "brute"])
def test_haversine_gives_sklearns_results(algorithm, backend):
    X, queries = places(150), places(40, 1)
    settings = {"metric": "haversine", "algorithm": algorithm}
    pair = Pair(KNeighborsRegressor(weights="distance", **settings), backend, 1e-9)
    pair.call("fit", X, X[:, 0])
    for rows in (queries, queries[:2]):
        pair.call("predict", rows)
    Pair(DBSCAN(0.2, **settings), backend, 0).call("fit", X)
    with agreeing_on_the_gpu(backend):
        HDBSCAN(copy=True, store_centers="medoid", **settings).fit(X)
        model = NearestNeighbors(**settings).fit(X)
        model.radius_neighbors(queries, 0.3)
    everything = on_gpu(backend, lambda: model.radius_neighbors(queries, 7, return_distance=False))
    assert {*map(len, everything)} == {len(X)}


@pytest.mark.parametrize("X", [np.eye(9, 3), np.eye(9, 1), sparse.csr_array(np.eye(9, 2))])
@pytest.mark.parametrize("algorithm", ["auto", "brute"])
def test_haversine_on_other_than_two_dense_columns_gets_sklearns_error(X, algorithm, backend):
    settings = {"metric": "haversine", "algorithm": algorithm}
    jobs = (
        lambda: NearestNeighbors(n_neighbors=2, **settings).fit(X).kneighbors(X),
        lambda: DBSCAN(**settings).fit(X).labels_,
        lambda: HDBSCAN(copy=True, **settings).fit(X).labels_,
    )
    for job in jobs:
        with profile(mode="gpu", backend=backend):
            found = outcome(job)[0]
        assert_same(found, outcome(job)[0], 1e-9)


@pytest.mark.parametrize(
    ("algorithm", "metric", "leaf_size"),
    [
        ("kd_tree", "euclidean", 30),
        ("kd_tree", "chebyshev", 1),
        ("kd_tree", "minkowski", 1000),
        ("ball_tree", "manhattan", 7),
        ("ball_tree", "minkowski", 30),
        ("auto", "haversine", 3),
    ],
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int32])
def test_a_tree_built_on_the_gpu_works_with_sklearn_alone(
    algorithm, metric, leaf_size, dtype, backend, monkeypatch
):
    monkeypatch.setattr(fitted_trees, "MAX_HOST_TREE_POINTS", 0)
    monkeypatch.setattr(kd_tree, "_MAX_JOINED", 4)
    scale = 1 if metric == "haversine" else 999
    X, queries = (places(131) * scale).astype(dtype), places(20, 1) * scale
    model = NearestNeighbors(algorithm=algorithm, leaf_size=leaf_size, **METRICS[metric])
    stored = pickle.dumps(on_gpu(backend, lambda: clone(model).fit(X)))
    assert b"gpuaccel" not in stored
    ours, theirs = pickle.loads(stored), model.fit(X)
    assert (type(ours._tree), ours._fit_method) == (type(theirs._tree), theirs._fit_method)
    assert_same(ours.kneighbors(queries)[0], theirs.kneighbors(queries)[0], 0)
    for radius in (0.3 * scale, 2.5 * scale):
        found = (each.radius_neighbors_graph(queries, radius).toarray() for each in (ours, theirs))
        np.testing.assert_array_equal(*found)
    (*_, nodes, bounds), (*_, their_nodes, their_bounds) = (
        e._tree.get_arrays() for e in (ours, theirs)
    )
    for field in ("idx_start", "idx_end", "is_leaf"):
        np.testing.assert_array_equal(nodes[field], their_nodes[field])
    if algorithm == "kd_tree" and dtype is not np.int32:  # where no tie is split
        np.testing.assert_array_equal(bounds, their_bounds)
        if metric != "chebyshev":  # for which scikit-learn's are all 1, and never read
            np.testing.assert_allclose(nodes["radius"], their_nodes["radius"])


@pytest.mark.gpu
@pytest.mark.parametrize("metric", ["euclidean", "haversine"])
def test_a_million_points_of_which_half_are_one_point(metric):
    X = np.random.default_rng(0).random((1_000_000, 2))
    X[::2] = 0.5
    distances, indices = on_gpu(
        "cupy", lambda: NearestNeighbors(metric=metric).fit(X).kneighbors(X)
    )
    assert (indices[::2] == np.arange(0, 10, 2)).all()
    distinct = NearestNeighbors(metric=metric).fit(np.vstack([X[1::2], X[:10:2]]))
    assert_same(distances[1::2000], distinct.kneighbors(X[1::2000])[0], 1e-12)
    labels = on_gpu("cupy", lambda: DBSCAN(0.2, metric=metric).fit_predict(X))
    assert (labels == 0).all()
