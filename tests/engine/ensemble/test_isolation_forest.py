import copy
from unittest import mock

import numpy as np
import pytest
from parity import Pair, assert_same, records
from releases import before, since
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import IsolationForest
from verified import judged

import pytest_gpuaccel
from pytest_gpuaccel.engine.ensemble.isolation_forest import _sklearn, growth
from pytest_gpuaccel.engine.tree import inputs

X = np.random.default_rng(0).standard_t(3, size=(101, 5))


def forest(**parameters):
    return IsolationForest(**{"n_estimators": 3, "max_samples": 12, "random_state": 0} | parameters)


@pytest.mark.parametrize(
    "parameters",
    [
        {"contamination": 0.1},
        {"max_samples": 0.4, "contamination": 0.123, "bootstrap": True},
        {"max_features": 2, "max_samples": 30, "bootstrap": True},
        {"max_samples": 1, "contamination": 0.2},
        {"random_state": np.random.RandomState(3)},
    ],
)
def test_the_trees_the_offset_and_the_labels_are_scikit_learns(backend, parameters):
    pair = Pair(forest(**parameters), backend, 1e-12)
    pair.call("fit_predict", X)
    assert pair.gpu.offset_ == pair.cpu.offset_
    for method in ("predict", "decision_function", "score_samples"):
        pair.call(method, np.where(X > 1, np.nan, X))


@pytest.mark.parametrize("max_features", [1.0, 3])
def test_sparse_rows_that_stay_sparse_and_trees_in_batches(backend, max_features):
    rows = sparse.csr_array(X * (abs(X) > 0.5))
    pair = Pair(forest(max_features=max_features, contamination=0.3), backend, 1e-12)
    with (
        mock.patch.object(inputs, "dense_within_budget", lambda X, cost: X),
        mock.patch.object(growth, "SUBSAMPLE_BYTES", 200),
    ):
        pair.call("fit", rows)
    pair.call("predict", rows)


def test_a_warm_start_adds_the_same_trees_or_warns_that_it_adds_none(backend):
    pair = Pair(forest(warm_start=True, contamination=0.2), backend, 1e-12)
    for pair.gpu.n_estimators, pair.cpu.n_estimators in ((1, 1), (3, 3), (3, 3)):
        pair.call("fit", X)


def test_a_score_at_the_offset_is_an_inlier_and_one_just_below_is_not(backend):
    pair = Pair(forest(), backend, 1e-12)
    pair.call("fit", X)
    for score in np.unique(pair.cpu.score_samples(X))[::7]:
        for offset in (score, np.nextafter(score, 0)):
            pair.gpu.offset_ = pair.cpu.offset_ = offset
            is_outlier = pair.call("decision_function", X) < 0
            np.testing.assert_array_equal(is_outlier, pair.call("predict", X) < 0)


def test_an_edit_to_a_trees_features_shows_in_the_next_scores(backend):
    pair = Pair(forest(max_features=2), backend, 1e-12)
    pair.call("fit", X)
    before = pair.call("score_samples", X)
    for each in (pair.gpu, pair.cpu):
        each.estimators_features_[0][:] = each.estimators_features_[0][::-1].copy()
    assert (pair.call("score_samples", X) != before).any()


@pytest.mark.parametrize("parameters", [{}, {"bootstrap": True}, {"max_samples": 40}])
def test_weights_give_scikit_learns_draws(backend, parameters):
    weights = np.arange(len(X)) % 5 / 3
    Pair(forest(**parameters), backend, 1e-12).call("fit", X, sample_weight=weights)


@pytest.mark.parametrize("bootstrap", [False, True])
def test_small_subsamples_are_scikit_learns_whether_or_not_a_row_repeats(bootstrap):
    rows = np.zeros((2100, 3))
    model = forest(n_estimators=40, max_samples=20, bootstrap=bootstrap).fit(rows)
    drawn = [each.rows for each in _sklearn.draw_subsamples(model, rows.shape)]
    np.testing.assert_array_equal(drawn, model.estimators_samples_)


@since("1.9")
@pytest.mark.parametrize("parameters", [{"max_samples": 64}, {"max_features": 2}])
def test_missing_values_give_scikit_learns_trees(backend, parameters):
    Pair(forest(**parameters), backend, 1e-12).call("fit_predict", np.where(X > 0.3, np.nan, X))


@pytest.mark.parametrize("value", [np.inf, pytest.param(np.nan, marks=before("1.9"))])
def test_a_fit_to_values_that_the_gpu_splits_otherwise_falls_back(backend, value):
    rows = np.where(X > 2, value, X)
    with pytest_gpuaccel.profile(mode="gpu", backend=backend) as result:
        model = forest().fit(rows)
    assert records(result) == {"IsolationForest.fit cpu:unsupported-input": 1}
    assert_same(model.score_samples(X), clone(model).fit(rows).score_samples(X), 0)


@pytest.mark.parametrize("has_missing", [False, pytest.param(True, marks=since("1.9"))])
def test_infinity_is_scored(backend, has_missing):
    pair = Pair(forest(), backend, 1e-12)
    pair.call("fit", np.where(has_missing & (X < -0.5), np.nan, X))
    pair.call("score_samples", np.where(abs(X) > 1, np.inf * X, X))


def test_verification_catches_a_moved_threshold():
    model = forest().fit(X)
    ours = copy.deepcopy(model)
    assert judged(ours, model, X).outcome == "same"
    ours.estimators_[2].tree_.threshold[0] += 1e-9
    assert judged(ours, model, X).outcome == "differs"


@pytest.mark.gpu
@pytest.mark.parametrize("parameters", [{}, {"n_estimators": 10, "max_samples": 0.2}])
def test_a_forest_on_many_rows_is_scikit_learns(parameters):
    rows = np.random.default_rng(0).standard_t(3, size=(60_000, 8))
    pair = Pair(IsolationForest(contamination=0.05, random_state=0, **parameters), "cupy", 1e-9)
    pair.call("fit_predict", rows)
    pair.call("score_samples", rows)
