"""The timed calls. Data is standard-normal float32 NumPy, on the host."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

Data = tuple[Any, ...]


def normal(rows: int, columns: int, seed: int = 0) -> Any:
    X = np.empty((rows, columns), np.float32)
    generators = np.random.default_rng(seed).spawn(16)
    with ThreadPoolExecutor() as threads:
        for generator, part in zip(generators, np.array_split(X, 16), strict=True):
            threads.submit(generator.standard_normal, dtype=np.float32, out=part)
    return X


def best_of(X: Any, classes: int) -> Any:
    """Each row's class is the largest of some random linear scores."""
    return (X @ normal(X.shape[1], classes, seed=1)).argmax(axis=1)


@cache
def regression() -> Data:
    X = normal(2_000_000, 256)
    return X, (X @ normal(256, 1, seed=1) + normal(len(X), 1, seed=2))[:, 0]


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
    return narrow()[0][-20_000:]


@dataclass(frozen=True)
class Workload:
    key: str
    title: str
    data: Callable[[], Data]
    # Builds the estimator, given X.
    model: Callable[[Any], Any]
    # The least speed-up over scikit-learn that the project aims for.
    target: float | None
    # What must agree with scikit-learn, given what the timed call returned.
    answer: Callable[[Any], Any] = lambda returned: returned
    # The timed call on a fitted model, given X. None times the fit.
    use: Callable[[Any, Any], Any] | None = None
    # Whether scikit-learn has an array API path for it, and the parameters that this needs.
    array_api: dict[str, Any] | None = None


def _forest(X: Any) -> RandomForestClassifier:
    return RandomForestClassifier(100, max_depth=10, n_jobs=-1, random_state=0)


def _graded_loss(model: Any) -> float:
    """This problem is so flat that the step on which L-BFGS stops moves the coefficients by 1 %."""
    X, y = ten_grades()
    return log_loss(y, model.predict_proba(X))


def _unseen_accuracy(model: Any) -> float:
    return model.score(unseen_rows(), best_of(unseen_rows(), 3))


WORKLOADS = (
    Workload(
        "ridge",
        "Ridge().fit",
        regression,
        lambda X: Ridge(),
        30,
        lambda model: model.coef_,
        array_api={"solver": "svd"},
    ),
    Workload(
        "ridge-predict",
        "Ridge().predict",
        regression,
        lambda X: Ridge(),
        3.5,
        use=lambda model, X: model.predict(X),
        array_api={"solver": "svd"},
    ),
    Workload(
        "linear",
        "LinearRegression().fit",
        regression,
        lambda X: LinearRegression(),
        80,
        lambda model: model.coef_,
    ),
    Workload(
        "pca",
        "PCA(32).fit",
        features,
        lambda X: PCA(32),
        12,
        lambda model: model.explained_variance_,
        array_api={},
    ),
    Workload(
        "scaler",
        "StandardScaler().fit",
        features,
        lambda X: StandardScaler(),
        60,
        lambda model: model.scale_,
        array_api={},
    ),
    Workload(
        "scaler-transform",
        "StandardScaler().transform",
        features,
        lambda X: StandardScaler(),
        None,
        lambda X: X[::1000],
        lambda model, X: model.transform(X),
        {},
    ),
    Workload(
        "logistic",
        "LogisticRegression().fit",
        ten_grades,
        lambda X: LogisticRegression(),
        150,
        _graded_loss,
        array_api={},
    ),
    Workload(
        "logistic-easy",
        "LogisticRegression().fit",
        ten_classes,
        lambda X: LogisticRegression(),
        None,
        lambda model: model.coef_,
    ),
    Workload(
        "kmeans",
        "KMeans(256, max_iter=50, tol=0).fit",
        narrow,
        lambda X: KMeans(256, init=X[:256], max_iter=50, tol=0),
        40,
        lambda model: model.inertia_,
    ),
    Workload(
        "neighbors",
        "NearestNeighbors(n_neighbors=10).kneighbors",
        points,
        lambda X: NearestNeighbors(n_neighbors=10),
        50,
        lambda found: found[0],
        lambda model, X: model.kneighbors(unseen_rows()),
    ),
    Workload(
        "forest",
        "RandomForestClassifier(100, max_depth=10).fit",
        three_classes,
        _forest,
        100,
        _unseen_accuracy,
    ),
    Workload(
        "forest-deep",
        "RandomForestClassifier().fit",
        lambda: tuple(array[:100_000] for array in three_classes()),
        lambda X: _forest(X).set_params(max_depth=None),
        None,
        _unseen_accuracy,
    ),
    Workload(
        "forest-predict",
        "RandomForestClassifier(100, max_depth=10).predict",
        three_classes,
        _forest,
        15,
        use=lambda model, X: model.predict(X),
    ),
)
