import numpy as np
import pytest
from parity import Pair
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, make_blobs
from traits import TOLERANCE
from verified import agreeing_on_the_gpu

from pytest_gpuaccel import profile
from pytest_gpuaccel.engine.cluster import lloyd_runs
from pytest_gpuaccel.engine.primitives import blocks


def blobs(n_rows=400, n_columns=4, dtype="float64"):
    return make_blobs(n_rows, n_columns, centers=6, cluster_std=2, random_state=0)[0].astype(dtype)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"n_init": 5},
        {"init": "random"},
        {"algorithm": "elkan"},
        {"tol": 0},
        {"tol": 0.05},
        {"max_iter": 2},
        {"n_clusters": 1},
        {"n_clusters": 1, "algorithm": "elkan"},
        {"init": blobs()[:6], "n_init": 3},
    ],
    ids=lambda parameters: "-".join(parameters),
)
def test_a_seed_gives_sklearns_clustering(dtype, weighted, parameters, backend):
    X = blobs(dtype=dtype)
    weights = np.random.default_rng(0).uniform(0, 2, len(X)) if weighted else None
    pair = Pair(KMeans(6, random_state=1).set_params(**parameters), backend, TOLERANCE[dtype])
    pair.call("fit_predict", X, sample_weight=weights)
    pair.call("score", X, sample_weight=weights)


@pytest.mark.parametrize("n_columns", [1, 127, 128, 300])
def test_any_width_in_several_blocks(n_columns, backend, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 20_000)
    Pair(KMeans(6, random_state=0), backend, 1e-8).call("fit_transform", blobs(1500, n_columns))


def test_digits(backend, device, monkeypatch):
    """Its pixels are whole numbers, so rounding has ties to break: it needs the real kernels."""
    monkeypatch.setattr(device, "numpy_kernels", {}, raising=False)
    Pair(KMeans(10, n_init=3, random_state=0), backend, 1e-8).call("fit", load_digits().data)


def test_five_fits_with_one_seed_are_identical(backend):
    X = np.random.default_rng(0).normal(size=(20_000, 8)).astype("float32")
    with profile(mode="gpu", backend=backend) as result:
        fits = [KMeans(12, max_iter=15, random_state=0).fit(X) for _ in range(5)]
    assert result.pct == 100
    assert len({(m.cluster_centers_.tobytes(), m.labels_.tobytes(), m.inertia_) for m in fits}) == 1


def test_an_empty_cluster_takes_the_farthest_row(backend):
    X = blobs()
    init = np.r_[X[:3], [[1e3] * 4, [-1e3] * 4]]
    Pair(KMeans(5, init=init), backend, 1e-8).call("fit", X)


def test_fewer_distinct_rows_than_clusters_warns_as_sklearn(backend):
    X = np.repeat([[0.0, 0], [4, 0], [0, 8], [4, 8]], 4, axis=0)
    pair = Pair(
        KMeans(6, random_state=0), backend, 1e-8, ignore=("cluster_centers_", "labels_", "n_iter_")
    )
    pair.call("fit", X)
    np.testing.assert_array_equal(pair.gpu.cluster_centers_[pair.gpu.labels_], X)


def test_float32_centers_far_from_zero_are_each_nearest_to_themselves(backend):
    X = (1000 + np.random.default_rng(0).normal(0, 0.05, size=(500, 8))).astype("float32")
    with profile(mode="gpu", backend=backend):
        model = KMeans(20, random_state=0).fit(X)
        centers = model.cluster_centers_
        np.testing.assert_array_equal(model.predict(centers), np.arange(20))
        np.testing.assert_array_equal(model.transform(centers).diagonal(), 0)


def test_a_shared_generator_is_left_where_sklearn_leaves_it(backend):
    ours, theirs = np.random.RandomState(0), np.random.RandomState(0)
    KMeans(4, n_init=2, random_state=theirs).fit(blobs())
    with profile(mode="gpu", backend=backend):
        KMeans(4, n_init=2, random_state=ours).fit(blobs())
    assert ours.uniform() == theirs.uniform()


def test_verbose_reports_each_iteration(backend, capsys):
    with profile(mode="gpu", backend=backend):
        model = KMeans(6, verbose=1, random_state=0).fit(blobs())
    assert capsys.readouterr().out.count("Iteration") == model.n_iter_


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_no_tolerance_leaves_scikit_learns_private_attributes(dtype, backend):
    X = np.random.default_rng(0).normal(size=(40, 2)).astype(dtype)
    Pair(KMeans(2, init=X[:2], tol=0), backend, 1e-5).call("fit", X)


@pytest.mark.parametrize("method", ["fit_predict", "fit_transform"])
def test_a_fit_with_an_output_uploads_its_input_once(method, backend):
    X = blobs(400, 20)
    with profile(mode="gpu", backend=backend) as result:
        getattr(KMeans(6, random_state=0), method)(X)
    assert result.pct == 100
    assert X.nbytes <= result.transfers.bytes_to_gpu < 1.5 * X.nbytes


def test_runs_that_give_up_side_by_side_are_repeated_alone(backend, monkeypatch):
    X = np.random.default_rng(0).normal(size=(90, 2))
    model = KMeans(6, init="random", n_init=5, random_state=0)
    monkeypatch.setattr(lloyd_runs, "_MAX_LAUNCH_PRODUCTS", 6 << 14)  # which is six iterations
    Pair(model, backend, 1e-12).call("fit", X)
    # Starts on equal rows leave clusters empty.
    with agreeing_on_the_gpu(backend):
        model.fit(np.r_[X[:20], np.zeros((70, 2))])
