import numpy as np
import pytest
import sklearn
from parity import Pair, outcome, records
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import KDTree, KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

from pytest_gpuaccel import profile
from pytest_gpuaccel.engine.primitives import blocks

METRICS = {
    "euclidean": {},
    "manhattan": {"p": 1},
    "chebyshev": {"p": np.inf},
    "minkowski": {"p": 3},
    "cosine": {"metric": "cosine"},
}


def points(n_rows=300, n_columns=5, dtype="float64", seed=0):
    return np.random.default_rng(seed).normal(size=(n_rows, n_columns)).astype(dtype)


def search(backend, X, *args, **parameters):
    with profile(mode="gpu", backend=backend) as result:
        found = NearestNeighbors(**parameters).fit(X).kneighbors(*args)
    assert result.pct == 100
    return found


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_each_metric_gives_sklearns_neighbors(metric, dtype, backend):
    X, queries = points(300, 19, dtype), points(131, 19, dtype, seed=1)
    radius = float(NearestNeighbors(**METRICS[metric]).fit(X).kneighbors(queries)[0].mean())
    pair = Pair(NearestNeighbors(radius=radius, **METRICS[metric]), backend, 2e-6)
    pair.call("fit", X)
    for given in (queries, None):
        pair.call("kneighbors", given)
        pair.call("kneighbors_graph", given, 2, "distance")
        pair.call("radius_neighbors", given, sort_results=True)
    pair.call("radius_neighbors_graph", queries, mode="distance", sort_results=True)
    pair.call("kneighbors", queries, return_distance=False)
    pair.call("kneighbors_graph", queries)


@pytest.mark.parametrize(
    "parameters",
    [
        {"algorithm": "ball_tree", "metric": "l1"},
        {"algorithm": "brute", "p": 0.5},
        {"metric_params": {"p": 1.5}},
        {"n_neighbors": 300},
    ],
    ids=str,
)
def test_other_parameters(parameters, backend):
    pair = Pair(NearestNeighbors(**parameters), backend, 1e-9)
    pair.call("fit", points())
    pair.call("kneighbors", points(7, dtype="float32", seed=1))


def test_a_radius_for_each_query_includes_its_edge(backend):
    pair = Pair(NearestNeighbors(algorithm="kd_tree"), backend, 0)
    pair.call("fit", np.array([[0], [1], [3], [7]]))
    found = pair.call("radius_neighbors", [[0], [4], [9]], np.array([3, 0.5, 2]), True, True)
    assert [list(each) for each in found[1]] == [[0, 1, 2], [], [3]]


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("outputs", [(), (1,), (3,)], ids=str)
def test_votes_and_means_are_sklearns(weights, outputs, backend):
    X = points(120)
    queries = np.r_[points(40, seed=1), X[:5]]  # some at no distance from a point
    y = np.random.default_rng(2).integers(0, 3, (len(X), *outputs))
    pair = Pair(KNeighborsClassifier(4, weights=weights), backend, 1e-12)
    pair.call("fit", X, np.take(["cat", "dog", "eel"], y))
    for given in (queries, None):
        pair.call("predict", given)
        pair.call("predict_proba", given)
    for targets in (y, y.astype("float32") / 3):
        pair = Pair(KNeighborsRegressor(4, weights=weights), backend, 1e-5)
        pair.call("fit", X, targets)
        pair.call("predict", queries)
        pair.call("score", None, targets)


@pytest.mark.parametrize("metric", METRICS)
def test_float32_points_around_1000_are_each_nearest_to_themselves(metric, backend):
    X = 1000 + points(200, 20, "float32") / 10
    distances, indices = search(backend, X, X, 1, **METRICS[metric])
    np.testing.assert_array_equal(indices[:, 0], np.arange(len(X)))
    assert not distances.any()


def test_gaps_too_fine_for_float32_sums_are_told_apart(backend):
    X = np.c_[np.full(2000, 1e3), np.random.default_rng(0).permutation(2000) / 1e4].astype(
        "float32"
    )
    _, indices = search(backend, X, np.zeros((1, 2), "float32"))
    np.testing.assert_array_equal(indices[0], X[:, 1].argsort()[:5])


@pytest.mark.parametrize("dtype", [bool, "int8", "float32"])
def test_of_equally_near_points_the_earlier_come_first(dtype, backend):
    X = (points(500, 4) > 0).astype(dtype)
    distances, indices = search(backend, X, X[:20], 40)
    exact = cdist(X[:20].astype(float), X.astype(float))
    np.testing.assert_array_equal(indices, exact.argsort(axis=1, kind="stable")[:, :40])
    np.testing.assert_array_equal(distances, np.sort(exact, axis=1)[:, :40])


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_nan_and_infinity_under_assume_finite_still_give_valid_indices(metric, value, backend):
    with sklearn.config_context(assume_finite=True), np.errstate(invalid="ignore"):
        _, indices = search(backend, points(9), np.full((1, 5), value), 9, **METRICS[metric])
    assert sorted(indices[0]) == list(range(9))


def test_a_search_goes_by_the_metric_that_was_fitted(predicted):
    NearestNeighbors(metric="canberra").fit(points(9)).set_params(metric="l2").kneighbors()
    assert records(predicted)["NearestNeighbors.kneighbors cpu:unsupported-parameter"] == 1


def test_a_row_of_zeros_is_at_cosine_distance_one(backend):
    distances, _ = search(backend, [[0.0, 0], [1, 1]], [[0, 0], [-1, -1]], 2, metric="cosine")
    np.testing.assert_array_equal(distances, [[1, 1], [1, 2]])


def test_the_smallest_blocks_give_the_same(backend, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2000)
    monkeypatch.setattr("pytest_gpuaccel.engine.neighbors.search._MAX_QUERIES", 100)
    pair = Pair(NearestNeighbors(radius=0.3), backend, 1e-12)
    pair.call("fit", np.sort(points(400, 2), axis=0) + points(400, 2, seed=1) / 9)
    pair.call("kneighbors")
    pair.call("radius_neighbors", sort_results=True)


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="came with 1.9")
def test_a_graph_is_a_sparse_array_where_configured(backend):
    pair = Pair(NearestNeighbors(), backend, 1e-12)
    pair.call("fit", points(20))
    with sklearn.config_context(sparse_interface="sparray"):
        assert isinstance(pair.call("kneighbors_graph"), sparse.csr_array)


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.kneighbors(n_neighbors=10),
        lambda model: model.kneighbors(points(1), 11),
        lambda model: model.kneighbors(points(1), 0),
        lambda model: model.kneighbors(points(1), 1.5),
        lambda model: model.kneighbors_graph(mode="nonsense"),
        lambda model: model.radius_neighbors(return_distance=False, sort_results=True),
        lambda model: KNeighborsRegressor().fit(points(10), np.full(10, np.nan)),
        lambda model: KNeighborsClassifier().fit(points(10), None),
        lambda model: KNeighborsRegressor().fit(points(10), ["1"] * 10).predict(None),
        lambda model: NearestNeighbors(n_jobs=0).fit(points(10)).kneighbors(),
    ],
)
def test_a_bad_argument_gets_the_sklearn_exception(call, backend):
    model = NearestNeighbors().fit(points(10))
    expected, _ = outcome(lambda: call(model))
    with profile(mode="gpu", backend=backend):
        actual, _ = outcome(lambda: call(model))
    assert isinstance(expected, Exception)
    assert (type(actual), str(actual)) == (type(expected), str(expected))


@pytest.mark.parametrize("mode", ["predict", "gpu"])
@pytest.mark.parametrize(
    ("model", "X", "code"),
    [
        (NearestNeighbors(metric="hamming"), points(9), "parameter"),
        (NearestNeighbors(metric_params={"w": np.ones(5)}), points(9), "parameter"),
        (KNeighborsRegressor(weights=np.exp), points(9), "parameter"),
        (NearestNeighbors(), KDTree(points(9)), "input"),
    ],
    ids=["metric", "column weights", "callable weights", "search tree"],
)
def test_what_the_gpu_cannot_search_falls_back_in_both_modes(model, X, code, mode):
    with profile(mode=mode, backend="standin") as result:
        model.fit(X, np.arange(9)).kneighbors(points(2))
    assert [key.split()[1] for key in records(result)] == [f"cpu:unsupported-{code}"] * 2


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("metric", ["minkowski", "cosine"])
@pytest.mark.parametrize("target_dtype", ["float32", "float64", "int8", "int32"])
@pytest.mark.parametrize("point_dtype", ["float32", "float64"])
def test_means_have_scikit_learns_dtype(point_dtype, target_dtype, metric, weights, backend):
    X = np.random.default_rng(0).normal(size=(40, 3)).astype(point_dtype)
    pair = Pair(KNeighborsRegressor(weights=weights, metric=metric), backend, 1e-4)
    pair.call("fit", X[:30], (X[:30, 0] * 9).astype(target_dtype))
    pair.call("predict", X[30:])
