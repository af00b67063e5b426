"""The timed calls. Data is standard-normal float32 NumPy, on the host."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.preprocessing import MinMaxScaler, StandardScaler


@lru_cache(maxsize=1)
def regression(scale: float) -> tuple[Any, ...]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((int(2_000_000 * scale), 256), np.float32)
    return X, X @ rng.standard_normal(256, np.float32) + rng.standard_normal(len(X), np.float32)


def features(scale: float) -> tuple[Any, ...]:
    return regression(scale)[:1]


def ten_classes(scale: float) -> tuple[Any, ...]:
    """Each row's class is the largest of ten random linear scores."""
    X = regression(scale)[0][: int(1_000_000 * scale)]
    slopes = np.random.default_rng(1).standard_normal((256, 10), np.float32)
    return X, (X @ slopes).argmax(axis=1)


def narrow(scale: float) -> tuple[Any, ...]:
    return (np.random.default_rng(2).standard_normal((int(1_000_000 * scale), 64), np.float32),)


def small(scale: float) -> tuple[Any, ...]:
    X = np.random.default_rng(3).standard_normal((1000, 20), np.float32)
    return X, X.sum(axis=1)


@dataclass(frozen=True)
class Workload:
    key: str
    title: str
    data: Callable[[float], tuple[Any, ...]]
    # Builds the estimator, given X.
    model: Callable[[Any], Any]
    # The fitted attribute on which the answers must agree; None times and compares `method`.
    answer: str | None
    method: str = "fit"
    # Whether scikit-learn has an array API path for it, and the parameters that this needs.
    array_api: dict[str, Any] | None = None


def _kmeans(X: Any) -> KMeans:
    return KMeans(256, init=X[:256], max_iter=50, tol=0)


WORKLOADS = (
    Workload(
        "ridge", "Ridge().fit", regression, lambda X: Ridge(), "coef_", array_api={"solver": "svd"}
    ),
    Workload(
        "ridge-predict",
        "Ridge().predict",
        regression,
        lambda X: Ridge(),
        None,
        "predict",
        {"solver": "svd"},
    ),
    Workload("linear", "LinearRegression().fit", regression, lambda X: LinearRegression(), "coef_"),
    Workload(
        "pca", "PCA(32).fit", features, lambda X: PCA(32), "explained_variance_", array_api={}
    ),
    Workload(
        "standard",
        "StandardScaler().fit",
        features,
        lambda X: StandardScaler(),
        "scale_",
        array_api={},
    ),
    Workload(
        "standard-transform",
        "StandardScaler().transform",
        features,
        lambda X: StandardScaler(),
        None,
        "transform",
        {},
    ),
    Workload(
        "minmax", "MinMaxScaler().fit", features, lambda X: MinMaxScaler(), "scale_", array_api={}
    ),
    Workload(
        "logistic",
        "LogisticRegression().fit",
        ten_classes,
        lambda X: LogisticRegression(),
        "coef_",
        array_api={},
    ),
    Workload("kmeans", "KMeans(256, max_iter=50, tol=0).fit", narrow, _kmeans, "inertia_"),
    Workload(
        "ridge-small", "Ridge().fit", small, lambda X: Ridge(), "coef_", array_api={"solver": "svd"}
    ),
)
