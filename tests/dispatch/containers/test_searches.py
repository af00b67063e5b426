"""Searches and drivers cut, shuffle and score on the device, with scikit-learn's results."""

import gc
import os
import warnings
from contextlib import nullcontext
from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from parity import assert_same, outcome
from residence import run, same_as_sklearn, same_as_through_the_host
from samples import ON_MATRICES, data_for, make
from scipy import sparse, stats
from sklearn import metrics
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    KFold,
    RandomizedSearchCV,
    ShuffleSplit,
    cross_val_predict,
    cross_val_score,
    cross_validate,
    learning_curve,
    permutation_test_score,
    validation_curve,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, StandardScaler

from pytest_gpuaccel.device.interface import DeviceMemoryError
from pytest_gpuaccel.engine import residency, resident_models
from pytest_gpuaccel.engine.known_vectors import KnownVectors
from pytest_gpuaccel.engine.model_selection import has_device_form, score_on_device, scores
from pytest_gpuaccel.engine.refusals import RefusedInput

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 6)) * np.linspace(1, 3, 6)
y = X[:, :4].sum(axis=1) + rng.normal(size=120)
S = sparse.csr_array(np.where(X > 0, X, 0))
FRAME = pd.DataFrame(X, columns=list("abcdef"), index=range(120, 0, -1))
FRAME = FRAME.astype({"a": np.float32}).assign(e=(X[:, 4] * 9).astype(int), f=X[:, 5] > 0)
WIDE = rng.normal(size=(3000, 60))
MODEL = make_pipeline(MaxAbsScaler(), Ridge(solver="lsqr", tol=1e-12))
GRID = {"ridge__alpha": [0.1, 10]}


def results(search, data=X, targets=y):
    search.fit(data, targets)
    found = {k: v for k, v in search.cv_results_.items() if "time" not in k and "param" not in k}
    return [*found.items()], search.best_index_, search.predict(data)


def without_times(found):
    return [each for each in found.items() if "time" not in each[0]]


JOBS = {
    "grid": lambda X: results(GridSearchCV(MODEL, GRID, cv=2, return_train_score=True), X),
    "random": lambda X: results(
        RandomizedSearchCV(MODEL, {"ridge__alpha": stats.expon()}, n_iter=2, cv=2, random_state=0),
        X,
    ),
    "halving": lambda X: results(HalvingGridSearchCV(MODEL, GRID, cv=2, random_state=0), X),
    "steps in the grid": lambda X: results(
        GridSearchCV(MODEL, {"maxabsscaler": ["passthrough", FunctionTransformer(abs)]}, cv=2), X
    ),
    "cross_validate": lambda X: without_times(
        cross_validate(MODEL, X, y, cv=2, scoring=["r2", "neg_mean_absolute_error"])
    ),
    "shuffled": lambda X: cross_val_score(MODEL, X, y, cv=ShuffleSplit(2, random_state=0)),
    "cross_val_predict": lambda X: cross_val_predict(MODEL, X, y, cv=2),
    "learning_curve": lambda X: learning_curve(MODEL, X, y, cv=2, train_sizes=[0.5, 1.0]),
    "validation_curve": lambda X: validation_curve(
        MODEL, X, y, cv=2, param_name="ridge__alpha", param_range=[1, 5]
    ),
    "permutation_test_score": lambda X: permutation_test_score(MODEL, X, y, cv=2, n_permutations=2),
    "masks": lambda X: cross_val_score(MODEL, X, y, cv=[(y > 0, y <= 0)]),
    "from the end": lambda X: cross_val_score(MODEL, X, y, cv=[(np.arange(-60, 0), np.arange(9))]),
    "out of range": lambda X: cross_val_score(MODEL, X, y, cv=[(np.arange(121), np.arange(9))]),
    "weights": lambda X: cross_val_score(MODEL, X, y, cv=2, params={"ridge__sample_weight": y**2}),
    "nested": lambda X: cross_val_score(GridSearchCV(MODEL, GRID, cv=2), X, y, cv=2),
}


@pytest.mark.parametrize("data", [X, S, FRAME], ids=["dense", "sparse", "frame"])
@pytest.mark.parametrize("job", JOBS)
def test_a_search_or_driver_gives_sklearns_results(job, data, backend):
    same_as_sklearn(lambda: JOBS[job](data), backend, 1e-7)
    if residency._holders:  # a collection takes longer than the test
        gc.collect()
    assert not residency._holders


@pytest.mark.parametrize("form", ["dense", "sparse", "frame"])
def test_a_search_uploads_its_matrix_once_for_all_the_candidates(form, backend):
    is_dense = form != "sparse"
    data = {"dense": WIDE, "sparse": sparse.csr_matrix(WIDE[:400]), "frame": pd.DataFrame(WIDE)}[
        form
    ]
    size = WIDE.nbytes if is_dense else data.data.nbytes + data.indices.nbytes
    model = make_pipeline(
        MaxAbsScaler(), RidgeClassifier() if is_dense else LogisticRegression(max_iter=1)
    )
    grid = {f"{model.steps[1][0]}__fit_intercept": [True, False]}
    search = GridSearchCV(model, grid, cv=3)
    labels = WIDE[: data.shape[0], 0] > 0
    kept, plain = same_as_through_the_host(
        lambda: clone(search).fit(data, labels).cv_results_["mean_test_score"], backend
    )
    assert kept.uploaded < 1.5 * size < 10 * size < plain.uploaded


@pytest.mark.parametrize("form", ["frame", "int64", "uint8", "counts"])
@pytest.mark.parametrize("name", ON_MATRICES)
def test_every_estimator_learns_the_same_from_a_fold(name, form, backend):
    model = make(name)
    rows, targets = data_for(model, rows=30)
    frame = pd.DataFrame(rows, columns=list("abcde")).astype({"a": int})
    if form == "counts":
        frame = sparse.csr_array((rows * 3).clip(0).astype(np.int32))
    elif form != "frame":
        frame = abs(rows * 9).astype(form)
    model = (
        model
        if hasattr(model, "score") or not hasattr(model, "transform")
        else make_pipeline(model, Ridge())
    )
    options = {
        "cv": [(np.arange(24), np.arange(9))],
        "error_score": "raise" if form == "counts" else np.nan,  # some take no sparse matrix
        "scoring": None if hasattr(model, "score") else "r2",
    }

    def job():
        found = cross_validate(model, frame, targets, return_estimator=True, **options)
        return found["estimator"], found["test_score"]

    kept, plain = run(job, backend), run(job, backend, resident=False)
    assert kept.records == plain.records
    assert [category for category, _ in kept.warned] == [category for category, _ in plain.warned]
    assert_same(kept.result, plain.result, 1e-12)


@pytest.mark.parametrize(
    "first",
    [
        ColumnTransformer([("some", StandardScaler(), ["a", "e"])]),
        make_pipeline(StandardScaler(), PCA(2)).set_output(transform="pandas"),
        HistGradientBoostingRegressor(max_iter=1, categorical_features=["f"]),
    ],
    ids=["columns by name", "set_output", "categories by name"],
)
def test_what_needs_more_of_a_frame_than_its_names_gets_the_frame(first, backend):
    model = make_pipeline(first, *[Ridge()] * hasattr(first, "transform"))
    kept = same_as_sklearn(lambda: cross_val_score(model, FRAME, y, cv=2), backend, 1e-6)
    assert all(each.endswith(" gpu") for each in kept.records)


@pytest.mark.parametrize("is_large", [False, True])
def test_a_neighbours_model_scores_on_the_fold_that_it_was_fitted_on(
    is_large, backend, monkeypatch
):
    if is_large:  # and so is tracked, and never compared
        monkeypatch.setattr(resident_models, "_MIN_TRACKED_BYTES", 0)
        monkeypatch.setattr(resident_models, "_MAX_COMPARED_BYTES", -1)
    rows = (WIDE[:200] * 999).astype(int if is_large else float)
    cv = [(np.arange(190), np.arange(190, 200))]
    search = GridSearchCV(KNeighborsRegressor(), {"n_neighbors": [1, 2, 3]}, cv=cv)
    kept = same_as_sklearn(
        lambda: search.fit(rows, rows[:, 0]).cv_results_["mean_test_score"], backend
    )
    assert kept.uploaded < 1.2 * rows.nbytes
    assert run(lambda: search.fit(rows, rows[:, 0]), backend).result.best_estimator_._fit_X is rows


def test_incremental_learning_and_neighbours_take_folds_too(backend):
    def job():
        options = {"cv": 2, "train_sizes": [0.5, 1.0], "exploit_incremental_learning": True}
        fitted = cross_validate(
            KNeighborsRegressor(), sparse.csr_matrix(X), y, cv=2, return_estimator=True
        )
        stored = [each._fit_X for each in fitted["estimator"]]
        return learning_curve(GaussianNB(), X, y > 0, **options), fitted["test_score"], stored

    same_as_sklearn(job, backend)


def test_a_precomputed_matrix_is_cut_both_ways(backend):
    distances, model = metrics.pairwise_distances(X), KNeighborsRegressor(metric="precomputed")
    same_as_sklearn(lambda: cross_val_score(model, distances, y, cv=2), backend)


def test_the_users_scorer_and_splitter_see_host_arrays(backend):
    seen = []

    class Splitter(KFold):
        def split(self, X, y=None, groups=None):
            seen.append(type(X))
            return super().split(X)

    def scorer(model, X, y):
        seen.append(type(X))
        return model.score(X, y)

    fitted = clone(MODEL).fit(X, y)
    for scoring in (scorer, {"own": scorer, "named": "r2"}):
        run(lambda s=scoring: cross_validate(MODEL, X, y, cv=Splitter(2), scoring=s), backend)
        run(lambda s=scoring: permutation_importance(fitted, X, y, scoring=s, n_repeats=1), backend)
    assert seen == [np.ndarray] * 2 * (3 + 7)


def test_a_failing_candidate_gets_the_error_score_and_the_rest_stay_on_the_device(backend):
    model, targets = make_pipeline(StandardScaler(), PCA(), Ridge()), WIDE[:, 0]
    search = GridSearchCV(model, {"pca__n_components": [99, 2, 3]}, cv=2, error_score=-5)
    kept = run(lambda: results(clone(search), WIDE, targets)[:2], backend)
    expected, warned = outcome(lambda: results(clone(search), WIDE, targets)[:2])
    assert_same(kept.result, expected, 1e-7)
    assert [category for category, _ in kept.warned] == [category for category, _ in warned] != []
    assert kept.uploaded < 2.5 * WIDE.nbytes  # the last `predict` has an upload of its own


def test_without_memory_for_the_whole_matrix_each_fold_goes_alone(
    backend, device, never_alone, monkeypatch
):
    upload = device.upload

    def upload_less_than_all(array):
        if array.shape == X.shape:
            raise DeviceMemoryError
        return upload(array)

    monkeypatch.setattr(device, "upload", upload_less_than_all)
    kept = same_as_sklearn(lambda: cross_val_score(MODEL, X, y, cv=3), backend, 1e-7)
    assert all(each.endswith(" gpu") for each in kept.records)


@pytest.mark.parametrize("options", [{}, {"max_samples": 0.5}, {"scoring": ["r2"]}], ids=str)
@pytest.mark.parametrize("form", ["array", "frame", "frame on the CPU"])
def test_permutation_importance_has_sklearns_shuffles(form, options, backend):
    columns = ColumnTransformer([("some", StandardScaler(), [0, 2, 3])])
    data, first = (X, [columns]) if form == "array" else (FRAME, [])
    model = make_pipeline(*first, Ridge(positive="CPU" in form)).fit(data, y)

    def job():
        found = permutation_importance(model, data, y, n_repeats=3, random_state=0, **options)
        return found.get("r2", found).importances

    same_as_sklearn(job, backend)


def test_permutation_importance_uploads_only_the_shuffles_order(backend):
    rows, targets = WIDE[:, :20].copy(), WIDE[:, 0]
    model = Ridge().fit(rows, targets)
    kept = run(lambda: permutation_importance(model, rows, targets, n_repeats=1), backend)
    assert kept.uploaded < 3.2 * rows.nbytes  # itself, and for each column an order and `y`


SCORERS = [
    "accuracy",
    "balanced_accuracy",
    "f1",
    "f1_macro",
    "f1_weighted",
    "precision",
    "recall_micro",
    "jaccard",
    "matthews_corrcoef",
    "roc_auc",
    "average_precision",
]


@pytest.mark.parametrize("labels", ["0 and 1", "booleans", "series", "-1 and 1", "three", "text"])
def test_named_scorers_give_sklearns_scores_warnings_and_errors(labels, backend, monkeypatch):
    monkeypatch.setattr(scores, "MIN_SCORED_ROWS", 0)
    targets = {
        "0 and 1": (y > 0) * 1,
        "booleans": y > 3,
        "series": pd.Series((y > 0) * 1.0),
        "-1 and 1": np.sign(y).astype(int),
        "three": np.digitize(y, [-2, 2]),
        "text": np.where(y > 0, "up", "down"),
    }[labels]
    for scoring in SCORERS:
        options = {"cv": 2, "scoring": scoring, "error_score": "raise"}
        same_as_sklearn(
            lambda o=options: cross_val_score(RidgeClassifier(), X.round(), targets, **o), backend
        )


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("targets", ["floats", "whole numbers", "constant", "with a gap", "huge"])
def test_regression_scorers_give_sklearns_scores_and_errors(targets, dtype, backend, monkeypatch):
    monkeypatch.setattr(scores, "MIN_SCORED_ROWS", 0)
    values = {
        "floats": y.astype(dtype) + 100,
        "whole numbers": y.astype(int),
        "constant": np.where(np.arange(120) < 60, y, 0.1),
        "with a gap": np.append(y[1:], np.nan),
        "huge": np.where(np.arange(120) < 60, y, y * 1e25).astype(dtype),
    }[targets]
    errors = ("mean_absolute", "mean_squared", "root_mean_squared")
    options = {"cv": [np.split(np.arange(120), 2)], "error_score": "raise"}
    for scoring in ("r2", *(f"neg_{each}_error" for each in errors)):
        job = partial(cross_val_score, Ridge(), X.astype(dtype), values, scoring=scoring, **options)
        same_as_sklearn(job, backend, 1e-4 if dtype is np.float32 else 1e-9)


@pytest.mark.parametrize("labels", [(0, 1), (-1, 1), (2, 5, 6), (0, 1, 2, 3)], ids=str)
def test_log_loss_is_sklearns_and_refuses_what_that_would(labels, device):
    draw = np.random.default_rng(0)
    true, shares = draw.choice(labels, 99), draw.dirichlet(np.full(len(labels), 0.02), 99)

    def score(true, shares):
        with device.session():
            return score_on_device(device, KnownVectors(0), metrics.log_loss, true, shares, {})()

    for given in (shares, shares.astype(np.float32), *[shares[:, 1]] * (len(labels) == 2)):
        expected = metrics.log_loss(true, given)
        assert score(true, given) == pytest.approx(
            expected, rel=100 * float(np.finfo(given.dtype).eps)
        )
    faults = (true.clip(None, labels[-2]), shares), (true, shares * 0.99), (true, shares * np.nan)
    for fault in (*faults, (true, 2 * shares - 1 / len(labels))):
        with pytest.raises(RefusedInput):
            score(*fault)


@pytest.mark.parametrize("scoring", ["r2", "neg_mean_squared_error", "neg_log_loss"])
def test_scoring_uploads_no_predictions(scoring, backend, monkeypatch):
    monkeypatch.setattr(scores, "MIN_SCORED_ROWS", 0)
    labels = np.digitize(WIDE[:, 0], [-1, 1])
    model, targets = (GaussianNB(), labels) if "log" in scoring else (Ridge(), WIDE[:, 5])

    def uploaded(n_candidates):
        search = GridSearchCV(model, [{}] * n_candidates, cv=2, scoring=scoring, refit=False)
        kept = run(lambda: search.fit(WIDE[:, :3].copy(), targets).best_score_, backend)
        assert np.isfinite(kept.result)
        return kept.uploaded

    monkeypatch.setattr("sklearn.metrics._regression.check_consistent_length", None)
    monkeypatch.setattr("sklearn.metrics._classification.check_consistent_length", None)
    assert uploaded(2) - uploaded(1) < len(WIDE)


def test_a_scorers_metric_is_the_devices_work(backend, monkeypatch):
    def job():
        return cross_val_score(RidgeClassifier(), X, y > 0, cv=2, scoring="roc_auc")

    on_host = run(job, backend)
    monkeypatch.setattr(scores, "MIN_SCORED_ROWS", 0)
    monkeypatch.setattr("sklearn.metrics._ranking.roc_curve", None)
    assert_same(run(job, backend).result, on_host.result, 1e-15)


@pytest.mark.parametrize("seed", range(6))
def test_metrics_agree_on_ties_imbalance_and_absent_labels(seed, device):
    draw = np.random.default_rng(seed)
    n_rows = scores.MIN_SCORED_ROWS + 1 + seed
    true = (draw.random(n_rows) < [0.5, 0.01][seed % 2]) * 1
    ranked = (true + draw.normal(size=n_rows)).round(seed).astype("fd"[seed % 2])
    guessed = draw.choice([0, 1, 5][: 1 + seed % 3], n_rows)
    cases = [(metrics.roc_auc_score, ranked, {}), (metrics.average_precision_score, ranked, {})]
    cases += [(metrics.accuracy_score, guessed, {}), (metrics.balanced_accuracy_score, guessed, {})]
    cases += [(metrics.precision_score, guessed, {"average": "macro"})]
    for metric, predicted, options in cases:
        assert has_device_form(metric, true, predicted, options)
        with device.session():
            finish = score_on_device(device, KnownVectors(0), metric, true, predicted, options)
        # From 1.10, scikit-learn adds up the areas of float32 scores in float32.
        exact = predicted.astype(float) if predicted is ranked else predicted
        expected, warned = outcome(lambda m=metric, p=exact, o=options: m(true, p, **o))
        assert outcome(finish) == (pytest.approx(expected, rel=1e-13), warned)


@pytest.mark.parametrize(
    "fault", ["one class", "NaN score", "NaN label", "fraction", "many labels"]
)
def test_what_a_metric_may_refuse_is_left_to_sklearn(fault, device):
    true, ranked = np.arange(10.0) % 2, np.arange(10.0)
    if fault == "one class":
        true[:] = 1
    elif fault == "NaN score":
        ranked[3] = np.nan
    else:
        true[3] = {"NaN label": np.nan, "fraction": 0.5, "many labels": 1e6}[fault]
    with pytest.raises(RefusedInput), device.session():
        score_on_device(device, KnownVectors(0), metrics.roc_auc_score, true, ranked, {})


@pytest.fixture
def workers(monkeypatch):
    """The number of jobs that each `Parallel` of the search starts, though threads run them."""
    started = []

    class Counting(joblib.parallel.ThreadingBackend):
        def configure(self, n_jobs=1, **options):
            started.append(n_jobs)
            return super().configure(n_jobs, **options)

    monkeypatch.setitem(joblib.parallel.BACKENDS, "loky", Counting)
    return started


@pytest.mark.parametrize(
    ("n_gpus", "grid", "scoring", "spreads"),
    [
        (1, GRID, None, False),
        (2, GRID, None, True),
        (1, {"ridge__positive": [False, True], "ridge__solver": ["auto"]}, None, True),
        (1, {"maxabsscaler": [MaxAbsScaler(), FunctionTransformer(abs)]}, None, True),
        (1, GRID, lambda model, X, y: os.getpid(), True),
        (1, GRID, metrics.make_scorer(lambda y, predicted: predicted.sum()), True),
        (1, {"maxabsscaler__copy": [False]}, None, True),
    ],
    ids=["one GPU", "two GPUs", "a fallback", "a CPU step", "own scorer", "own metric", "no copy"],
)
def test_n_jobs_starts_workers_only_where_they_can_help(
    n_gpus, grid, scoring, spreads, workers, backend, device, monkeypatch
):
    monkeypatch.setattr(device, "n_gpus", n_gpus)
    warnings.resetwarnings()  # an error filter keeps the workers of older releases
    search = GridSearchCV(MODEL, grid, cv=2, scoring=scoring)
    serial = run(lambda: results(clone(search), X.copy()), backend)
    parallel = run(lambda: results(clone(search).set_params(n_jobs=2), X.copy()), backend)
    assert (2 in workers) == spreads
    assert parallel.records == serial.records
    assert_same(parallel.result, serial.result, 0)


@pytest.mark.parametrize("why", ["float16", "loky by name", "warnings as errors"])
def test_workers_are_kept_where_running_in_turn_would_differ(
    why, workers, backend, device, monkeypatch
):
    monkeypatch.setattr(device, "n_gpus", 1)

    def job():
        warnings.simplefilter("error" if why == "warnings as errors" else "ignore")
        with joblib.parallel_config("loky") if why == "loky by name" else nullcontext():
            data = X.astype(np.float16 if why == "float16" else float)
            return cross_val_score(Ridge(), data, y, cv=2, n_jobs=2)

    assert len(run(job, backend).result) == 2
    assert (2 in workers) == (why != "warnings as errors" or sklearn.__version__.startswith("1.6."))


@pytest.mark.parametrize(
    "model",
    [
        GridSearchCV(Ridge(), np.ones(2), n_jobs=2),
        GridSearchCV(Ridge(), {"alpha": [1]}, n_jobs=np.ones(2)),
        ColumnTransformer([("a", PCA(), [0])], transformer_weights=pd.Series([1, 2])),
    ],
)
def test_a_bad_parameter_gets_sklearns_error(model, backend, device, monkeypatch):
    monkeypatch.setattr(device, "n_gpus", 1)
    assert "parameter" in str(same_as_sklearn(lambda: model.fit(X, y), backend).result)


def test_a_backend_that_the_user_chose_is_kept(backend, device, monkeypatch):
    monkeypatch.setattr(device, "n_gpus", 1)
    tasks = []

    class Own(joblib.parallel.ThreadingBackend):
        def configure(self, n_jobs=1, **options):
            tasks.append(n_jobs)
            return super().configure(n_jobs, **options)

    with joblib.parallel_config(Own()):
        same_as_sklearn(lambda: cross_val_score(MODEL, X, y, cv=2, n_jobs=2), backend, 1e-7)
    assert tasks == [2] * 3
