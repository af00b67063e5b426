"""Lasso, ElasticNet, RidgeCV and RidgeClassifier."""

from unittest import mock

import numpy as np
import pytest
from parity import Pair, outcome, peak_bytes, records
from releases import since
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet, Lasso, RidgeClassifier, RidgeCV
from sklearn.model_selection import ShuffleSplit
from verified import agreeing_on_the_gpu, verifying

from pytest_gpuaccel import profile
from pytest_gpuaccel.device.interface import DeviceMemoryError
from pytest_gpuaccel.engine.linear_model import elastic_net, ridge_cv, ridge_solvers
from pytest_gpuaccel.engine.primitives import blocks


def problem(rows, columns, targets=()):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(rows, columns)) + 1) * (rng.random((rows, columns)) < 0.6)
    y = X[:, :4] @ rng.normal(size=(4, *targets)) + rng.normal(size=(rows, *targets))
    return X, y, rng.uniform(0.2, 3, rows)


@pytest.fixture
def too_wide_for_a_gram_matrix(monkeypatch):
    monkeypatch.setattr(elastic_net, "GRAM_LIMIT", 3)


@pytest.mark.parametrize(
    "model",
    [Lasso(0.05), Lasso(0.05, positive=True, warm_start=True), ElasticNet(0.1, l1_ratio=0.2)],
    ids=str,
)
@pytest.mark.parametrize("form", [np.array, sparse.csc_array])
def test_coordinate_descent_takes_sklearns_sweeps(model, form, backend):
    X, y, weights = problem(50, 9, (2,))
    pair = Pair(model, backend, 1e-8)
    pair.call("fit", form(X), y, sample_weight=weights)
    pair.call("fit", form(X[:40]), y[:40])


@pytest.mark.parametrize(
    "model", [Lasso(0.1), Lasso(0.1, positive=True), ElasticNet(0.3, l1_ratio=0.1)], ids=str
)
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.usefixtures("too_wide_for_a_gram_matrix")
def test_fista_reaches_the_optimum_with_exact_zeros(model, form, backend):
    X, y, weights = problem(30, 70)
    X[:, 9] *= 100
    X[:, 10] = 0
    optimum = model.set_params(tol=1e-12, max_iter=10**5).fit(X, y, weights).coef_
    with agreeing_on_the_gpu(backend):
        found = model.set_params(tol=1e-8).fit(form(X), y, weights).coef_
    np.testing.assert_allclose(found, optimum, atol=1e-5)
    np.testing.assert_array_equal(found == 0, optimum == 0)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_fista_spans_several_blocks_of_threads(form, backend):
    X, y, weights = problem(40, 1100)
    with agreeing_on_the_gpu(backend):
        model = ElasticNet(0.3).fit(form(X + 3 * X[:, :1]), y, weights)
    assert model.n_iter_ < 100


@pytest.mark.usefixtures("too_wide_for_a_gram_matrix")
def test_too_few_fista_steps_warn(backend):
    with profile(mode="gpu", backend=backend) as result, pytest.warns(ConvergenceWarning):
        Lasso(1e-3, max_iter=1).fit(*problem(30, 70))
    assert result.pct == 100


def test_an_alpha_of_zero_gets_sklearns_advice_once(backend):
    with profile(mode="gpu", backend=backend):
        _, warned = outcome(lambda: Lasso(0).fit(*problem(30, 5)))
    assert sum("With alpha=0" in message for _, message in warned) == 1


@pytest.mark.parametrize("shape", [(40, 6), (12, 30)], ids=["tall", "wide"])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    "options",
    [
        {"store_cv_results": True, "alpha_per_target": True},
        {"scoring": "neg_mean_absolute_error", "fit_intercept": False},
    ],
    ids=["squares", "scorer"],
)
def test_leaving_one_out_gives_sklearns_scores(shape, form, options, backend):
    X, y, weights = problem(*shape, (3,))
    pair = Pair(RidgeCV(np.logspace(-2, 2, 7), **options), backend, 1e-7)
    pair.call("fit", form(X), y, sample_weight=weights)


@pytest.mark.parametrize("cv", [3, ShuffleSplit(2, random_state=0)], ids=["folds", "shuffled"])
def test_a_search_over_folds_is_one_gpu_call_with_sklearns_choice(cv, backend):
    X, y, weights = problem(40, 6)
    Pair(RidgeCV([0.1, 3, 100], cv=cv), backend, 1e-9).call("fit", X, y, sample_weight=weights)


def test_a_scorer_is_given_the_predictions_of_few_alphas_at_a_time(backend, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 200_000)
    X, y, _ = problem(4000, 4, (3,))
    model = RidgeCV(np.logspace(-2, 3, 40), scoring="r2")
    Pair(model, backend, 1e-8).call("fit", X, y)
    assert peak_bytes(lambda: model.fit(X, y), backend) < 20 * y.nbytes


def test_a_search_on_sparse_columns_of_unlike_sizes_verifies(backend):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        kinds, numbers = rng.integers(0, 40, 200), rng.normal(size=(200, 3))
        y = numbers.sum(axis=1) + rng.normal(size=40)[kinds] + rng.normal(size=200)
        with agreeing_on_the_gpu(backend):
            RidgeCV(cv=3).fit(sparse.csr_array(np.c_[numbers * [1, 100, 33], np.eye(40)[kinds]]), y)


def test_a_fold_of_no_weight_is_no_device_error(backend):
    X, y, _ = problem(30, 4)
    with profile(mode="gpu", backend=backend) as result:
        outcome(lambda: RidgeCV(cv=2).fit(X, y, np.arange(30) < 15))
    assert records(result) == {"RidgeCV.fit cpu:unsupported-input": 1}


def test_a_scoring_function_that_could_read_the_rows_keeps_a_search_on_the_cpu(predicted):
    RidgeCV(cv=2, scoring=lambda model, X, y: -abs(model.coef_).sum()).fit(*problem(20, 4))
    assert records(predicted) == {"RidgeCV.fit cpu:unsupported-parameter": 1}


@pytest.mark.parametrize("kind", ["binary", "text", "column", "multilabel", "one class"])
def test_a_ridge_classifier_takes_any_labels(kind, backend):
    X, y, weights = problem(40, 6, (3,))
    labels = {
        "binary": y[:, 0] > 0,
        "text": np.array(["a", "b", "c"])[y.argmax(axis=1)],
        "column": y.argmax(axis=1)[:, None],
        "multilabel": (y > 0).astype(int),
        "one class": np.ones(len(y), int),
    }[kind]
    pair = Pair(RidgeClassifier(class_weight="balanced"), backend, 1e-9)
    pair.call("fit", X, labels, sample_weight=weights)
    pair.call("predict", X)
    pair.call("score", X, labels)


def test_a_metric_that_fails_on_a_fold_scores_nan_as_in_sklearn(backend):
    X, y, _ = problem(30, 4)
    model = RidgeCV(cv=3, scoring="neg_mean_poisson_deviance")
    with (
        profile(mode="gpu", backend=backend) as result,
        pytest.warns(UserWarning, match="Scor|non-finite"),
    ):
        model.fit(X, y.clip(0))
    assert (result.pct, np.isnan(model.best_score_)) == (100, True)


def test_a_lack_of_memory_in_a_fold_is_a_fallback_and_no_score(backend, never_alone, monkeypatch):
    monkeypatch.setattr(ridge_solvers, "solve", mock.Mock(side_effect=DeviceMemoryError))
    with profile(mode="gpu", backend=backend) as result:
        RidgeCV(cv=2).fit(*problem(30, 4))
    assert records(result) == {"RidgeCV.fit cpu:out-of-memory": 1}


def test_what_a_scoring_function_calls_on_its_identity_regressor_is_not_counted(predicted):
    RidgeCV(scoring=lambda model, X, y, **_: -abs(model.predict(X) - y).mean()).fit(*problem(20, 4))
    assert records(predicted) == {"RidgeCV.fit gpu": 1}


@pytest.mark.parametrize("spoiled", ["coef_", "intercept_", "best_score_"])
def test_verifying_notices_a_wrong_search_on_sparse_rows(spoiled, backend, monkeypatch):
    search = ridge_cv._fit_by_search

    def wrongly(job, *rest):
        search(job, *rest)
        vars(job.model)[spoiled] = vars(job.model)[spoiled] * 1.05 + 0.05

    monkeypatch.setattr(ridge_cv, "_fit_by_search", wrongly)
    X, y, _ = problem(60, 6)
    with verifying(backend) as ledger:
        RidgeCV(cv=3).fit(sparse.csr_array(X), y)
    assert spoiled in str(ledger.differences)


@since("1.8")
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
@pytest.mark.parametrize("start", ["zeros at the largest alpha", "the last fit"])
def test_a_start_that_is_optimal_takes_no_sweep_however_its_gap_rounds(start, l1_ratio, backend):
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(30, 1)), rng.normal(size=30)
        largest = abs((X[:, 0] - X.mean()) @ (y - y.mean())) / (30 * l1_ratio)
        # A little under the largest, as another order of the sum can leave it.
        alpha = largest / 3 if start == "the last fit" else largest * (1 - 1e-15)
        pair, kept = Pair(ElasticNet(alpha, l1_ratio=l1_ratio, warm_start=True), backend, 1e-12), 0
        if start == "the last fit":
            pair.call("fit", X, y)
            kept = pair.gpu.coef_.item()
        pair.call("fit", X, y)
        assert (pair.gpu.n_iter_, pair.gpu.coef_.item()) == (0, kept)
