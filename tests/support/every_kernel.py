"""Launches every kernel on small, ragged data, few enough times for compute-sanitizer."""

import warnings
from unittest import mock

import families
import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from spatial import tree_at_any_size

import pytest_gpuaccel
from pytest_gpuaccel.engine.cluster import lloyd_step
from pytest_gpuaccel.engine.neighbors import fitted_trees, kd_tree, search

RNG = np.random.default_rng(0)
X = RNG.normal(size=(333, 11)).astype(np.float32)
y = np.digitize(X[:, 0] + X[:, 1], [0, 1])


def use_the_rest(X):
    KNeighborsClassifier(weights="distance").fit(X, y).predict(X[:80])
    with mock.patch.object(search, "_SLICE_POINTS", 100):
        NearestNeighbors().fit(X).kneighbors(X[:3])
    NearestNeighbors(radius=0.3, metric="cosine").fit(X).radius_neighbors(X[:20], sort_results=True)
    KMeans(3, n_init=2, max_iter=2, random_state=0).fit(X)
    KMeans(130, init=X[:130], max_iter=2).fit(X)
    model = LogisticRegression(max_iter=2).fit(X, y)
    model.predict(X[:9])
    model.predict(np.tile(X, (7, 1)))
    Ridge().fit(X, y)


def use_trees():
    with (
        tree_at_any_size(),
        mock.patch.object(fitted_trees, "MAX_HOST_TREE_POINTS", 0),
        mock.patch.object(kd_tree, "MAX_BLOCK_NODE_VALUES", 8 * 200),
    ):
        NearestNeighbors(metric="haversine").fit(X[:, :2]).radius_neighbors(X[:70, :2], 0.3)


def use_float16():
    with (
        mock.patch.object(search, "MIN_HALF_PAIRS", 0),
        mock.patch.object(lloyd_step, "MIN_HALF_SCORES", 0),
    ):
        NearestNeighbors().fit(X).kneighbors(X[:37])
        KMeans(9, init=X[:9], max_iter=1).fit(X)


def use_sparse_rows():
    rows = sparse.csr_array(X * (X > 1))
    with (
        mock.patch.object(search, "dense_within_budget", lambda X, cost: X),
    ):
        NearestNeighbors().fit(rows).kneighbors(X[:69])
    KMeans(3, max_iter=2, random_state=0).fit(rows)
    Ridge(max_iter=2).fit(rows, y)


def use_every_kernel(backend):
    with (
        warnings.catch_warnings(action="ignore"),
        pytest_gpuaccel.profile(mode="gpu", backend=backend) as result,
    ):
        use_sparse_rows()
        use_trees()
        use_float16()
        use_the_rest(X)
        use_the_rest(X.astype(np.float64))
        for use_kernels in families.KERNEL_USERS:
            use_kernels()
    assert result.pct == 100, result


if __name__ == "__main__":
    import cupy

    cupy.cuda.set_allocator(None)  # a pool would hide a step past an array's end
    use_every_kernel("cupy")
