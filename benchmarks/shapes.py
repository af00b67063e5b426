"""The tall, wide and sparse inputs of `breadth.py`, and each estimator's size of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from pytest_gpuaccel.benchmarking.workloads import normal

Shape = tuple[int, int]

_LARGE_BYTES = 100_000_000
_WORDS_A_ROW = 128
_VECTORIZERS = ("CountVectorizer", "HashingVectorizer", "TfidfVectorizer")


@lru_cache(1)
def documents(rows: int, columns: int, dtype: Any) -> Any:
    """CSR whose columns are as unevenly used as words: the nth, about once in n rows."""
    spread = np.random.default_rng(0).random((rows, _WORDS_A_ROW))
    spread = (spread + np.arange(_WORDS_A_ROW)) / _WORDS_A_ROW
    words = ((columns - _WORDS_A_ROW) ** spread).astype(np.int32)
    words += np.arange(_WORDS_A_ROW, dtype=np.int32)  # ascending and distinct
    starts = np.arange(rows + 1, dtype=np.int32) * _WORDS_A_ROW
    values = normal(rows, _WORDS_A_ROW, dtype=dtype)
    return sparse.csr_array((values.ravel(), words.ravel(), starts), (rows, columns))


@dataclass(frozen=True)
class Family:
    draw: Callable[..., Any]
    # Of float32 values, given the columns.
    row_bytes: Callable[[int], int]
    usual: Shape
    # By how a class's name begins. None where it takes no such data.
    others: dict[str, Shape | None]

    def shape_for(self, name: str) -> Shape | None:
        return next((s for start, s in self.others.items() if name.startswith(start)), self.usual)

    def is_large(self, shape: Shape) -> bool:
        return shape[0] * self.row_bytes(shape[1]) >= _LARGE_BYTES


FAMILIES = {
    "tall": Family(
        normal,
        lambda columns: 4 * columns,
        (400_000, 64),
        {
            **dict.fromkeys(_VECTORIZERS, (60_000, 64)),
            "DBSCAN": (60_000, 32),
            "DecisionTree": (30_000, 64),
            "ExtraTreesClassifier": (200_000, 64),
            "ExtraTreesRegressor": (50_000, 64),
            "GaussianMixture": (50_000, 32),
            "HDBSCAN": (10_000, 32),
            "KernelDensity": (10_000, 8),
            "KernelRidge": (10_000, 32),
            "LinearSVC": (100_000, 64),
            "LinearSVR": (20_000, 64),
            "LocalOutlierFactor": (60_000, 32),
            "OneClassSVM": (10_000, 32),
            "PolynomialFeatures": (3_200_000, 8),
            "RandomForestClassifier": (40_000, 64),
            "RandomForestRegressor": (10_000, 64),
            "SV": (10_000, 32),
            "TSNE": (2000, 32),
        },
    ),
    "wide": Family(
        normal,
        lambda columns: 4 * columns,
        (2500, 10_000),
        {
            **dict.fromkeys(_VECTORIZERS, (400, 10_000)),
            "DecisionTree": (500, 5000),
            "ExtraTreesRegressor": (400, 5000),
            "ElasticNet": (1000, 5000),
            "GaussianMixture": (2000, 500),
            "HDBSCAN": (1000, 4000),
            "HistGradientBoosting": (500, 1000),
            "KernelDensity": (1000, 4000),
            "LabelEncoder": None,
            "Lasso": (1000, 5000),
            "LinearDisc": (1000, 5000),
            "LinearRegression": (1500, 6000),
            "OneClassSVM": (1000, 4000),
            "PolynomialFeatures": None,
            "RandomForestRegressor": (200, 2000),
            "SV": (1000, 4000),
            "TSNE": (1000, 4000),
        },
    ),
    "sparse": Family(
        documents,
        lambda columns: 8 * _WORDS_A_ROW,
        (100_000, 50_000),
        {
            **dict.fromkeys(_VECTORIZERS),
            **dict.fromkeys(["Gaussian", "Hist", "LabelEncoder", "LinearDisc", "MinMax"]),
            **dict.fromkeys(["OneHot", "Ordinal", "Polynomial", "Robust", "Standard", "PCA"]),
            "DBSCAN": (4000, 50_000),
            "DecisionTree": (4000, 50_000),
            "ExtraTreesRegressor": (500, 50_000),
            "HDBSCAN": (3000, 50_000),
            "KernelDensity": None,
            "KernelRidge": (4000, 50_000),
            "KMeans": (5000, 50_000),
            "KNeighbors": (4000, 50_000),
            "LinearRegression": (20_000, 50_000),
            "LinearSV": (20_000, 50_000),
            "LogisticRegression": (10_000, 50_000),
            "LocalOutlierFactor": (4000, 50_000),
            "NearestNeighbors": (4000, 50_000),
            "OneClassSVM": (2000, 50_000),
            "RandomForestRegressor": (1000, 50_000),
            "RidgeCV": (2000, 50_000),
            "Ridge": (20_000, 50_000),
            "SV": (2000, 50_000),
            "TSNE": None,
        },
    ),
}
