"""Seeded data, and the model that is timed on it, for every supported estimator."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import all_estimators

Array = Any
Data = tuple[Array, ...]

_FOREST = {"max_depth": 10, "n_jobs": -1, "random_state": 0}
# By how a class's name begins, given X. Any other estimator is timed with its defaults.
_PARAMETERS: dict[str, Callable[[Array], dict[str, Any]]] = {
    "KMeans": lambda X: _from_centers(X[:256]),
    "AgglomerativeClustering": lambda X: {"n_clusters": min(8, X.shape[0])},
    "MiniBatchKMeans": lambda X: _from_centers(X[:256]) | {"max_iter": 5, "random_state": 0},
    "SpectralClustering": lambda X: {"gamma": 1 / X.shape[1], "random_state": 0},
    "SpectralEmbedding": lambda X: {"n_jobs": -1, "random_state": 0},
    "PCA": lambda X: {"n_components": min(32, *X.shape)},
    "IncrementalPCA": lambda X: {"n_components": min(10, *X.shape)},
    "KernelPCA": lambda X: {"n_components": 10, "kernel": "rbf"},
    "NMF": lambda X: {"n_components": min(16, *X.shape), "tol": 0, "random_state": 0},
    "GaussianRandomProjection": lambda X: _to_a_quarter(X),
    "SparseRandomProjection": lambda X: _to_a_quarter(X),
    "TruncatedSVD": lambda X: {"n_components": min(16, *X.shape), "random_state": 0},
    "GaussianMixture": lambda X: {"n_components": min(8, X.shape[0]), "random_state": 0},
    "ElasticNetCV": lambda X: {"n_jobs": -1},
    "LassoCV": lambda X: {"n_jobs": -1},
    "LogisticRegressionCV": lambda X: {"scoring": "neg_log_loss"},
    "ElasticNet": lambda X: {"alpha": 0.01},
    "Lasso": lambda X: {"alpha": 0.01},
    "GradientBoosting": lambda X: {"random_state": 0},
    "HistGradientBoosting": lambda X: {"random_state": 0},
    # Near the usual distance between standard-normal rows' nearer neighbours.
    "DBSCAN": lambda X: {"eps": 0.8 * X.shape[1] ** 0.5, "n_jobs": -1},
    "HDBSCAN": lambda X: {"copy": True, "n_jobs": -1},
    "TSNE": lambda X: {"perplexity": min(30, X.shape[0] / 2), "n_jobs": -1, "random_state": 0},
    "MLP": lambda X: {"max_iter": 10, "random_state": 0},
    "NearestNeighbors": lambda X: {"n_neighbors": 10},
    "LocalOutlierFactor": lambda X: {"novelty": True, "n_jobs": -1},
    "KernelRidge": lambda X: {"kernel": "rbf"},
    "Nystroem": lambda X: {"n_components": min(256, X.shape[0]), "random_state": 0},
    "IsolationForest": lambda X: {"contamination": 0.01, "n_jobs": -1, "random_state": 0},
    "DecisionTree": lambda X: {"max_depth": 10, "random_state": 0},
    "ExtraTrees": lambda X: _FOREST,
    "RandomForest": lambda X: _FOREST,
}
_INPUTS: dict[str, Callable[[Array], Array]] = {
    "ComplementNB": lambda X: abs(X).round(),
    "KNNImputer": lambda X: np.where(X > 1.5, np.nan, X),
    "LabelBinarizer": lambda X: (X.ravel() * 2).clip(-4, 4).astype(np.int64),
    "LabelEncoder": lambda X: (X.ravel() * 100).astype(np.int64),
    "MultinomialNB": lambda X: abs(X).round(),
    "NMF": abs,
    "OneHotEncoder": lambda X: (X * 2).clip(-4, 4).round(),
    "OrdinalEncoder": lambda X: (X * 2).clip(-4, 4).round(),
    "PolynomialFeatures": lambda X: X[:, :8].copy(),
    "QuantileTransformer": abs,
    "SimpleImputer": lambda X: np.where(X > 1.5, np.nan, X),
    "TargetEncoder": lambda X: (X * 20).round(),
    "TfidfTransformer": lambda X: X.clip(0).round(),
}
# A search costs queries times points, so it takes no more queries than this.
MAX_QUERIES = 20_000


def normal(rows: int, columns: int, seed: int = 0, dtype: Any = np.float32) -> Array:
    """Return standard-normal data, drawn on several threads."""
    X = np.empty((rows, columns), dtype)
    generators = np.random.default_rng(seed).spawn(16)
    with ThreadPoolExecutor() as threads:
        for generator, part in zip(generators, np.array_split(X, 16), strict=True):
            threads.submit(generator.standard_normal, dtype=X.dtype, out=part)
    return X


def linear_score(X: Array) -> Array:
    """Return a regression target: a random linear function of `X`, with noise."""
    return (X @ normal(X.shape[1], 1, seed=1) + normal(X.shape[0], 1, seed=2))[:, 0]


def best_of(X: Array, classes: int) -> Array:
    """Return class labels: for each row, the index of the largest of some random linear scores."""
    return (X @ normal(X.shape[1], classes, seed=1)).argmax(axis=1)


def model_for(name: str, X: Array) -> Any:
    """Return the estimator of this name, with the parameters with which it is timed."""
    chosen = next((each for start, each in _PARAMETERS.items() if name.startswith(start)), None)
    return _classes()[name](**(chosen(X) if chosen else {}))


def input_for(model: object, X: Array) -> Array:
    """Return what the model takes in place of standard-normal `X`, an array or CSR."""
    if type(model).__name__.endswith("Vectorizer"):
        return documents(X)
    convert = _INPUTS.get(type(model).__name__, lambda X: X)
    if isinstance(X, np.ndarray):
        return convert(X)
    return type(X)((convert(X.data), X.indices, X.indptr), X.shape)


def documents(X: Array) -> list[str]:
    """Return a document for each row, with a word for each stored value. Some words are rare."""
    is_dense = isinstance(X, np.ndarray)
    numbers = (abs(X if is_dense else X.data).clip(0, 4) ** 3 * 800).astype(np.int64)
    words = np.array([f"w{i}" for i in range(numbers.max(initial=0) + 1)], object)[numbers]
    return list(map(" ".join, words if is_dense else np.split(words, X.indptr[1:-1])))


def data_for(model: object, X: Array) -> Data:
    """Return the arguments of the model's `fit`."""
    if type(model).__name__ == "TargetEncoder":
        return input_for(model, X), linear_score(X)
    if is_classifier(model) or hasattr(model, "score_func"):
        return input_for(model, X), best_of(X, 3)
    return (X, linear_score(X)) if is_regressor(model) else (input_for(model, X),)


def _to_a_quarter(X: Array) -> dict[str, Any]:
    return {"n_components": -(-X.shape[1] // 4), "random_state": 0}


def _from_centers(centers: Array) -> dict[str, Any]:
    """Return fixed centres and a fixed number of steps, so that both sides do the same work."""
    centers = centers if isinstance(centers, np.ndarray) else centers.toarray()
    return {"n_clusters": len(centers), "init": centers, "max_iter": 50, "tol": 0}


@cache
def _classes() -> dict[str, type]:
    return dict(all_estimators())
