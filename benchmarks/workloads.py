"""The workloads of `gpuaccel bench`, at full size. Data is NumPy's, on the host."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.datasets import make_blobs
from sklearn.manifold import trustworthiness
from sklearn.metrics import log_loss

from pytest_gpuaccel.benchmarking.workloads import (
    MAX_QUERIES,
    Data,
    best_of,
    linear_score,
    model_for,
    normal,
)


@cache
def regression() -> Data:
    X = normal(2_000_000, 256)
    return X, linear_score(X)


def features() -> Data:
    return regression()[:1]


@cache
def ten_classes() -> Data:
    X = regression()[0][:1_000_000]
    return X, best_of(X, 10)


@cache
def ten_grades() -> Data:
    """The deciles of one linear score, which take L-BFGS far more steps than `ten_classes`."""
    X, score = (array[:1_000_000] for array in regression())
    return X, np.digitize(score, np.quantile(score, np.arange(1, 10) / 10))


@cache
def narrow() -> Data:
    return (normal(1_000_000, 64),)


def points() -> Data:
    return (narrow()[0][:500_000],)


@cache
def three_classes() -> Data:
    return *points(), best_of(*points(), 3)


def unseen_rows() -> Any:
    return narrow()[0][-MAX_QUERIES:]


@cache
def tall(with_classes: bool) -> Data:
    X = normal(2_000_000, 64)
    score = linear_score(X)
    return X, score > 0 if with_classes else score


@cache
def thin() -> Data:
    return (normal(1_000_000, 32),)


@cache
def two_classes() -> Data:
    X = thin()[0][:20_000]
    return X, linear_score(X) > 0


@cache
def blobs(rows: int) -> Data:
    X, _ = make_blobs(100_000, 32, centers=20, cluster_std=2, random_state=0)
    return (X[:rows].astype(np.float32),)


@cache
def plane(rows: int) -> Data:
    return (np.random.default_rng(0).random((rows, 2)),)


@dataclass(frozen=True)
class Workload:
    key: str
    title: str
    data: Callable[[], Data]
    estimator: str
    # The least speed-up over scikit-learn that the project aims for.
    target: float | None
    # What must agree with scikit-learn, given what the timed call returned.
    answer: Callable[[Any], Any] = lambda returned: returned
    # The timed call on a fitted model, given X. None times the fit.
    use: Callable[[Any, Any], Any] | None = None
    # Whether scikit-learn has an array API path for it, and the parameters that this needs.
    array_api: dict[str, Any] | None = None
    # Where they differ from those of `gpuaccel bench`.
    parameters: dict[str, Any] = field(default_factory=dict)
    # Whether the timed call makes the fit too, before `use`.
    with_fit: bool = False
    # The method that is timed where there is no `use`.
    fit_method: str = "fit"

    def model(self, X: Any) -> Any:
        return model_for(self.estimator, X).set_params(**self.parameters)


def _graded_loss(model: Any) -> float:
    """This problem is so flat that the step on which L-BFGS stops moves the coefficients by 1 %."""
    X, y = ten_grades()
    return log_loss(y, model.predict_proba(X))


def _unseen_accuracy(model: Any) -> float:
    return model.score(unseen_rows(), best_of(unseen_rows(), 3))


def _trustworthiness(model: Any) -> float:
    return trustworthiness(blobs(10_000)[0][:2000], model.embedding_[:2000])


WORKLOADS = (
    Workload(
        "ridge",
        "Ridge().fit",
        regression,
        "Ridge",
        30,
        lambda model: model.coef_,
        array_api={"solver": "svd"},
    ),
    Workload(
        "ridge-predict",
        "Ridge().predict",
        regression,
        "Ridge",
        3.5,
        use=lambda model, X: model.predict(X),
        array_api={"solver": "svd"},
    ),
    Workload(
        "linear",
        "LinearRegression().fit",
        regression,
        "LinearRegression",
        80,
        lambda model: model.coef_,
    ),
    Workload(
        "pca",
        "PCA(32).fit",
        features,
        "PCA",
        12,
        lambda model: model.explained_variance_,
        array_api={},
    ),
    Workload(
        "scaler",
        "StandardScaler().fit",
        features,
        "StandardScaler",
        60,
        lambda model: model.scale_,
        array_api={},
    ),
    Workload(
        "scaler-transform",
        "StandardScaler().transform",
        features,
        "StandardScaler",
        None,
        lambda X: X[::1000],
        lambda model, X: model.transform(X),
        {},
    ),
    Workload(
        "logistic",
        "LogisticRegression().fit",
        ten_grades,
        "LogisticRegression",
        150,
        _graded_loss,
        array_api={},
    ),
    Workload(
        "logistic-easy",
        "LogisticRegression().fit",
        ten_classes,
        "LogisticRegression",
        None,
        lambda model: model.coef_,
    ),
    Workload(
        "kmeans",
        "KMeans(256, max_iter=50, tol=0).fit",
        narrow,
        "KMeans",
        40,
        lambda model: model.inertia_,
    ),
    Workload(
        "neighbors",
        "NearestNeighbors(n_neighbors=10).kneighbors",
        points,
        "NearestNeighbors",
        50,
        lambda found: found[0],
        lambda model, X: model.kneighbors(unseen_rows()),
    ),
    Workload(
        "forest",
        "RandomForestClassifier(100, max_depth=10).fit",
        three_classes,
        "RandomForestClassifier",
        50,
        _unseen_accuracy,
    ),
    Workload(
        "forest-deep",
        "RandomForestClassifier().fit",
        lambda: tuple(array[:100_000] for array in three_classes()),
        "RandomForestClassifier",
        None,
        _unseen_accuracy,
        parameters={"max_depth": None},
    ),
    Workload(
        "forest-predict",
        "RandomForestClassifier(100, max_depth=10).predict",
        three_classes,
        "RandomForestClassifier",
        15,
        use=lambda model, X: model.predict(X),
    ),
    Workload(
        "boosting",
        "HistGradientBoostingClassifier().fit",
        partial(tall, True),
        "HistGradientBoostingClassifier",
        10,
        lambda model: model.validation_score_[-1],
    ),
    Workload(
        "boosting-values",
        "HistGradientBoostingRegressor().fit",
        partial(tall, False),
        "HistGradientBoostingRegressor",
        10,
        lambda model: model.validation_score_[-1],
    ),
    Workload(
        "mixture",
        "GaussianMixture(32, max_iter=3, tol=0).fit",
        thin,
        "GaussianMixture",
        10,
        lambda model: model.lower_bound_,
        parameters={"n_components": 32, "max_iter": 3, "tol": 0},
    ),
    Workload(
        "svc",
        "SVC().fit",
        two_classes,
        "SVC",
        15,
        lambda model: model.decision_function(thin()[0][-500:]),
    ),
    Workload(
        "dbscan",
        "DBSCAN(eps=11).fit",
        partial(blobs, 100_000),
        "DBSCAN",
        30,
        lambda model: model.labels_,
        parameters={"eps": 11},
    ),
    Workload(
        "hdbscan",
        "HDBSCAN().fit",
        partial(blobs, 20_000),
        "HDBSCAN",
        30,
        lambda model: np.sort(np.bincount(model.labels_ + 1))[-20:],
    ),
    Workload(
        "plane-neighbors",
        "NearestNeighbors(n_neighbors=8).fit(X).kneighbors(X)",
        partial(plane, 2_000_000),
        "NearestNeighbors",
        15,
        lambda found: found[0][::100],
        lambda model, X: model.kneighbors(X),
        parameters={"n_neighbors": 8, "n_jobs": -1},
        with_fit=True,
    ),
    Workload(
        "plane-dbscan",
        "DBSCAN(eps=0.0015).fit",
        partial(plane, 1_000_000),
        "DBSCAN",
        20,
        lambda model: model.labels_,
        parameters={"eps": 0.0015},
    ),
    Workload("tsne", "TSNE().fit", partial(blobs, 10_000), "TSNE", 30, _trustworthiness),
)
