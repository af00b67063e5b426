import numpy as np
import pytest
from parity import Pair, assert_same, outcome, peak_bytes, records
from samples import data_for
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB
from verified import agreeing_on_the_gpu

from pytest_gpuaccel import profile
from pytest_gpuaccel.engine.discriminant_analysis import solvers

X, y = data_for(GaussianNB(), 80, 4)
X += 50


@pytest.mark.parametrize("solver", ["lsqr", "eigen"])
@pytest.mark.parametrize("shrinkage", [None, 0.3, "auto"])
def test_a_discriminant_shrinks_as_in_sklearn(solver, shrinkage, backend):
    model = LinearDiscriminantAnalysis(solver, shrinkage, priors=[0.5, 0.2, 0.2])
    pair = Pair(model, backend, 1e-8, ignore=["scalings_"])
    pair.call("fit", X, y)
    pair.call("transform" if solver == "eigen" else "predict_proba", X)


@pytest.mark.parametrize("seed", range(6))
def test_a_discriminants_directions_have_sklearns_signs(seed, backend):
    rows, columns = [(500, 9), (30, 12), (20, 12)][seed % 3]
    X, _ = data_for(GaussianNB(), rows, columns, seed=seed)
    labels = np.random.default_rng(seed).permutation(rows) % 5
    Pair(LinearDiscriminantAnalysis(store_covariance=True), backend, 1e-7).call(
        "fit_transform", X, labels
    )


def test_a_wide_discriminant_agrees_but_for_its_signs(backend, monkeypatch):
    monkeypatch.setattr(solvers, "HOST_SVD_LIMIT", 2)
    with agreeing_on_the_gpu(backend):
        LinearDiscriminantAnalysis().fit_transform(np.c_[X, X[:, 0], np.ones(len(X))], y)


@pytest.mark.parametrize("seed", range(8))
def test_one_hot_columns_do_not_blow_a_discriminant_up(seed, backend):
    hot = np.eye(3)[np.random.default_rng(seed).integers(3, size=len(X))]
    with profile(mode="gpu", backend=backend):
        model = LinearDiscriminantAnalysis("lsqr").fit(np.c_[X - 50, hot], y)
    assert abs(model.coef_).max() < 100


@pytest.mark.parametrize("shrinkage", [None, "auto"])
def test_a_large_column_hides_no_other_from_a_discriminant(shrinkage, backend):
    model, scales = LinearDiscriminantAnalysis("lsqr", shrinkage), [1e8, 1, 1, 1e-3]
    expected = model.fit(X, y).coef_
    with profile(mode="gpu", backend=backend):
        model.fit(X * scales, y)
    assert_same(model.coef_ * scales, expected, 1e-8)


def test_a_discriminant_of_more_columns_than_rows_has_the_shortest_solution(backend):
    X, y = data_for(GaussianNB(), 12, 30)
    with profile(mode="gpu", backend=backend):
        model = LinearDiscriminantAnalysis("lsqr").fit(X * np.arange(1, 31), y)
    assert_same(model.coef_, model.means_ @ np.linalg.pinv(model.covariance_, 1e-12), 1e-7)


@pytest.mark.parametrize("seed", range(8))
def test_a_singular_eigenproblem_is_left_to_sklearn(seed, backend):
    rows = np.c_[X, np.eye(3)[np.random.default_rng(seed).integers(3, size=len(X))]]
    model = LinearDiscriminantAnalysis("eigen")
    expected, _ = outcome(lambda: model.fit(rows, y).coef_.tolist())
    with profile(mode="gpu", backend=backend) as result:
        actual, _ = outcome(lambda: model.fit(rows, y).coef_.tolist())
    assert repr(actual) == repr(expected)
    if not isinstance(expected, Exception):
        assert records(result) == {"LinearDiscriminantAnalysis.fit cpu:unsupported-input": 1}


def test_shrinking_each_class_holds_one_covariance_at_a_time(backend):
    rows, labels = np.random.default_rng(0).normal(size=(300, 100)), np.arange(300) % 100
    model = LinearDiscriminantAnalysis("lsqr", "auto")
    assert peak_bytes(lambda: model.fit(rows, labels), backend) < 30 * rows.shape[1] ** 2 * 8
