"""The kernels of Lloyd's iteration against their NumPy versions in standin.py."""

import numpy as np
import pytest
from standin import NumpyDevice

from pytest_gpuaccel.backends.registry import find_backend
from pytest_gpuaccel.engine.cluster.lloyd_step import Centers, lloyd_steps, nearest_centers

# They cross the kernels' tiles and strides.
SHAPES = [(1, 1), (33, 7), (257, 129), (5, 3000), (400_003, 3)]

pytestmark = [
    pytest.mark.parametrize("dtype", ["float32", "float64"]),
    pytest.mark.parametrize(
        ("where", "shape"),
        [
            ("emulator", (257, 11)),
            *(pytest.param("gpu", shape, marks=pytest.mark.gpu) for shape in SHAPES),
        ],
        ids=str,
    ),
]


@pytest.fixture
def device(where):
    return (
        find_backend("cupy")._started_device()
        if where == "gpu"
        else NumpyDevice(with_numpy_kernels=False)
    )


@pytest.fixture
def X(shape, dtype):
    return np.random.default_rng(0).normal(size=shape).astype(dtype)


def assert_matches_numpy(device, compute, tolerance):
    for actual, expected in zip(compute(device), compute(NumpyDevice()), strict=True):
        actual = device.download(actual) if isinstance(actual, device.xp.ndarray) else actual
        expected = np.asarray(expected)
        limit = tolerance * max(np.abs(expected).max(), 1)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=limit)


@pytest.mark.parametrize("n_clusters", [1, 9, 300])
def test_nearest_centers(device, X, n_clusters):
    X = X.round()  # exact in any order of addition, with ties that the first centre must win
    points = np.random.default_rng(2).integers(-2, 3, (n_clusters, X.shape[1])).astype(X.dtype)
    assert_matches_numpy(
        device, lambda d: [nearest_centers(d, d.upload(X), Centers.upload(d, points))], 0
    )


def test_update_centers(device, X):
    X, weights = (X * 4).round(), np.random.default_rng(1).uniform(0.1, 2, len(X))
    points = np.unique(X, axis=0)[:: len(X) // 4 + 1]

    def compute(d):
        rows, labels = d.upload(X), d.upload(np.full(len(X), -1, np.int32))
        for _ in range(2):
            (update,) = lloyd_steps(d, rows, d.upload(weights), Centers.upload(d, points), labels)
            yield from (*update.centers, *map(float, update[1:]))

    assert_matches_numpy(device, compute, 1e-5 if X.dtype == "float32" else 1e-11)
