"""Inputs on which a fit can go wrong at any size: zero rows, dependent columns, ties, offsets."""

import numpy as np
import pytest
import sklearn
from hard_data import KINDS, hard_data
from parity import Pair, assert_same, assert_same_on_new_rows, records
from scipy import sparse
from scipy.spatial.distance import cdist, squareform
from size_cases import on_gpu
from sklearn.base import clone
from sklearn.cluster import DBSCAN, HDBSCAN, KMeans
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.manifold._t_sne import _joint_probabilities
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import SVC, LinearSVC
from standin import NumpyDevice
from threadpoolctl import threadpool_info

from pytest_gpuaccel import profile
from pytest_gpuaccel.engine.linear_model import hessians, ridge_solvers
from pytest_gpuaccel.engine.manifold import joint_probabilities
from pytest_gpuaccel.engine.neighbors import search
from pytest_gpuaccel.engine.primitives import blocks
from pytest_gpuaccel.engine.svm import newton_directions, smo

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize(
    ("form", "n_jobs", "working_memory"),
    [
        (np.array, None, 1024),
        (np.array, 2, 1024),
        (np.array, None, 0.002),
        (np.asfortranarray, None, 1024),
        (sparse.csr_array, None, 1024),
    ],
)
def test_cosine_puts_a_zero_row_at_zero_from_itself_only_where_scikit_learn_does(
    form, n_jobs, working_memory, backend, monkeypatch
):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(search, "_MAX_QUERIES", 9)
    X, cosine = form(hard_data("empty rows", 30, 9).X), {"metric": "cosine", "n_jobs": n_jobs}
    model = NearestNeighbors(radius=0.1, **cosine)
    calls = [
        lambda: DBSCAN(0.1, min_samples=1, **cosine).fit_predict(X),
        lambda: model.fit(X).kneighbors(X)[0],
        lambda: model.fit(X).kneighbors(X.copy())[0],
        lambda: model.fit(X).kneighbors()[0],
        lambda: model.fit(X).radius_neighbors_graph(X).toarray(),
        lambda: HDBSCAN(2, 1, copy=True, **cosine).fit(X)._single_linkage_tree_["value"],
    ]
    with sklearn.config_context(working_memory=working_memory):
        for call in calls:
            assert_same(on_gpu(backend, call), call(), 1e-12)


def test_an_empty_sparse_row_is_noise_under_cosine(backend):
    model, X = DBSCAN(0.3, min_samples=1, metric="cosine"), sparse.csr_array([[1.0, 0], [0, 0]])
    assert Pair(model, backend, 0).call("fit_predict", X).tolist() == [0, -1]


def test_a_zero_row_can_be_a_medoid_under_cosine(backend):
    X = np.r_[np.eye(3), -np.eye(3), np.zeros((1, 3))]
    model = HDBSCAN(
        2, metric="cosine", allow_single_cluster=True, store_centers="medoid", copy=True
    )
    pair = Pair(model, backend, 1e-12)
    pair.call("fit", X)
    assert not pair.gpu.medoids_.any()


DEPENDENT = {
    "repeated": lambda X: np.c_[X, X[:, :2]],
    "one-hot": lambda X: np.c_[X, np.eye(4)[np.arange(len(X)) % 4]],
    "sum": lambda X: np.c_[X, X[:, 0] + X[:, 1]],
}


@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
@pytest.mark.parametrize("solver", ["cholesky", "svd"])
@pytest.mark.parametrize("columns", DEPENDENT)
def test_dependent_columns_change_no_prediction_of_an_unpenalised_ridge(columns, solver, backend):
    for kind in KINDS:
        X, y, _, rows = hard_data(kind, 200, 5)
        free = DEPENDENT[columns](np.r_[X, rows])
        basis = free[:, :-1] if columns == "one-hot" else free[:, :5]
        expected = Ridge(0).fit(basis[:200], y).predict(basis[200:])
        model = Ridge(0, solver=solver)
        on_gpu(backend, lambda: model.fit(free[:200], y))  # noqa: B023
        assert_same(model.predict(free[200:]), expected, 1e-7)


@pytest.mark.parametrize("kind", KINDS)
def test_a_wide_unpenalised_ridge_is_right_where_the_gpu_solves_it(kind, backend, monkeypatch):
    monkeypatch.setattr(ridge_solvers, "HOST_SOLVE_LIMIT", 0)
    X, y, _, rows = hard_data(kind, 20, 40)
    assert_same_on_new_rows(Ridge(0), backend, 1e-6, "predict", X, y, rows)


@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
@pytest.mark.parametrize("solver", ["cholesky", "sag"])
@pytest.mark.parametrize("stamp", [1e9, 1e13])
def test_a_column_of_timestamps_does_not_stop_lsqr_early(stamp, solver, backend, monkeypatch):
    monkeypatch.setattr(ridge_solvers, "SPARSE_GRAM_LIMIT", 0)
    X, y, _, _ = hard_data("empty rows", 200, 9)
    X[:, 1] = stamp * np.linspace(1, 1.1, len(X))
    model = Ridge(5, fit_intercept=False)
    expected = model.fit(X, y).predict(X)
    on_gpu(backend, lambda: model.set_params(solver=solver).fit(sparse.csr_array(X), y))
    assert_same(model.predict(X), expected, 1e-4)


@pytest.mark.skipif(
    not {"Haswell", "Zen"} & {each.get("architecture") for each in threadpool_info()},
    reason="scikit-learn's own ties depend on the order in which its BLAS adds",
)
@pytest.mark.parametrize("seed", range(8))
def test_whole_numbers_tie_between_centres_as_in_scikit_learn(seed, backend, device, monkeypatch):
    monkeypatch.setattr(device, "numpy_kernels", {}, raising=False)
    X = hard_data("ties", 300, 2 + seed % 7, seed=seed).X
    Pair(KMeans(6, max_iter=2, random_state=seed), backend, 1e-9).call("fit", X)


@pytest.mark.parametrize("limit", [768, 0], ids=["whole", "by products"])
@pytest.mark.parametrize("offset", [1e5, 1e7])
def test_an_offset_changes_no_slope_of_a_logistic_model(offset, limit, backend, monkeypatch):
    monkeypatch.setattr(hessians, "WHOLE_HESSIAN_LIMIT", limit)
    X, _, y, _ = hard_data("rare tail", 200, 8, classes=3)
    model = LogisticRegression(solver="newton-cholesky", tol=1e-8)
    expected = clone(model).fit(X, y).predict_proba(X)
    on_gpu(backend, lambda: model.fit(X + offset, y))
    assert_same(model.predict_proba(X + offset), expected, 1e-5)


def squared_hinge_objective(model, X, y):
    weights = np.append(model.coef_, model.intercept_)
    penalty = abs(weights).sum() if model.penalty == "l1" else weights @ weights / 2
    return penalty + np.square((1 - (2 * y - 1) * model.decision_function(X)).clip(0)).sum()


def test_l1_converges_on_columns_far_from_zero(backend):
    """Its intercept is penalised, so an offset matters; but a larger one hardly changes it."""
    X, _, y, _ = hard_data("rare tail", 200, 8)
    objectives = []
    for offset in (1e3, 1e5):
        model = on_gpu(backend, lambda at=offset: LinearSVC(penalty="l1").fit(X + at, y))
        assert model.n_iter_ < 50
        objectives.append(squared_hinge_objective(model, X + offset, y))
    assert objectives[1] == pytest.approx(objectives[0], rel=0.01)


def test_a_column_of_timestamps_does_not_stop_conjugate_gradients(backend, monkeypatch):
    X, _, y, _ = hard_data("rare tail", 200, 8)
    without = squared_hinge_objective(LinearSVC(dual=False, tol=1e-8).fit(X, y), X, y)
    X = np.c_[X, 1.7e9 + np.arange(len(X)) * 60]
    monkeypatch.setattr(newton_directions, "DENSE_LIMIT", 0)
    assert squared_hinge_objective(on_gpu(backend, lambda: LinearSVC().fit(X, y)), X, y) <= without


def test_rounds_gain_as_much_as_libsvm_from_a_max_iter(backend, monkeypatch):
    monkeypatch.setattr(smo, "WORKING_SET", 64)
    rng = np.random.default_rng(0)
    X = rng.exponential(size=(400, 6))
    y, model = X[:, 0] + rng.laplace(size=400) > 1, SVC(kernel="linear", max_iter=200)
    ours, theirs = (
        abs(each.dual_coef_).sum() - np.square(each.coef_).sum() / 2
        for each in (on_gpu(backend, lambda: clone(model).fit(X, y)), model.fit(X, y))
    )
    assert ours >= theirs


def test_a_float32_mixture_survives_a_component_of_a_few_outliers(backend):
    X = hard_data("heavy tails", 300, 6, dtype=np.float32).X
    model = on_gpu(backend, lambda: GaussianMixture(3, random_state=0).fit(X))
    np.testing.assert_array_equal(model.predict(X), clone(model).fit_predict(X.astype(np.float64)))


def test_affinities_beside_more_duplicates_than_the_perplexity_underflow_as_in_scikit_learn():
    """On the emulator alone, since the last bit of `exp` decides, and a GPU has its own."""
    X, device = np.r_[np.zeros((13, 40)), np.diag(np.linspace(0.3, 3, 40))], NumpyDevice()
    expected = squareform(_joint_probabilities(cdist(X, X) ** 2, 9, 0))
    P = joint_probabilities.from_distances(device, device.upload(cdist(X, X)), 9, np.float64).P
    assert_same(device.download(P), expected, 1e-9)


@pytest.mark.parametrize("prepare", [scale, np.float32])
def test_a_column_that_gives_the_class_away_is_left_to_scikit_learns_discriminant(prepare, backend):
    X, _, y, _ = hard_data("imbalance", 200, 4)
    X = prepare(np.c_[X, y * 1_000_003])
    with profile(mode="gpu", backend=backend) as result:
        model = LinearDiscriminantAnalysis().fit(X, y)
    assert records(result) == {"LinearDiscriminantAnalysis.fit cpu:unsupported-input": 1}
    np.testing.assert_array_equal(model.coef_, LinearDiscriminantAnalysis().fit(X, y).coef_)


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (StandardScaler(), "transform"),
        (HistGradientBoostingRegressor(max_iter=1, max_leaf_nodes=3), "predict"),
    ],
)
def test_only_a_column_of_nothing_but_subnormals_falls_back(model, method, backend):
    X, y, _, _ = hard_data("imbalance", 200, 3, dtype=np.float32)
    X[0, 0], X[:, 1] = 1e-40, 0
    assert_same_on_new_rows(model, backend, 1e-5, method, X, y, X)
    X[:, 2] = y * 1e-40
    expected = getattr(clone(model).fit(X, y), method)(X)
    with profile(mode="gpu", backend=backend) as result:
        assert_same(getattr(clone(model).fit(X, y), method)(X), expected, 0)
    name = type(model).__name__
    assert records(result) == {
        f"{name}.{each} cpu:unsupported-input": 1 for each in ("fit", method)
    }
