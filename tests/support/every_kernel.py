"""Launches every kernel on small, ragged data, few enough times for compute-sanitizer."""

import warnings
from unittest import mock

import families
import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import pytest_gpuaccel
from pytest_gpuaccel.engine.neighbors import search
from pytest_gpuaccel.engine.tree import growth, inputs

RNG = np.random.default_rng(0)
X = RNG.normal(size=(333, 11)).astype(np.float32)
y = np.digitize(X[:, 0] + X[:, 1], [0, 1])
GAPPED = np.where(RNG.random(X.shape) < 0.1, np.nan, X)
GAPPED[:, 3] = 1


def use_trees():
    balanced = {"oob_score": True, "class_weight": "balanced_subsample", "max_features": 9}
    RandomForestClassifier(2, max_depth=4, **balanced).fit(GAPPED, y).predict(GAPPED)
    RandomForestRegressor(2, max_depth=3).fit(GAPPED, X[:, :4], sample_weight=y + 1).apply(GAPPED)
    RandomForestRegressor(2, max_depth=2, criterion="absolute_error").fit(X, X[:, 0])
    ExtraTreesClassifier(2, max_depth=3).fit(GAPPED, np.arange(len(X)) % 40)


def use_large_nodes():
    """Blocks sort them, and share their features; and with few blocks, bound their scores first."""
    tall, labels = np.tile(GAPPED[:, :4], (5, 1)), np.tile(y, 5)
    for blocks in (2, 8):
        with mock.patch.object(growth, "_MAX_BLOCKS", blocks):
            DecisionTreeClassifier(max_depth=2).fit(tall, labels)
            DecisionTreeRegressor(max_leaf_nodes=3).fit(tall, labels)
    DecisionTreeClassifier(splitter="random", max_depth=1).fit(tall, labels)
    DecisionTreeRegressor(criterion="absolute_error", max_depth=1).fit(tall[:, 3::-3], labels)
    wide = sparse.csr_array(RNG.random((9, 3000)) < 0.02, dtype=np.float32)
    DecisionTreeClassifier().fit(wide, np.arange(9) % 4)
    DecisionTreeClassifier(max_depth=1).fit(
        sparse.csr_array(np.pad(tall[:, 3:] * labels[:, None], ((0, 0), (0, 40)))), labels
    )


def use_the_rest(X):
    KNeighborsClassifier(weights="distance").fit(X, y).predict(X[:40])
    NearestNeighbors(radius=0.3, metric="cosine").fit(X).radius_neighbors(X[:20], sort_results=True)
    KMeans(130, init=X[:130], max_iter=2).fit(X)
    LogisticRegression(max_iter=2).fit(X, y).predict(X)
    Ridge().fit(X, y)


def use_sparse_rows():
    rows = sparse.csr_array(X * (X > 1))
    with (
        mock.patch.object(inputs, "dense_within_budget", lambda X, cost: X),
        mock.patch.object(search, "dense_within_budget", lambda X, cost: X),
    ):
        RandomForestClassifier(2, max_depth=3).fit(rows, y).predict(rows)
        ExtraTreesClassifier(2, max_depth=3).fit(rows, y)
        NearestNeighbors().fit(rows).kneighbors(X[:9])
    KMeans(3, max_iter=2, random_state=0).fit(rows)
    Ridge(max_iter=2).fit(rows, y)


def use_every_kernel(backend):
    with (
        warnings.catch_warnings(action="ignore"),
        pytest_gpuaccel.profile(mode="gpu", backend=backend) as result,
    ):
        use_trees()
        use_large_nodes()
        use_sparse_rows()
        use_the_rest(X)
        use_the_rest(X.astype(np.float64))
        for use_kernels in families.KERNEL_USERS:
            use_kernels()
    assert result.pct == 100, result


if __name__ == "__main__":
    import cupy

    cupy.cuda.set_allocator(None)  # a pool would hide a step past an array's end
    use_every_kernel("cupy")
