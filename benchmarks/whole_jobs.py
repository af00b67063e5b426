"""Jobs as people write them, with no word of a GPU. Each returns numbers that must agree."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_blobs
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score, silhouette_score
from sklearn.model_selection import GridSearchCV, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

Data = tuple[Any, ...]
_NUMBERS = [f"number_{i}" for i in range(20)]
_TEXTS = [f"text_{i}" for i in range(8)]


class WholeJob(NamedTuple):
    key: str
    title: str
    # Takes the number of rows.
    data: Callable[[int], Data]
    rows: int
    run: Callable[..., Any]
    # The least speed-up over scikit-learn that the project aims for.
    target: float


def numbers(rows: int, columns: int, dtype: type = np.float64) -> Data:
    """Columns of falling spread, so that PCA's directions are clear, and a noisy linear score."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns), dtype)  # type: ignore[call-overload]
    X[:, 1:] += X[:, :-1] * np.linspace(1, 0, columns - 1, dtype=dtype)
    return X, X @ rng.standard_normal(columns).astype(dtype) + 3 * rng.standard_normal(rows)


def classes(rows: int, columns: int) -> Data:
    X, score = numbers(rows, columns)
    return X, (score > 0).astype(int)


def with_gaps(X: Any) -> Any:
    X[np.random.default_rng(1).random(X.shape, np.float32) < 0.02] = np.nan
    return X


def mixed_frame(rows: int) -> Data:
    rng, (X, score) = np.random.default_rng(2), numbers(rows, len(_NUMBERS))
    frame = pd.DataFrame(with_gaps(X), columns=_NUMBERS)
    for i, name in enumerate(_TEXTS):
        codes = rng.integers(0, 5 * (i + 1), rows)
        frame[name] = np.array([f"{name} value {code}" for code in range(40)], object)[codes]
        score += rng.standard_normal(40)[codes]
    return frame, (score > np.median(score)).astype(int)


def tall_with_gaps(rows: int) -> Data:
    X, score = numbers(rows, 128, np.float32)
    return with_gaps(X), score


def documents(rows: int) -> Data:
    """100 words each, from 50,000 that are as unevenly used as real ones."""
    rng = np.random.default_rng(0)
    letters = rng.choice(list("abcdefghijklmnopqrstuvwxyz"), (50_000, 9))
    words = np.array(["".join(row[: 3 + i % 7]) for i, row in enumerate(letters)], object)
    chosen = (len(words) ** rng.random((rows, 100))).astype(int) - 1
    score = rng.standard_normal(len(words))[chosen].sum(axis=1)
    return [" ".join(row) for row in words[chosen]], (score > np.median(score)).astype(int)


def blobs(rows: int) -> Data:
    return make_blobs(rows, 32, centers=8, cluster_std=2, random_state=0)[:1]


def tabular(frame: Any, y: Any) -> Any:
    train, test, y_train, y_test = train_test_split(frame, y, random_state=0)
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), _NUMBERS),
        (OneHotEncoder(handle_unknown="ignore"), _TEXTS),
    )
    model = make_pipeline(columns, LogisticRegression()).fit(train, y_train)
    return roc_auc_score(y_test, model.predict_proba(test)[:, 1])


def search(X: Any, y: Any, n_jobs: int | None = None) -> Any:
    model = make_pipeline(StandardScaler(), PCA(random_state=0), LogisticRegression())
    grid = {"pca__n_components": [10, 30, 50], "pca__whiten": [False, True]}
    found = GridSearchCV(model, grid, cv=4, scoring="roc_auc", n_jobs=n_jobs).fit(X, y)
    return found.cv_results_["mean_test_score"]


def four_steps(X: Any, y: Any) -> Any:
    model = make_pipeline(SimpleImputer(), StandardScaler(), PCA(64), Ridge())
    return model.fit(X, y).score(X, y)


def text(texts: list[str], y: Any) -> Any:
    train, test, y_train, y_test = train_test_split(texts, y, random_state=0)
    return make_pipeline(TfidfVectorizer(), LinearSVC()).fit(train, y_train).score(test, y_test)


def choosing_k(X: Any) -> Any:
    return [silhouette_score(X, KMeans(k, random_state=0).fit_predict(X)) for k in (4, 6, 8)]


def importances(X: Any, y: Any) -> Any:
    train, test, y_train, y_test = train_test_split(X, y, random_state=0)
    forest = RandomForestClassifier(n_jobs=-1, random_state=0).fit(train, y_train)
    found = permutation_importance(forest, test, y_test, random_state=0)
    return np.append(found.importances_mean, forest.score(test, y_test))


def boosting(X: Any, y: Any) -> Any:
    return cross_val_score(HistGradientBoostingClassifier(random_state=0), X, y, cv=3)


_SEARCH = "`GridSearchCV` of scaler, PCA and logistic regression"
_WIDE = partial(classes, columns=100)
JOBS = (
    WholeJob("frame", "Impute, scale, one-hot, classify a frame", mixed_frame, 10**6, tabular, 5),
    WholeJob("search", _SEARCH, _WIDE, 300_000, search, 20),
    WholeJob("n-jobs", "The same with `n_jobs=-1`", _WIDE, 300_000, partial(search, n_jobs=-1), 4),
    WholeJob("steps", "Imputer, scaler, PCA, ridge", tall_with_gaps, 2_000_000, four_steps, 70),
    WholeJob("text", "`TfidfVectorizer` and `LinearSVC`", documents, 60_000, text, 10),
    WholeJob("k", "`KMeans` and `silhouette_score` for three k", blobs, 24_000, choosing_k, 80),
    WholeJob(
        "importance",
        "A forest, then `permutation_importance`",
        partial(classes, columns=24),
        60_000,
        importances,
        15,
    ),
    WholeJob(
        "boosting",
        "`cross_val_score` of histogram boosting",
        partial(classes, columns=40),
        500_000,
        boosting,
        9,
    ),
)
