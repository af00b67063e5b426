from unittest import mock

import numpy as np
from releases import RELEASE
from scipy import sparse
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    IsolationForest,
    RandomForestClassifier,
    RandomForestRegressor,
)
from traits import Traits

from pytest_gpuaccel.engine.ensemble.hist_gradient_boosting import growth
from pytest_gpuaccel.engine.tree import inputs

_BOOSTER = Traits(
    parameters={"max_iter": 2, "max_depth": 2, "min_samples_leaf": 8, "learning_rate": 0.5},
    takes_sparse=False,
    accepts=("infinity",),
    exempt={
        "test_columns_with_the_same_categories_of_numbers_count_as_those_numbers": (
            "it takes them for categories"
        )
    },
    learned=lambda model: model._predictors[0][0].nodes["value"],
)
_FOREST = Traits(
    learned=lambda model: model.estimators_[0].tree_.threshold,
    max_rows=5000,  # or scikit-learn takes minutes
    exempt={"test_a_fit_takes_at_most_two_and_a_half_times_its_input": "nodes take more"},
)
_EXACT_BOOSTER = Traits(
    parameters={"n_estimators": 2, "max_depth": 2, "learning_rate": 0.5},
    # The regressor's `apply` takes no list in scikit-learn.
    arguments={"apply": lambda model, X, y: (np.asarray(X) if isinstance(X, list) else X,)},
    judged=True,
    learned=lambda model: model.estimators_[0, 0].tree_.threshold,
    max_rows=20_000,
)
TRAITS = {
    kind + task: traits
    for kind, traits in (
        ("ExtraTrees", _FOREST),
        ("RandomForest", _FOREST),
        ("HistGradientBoosting", _BOOSTER),
        ("GradientBoosting", _EXACT_BOOSTER),
    )
    for task in ("Classifier", "Regressor")
}
TRAITS["IsolationForest"] = Traits(
    parameters={"n_estimators": 3, "max_samples": 16},
    exempt=dict.fromkeys(
        ("infinity", "test_what_sklearn_refuses_gets_its_exception"),
        "scikit-learn's fit takes infinity and a sparse NaN, and ours falls back",
    )
    | ({"nan": "the fit falls back"} if RELEASE < (1, 9) else {}),
    learned=lambda model: model.estimators_[0].tree_.threshold,
)


def use_kernels():
    _use_forests()
    _use_boosters()
    _use_exact_boosters()


def _use_exact_boosters():
    X = np.random.default_rng(0).normal(size=(333, 3)).astype(np.float32)
    y, small = np.digitize(X[:, 0] + X[:, 1], [0, 1]), {"n_estimators": 1, "subsample": 0.9}
    GradientBoostingClassifier(max_leaf_nodes=3, **small).fit(X, y).predict_proba(X)
    GradientBoostingRegressor(loss="huber", **small).fit(X, X[:, 0], sample_weight=y + 1).predict(X)


def _use_forests():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(333, 11)).astype(np.float32)
    y = np.digitize(X[:, 0] + X[:, 1], [0, 1])
    gapped = np.where(rng.random(X.shape) < 0.1, np.nan, X)
    gapped[:, 3] = 1
    balanced = {"oob_score": True, "class_weight": "balanced_subsample", "max_features": 9}
    RandomForestClassifier(2, max_depth=4, **balanced).fit(gapped, y).predict(gapped)
    RandomForestRegressor(2, max_depth=3).fit(gapped, X[:, :4], sample_weight=y + 1).apply(gapped)
    RandomForestRegressor(2, max_depth=2, criterion="absolute_error").fit(X, X[:, 0])
    ExtraTreesClassifier(2, max_depth=3).fit(gapped, np.arange(len(X)) % 40)
    IsolationForest(n_estimators=2, max_samples=17, max_features=9).fit_predict(X)
    rows = sparse.csr_array(X * (X > 1))
    with mock.patch.object(inputs, "dense_within_budget", lambda X, cost: X):
        RandomForestClassifier(2, max_depth=3).fit(rows, y).predict(rows)
        ExtraTreesClassifier(2, max_depth=3).fit(rows, y)


def _use_boosters():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2333, 11)).astype(np.float32)
    X[:, 3] = rng.integers(0, 37, len(X))
    y = np.digitize(X[:, 0] + X[:, 3] % 2, [0, 1])
    X[rng.random(X.shape) < 0.1] = np.nan
    small = {"max_iter": 1, "max_leaf_nodes": 5, "early_stopping": True, "warm_start": True}
    model = HistGradientBoostingClassifier(categorical_features=[3], max_features=0.7, **small)
    model.fit(X, y).set_params(max_iter=2).fit(X, y).predict_proba(X)
    model = HistGradientBoostingRegressor("absolute_error", interaction_cst="pairwise", **small)
    with mock.patch.object(growth, "KEPT_HISTOGRAM_BYTES", 0):
        model.set_params(max_bins=9).fit(X, y + rng.random(len(X)), sample_weight=y + 1).predict(X)
