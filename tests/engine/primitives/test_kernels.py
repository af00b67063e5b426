"""Kernels against their NumPy equivalents, at sizes that cross its tiles and strides."""

import kernel_references
import numpy as np
import pytest
from scipy import sparse
from standin import NumpyDevice

from pytest_gpuaccel.backends.registry import find_backend
from pytest_gpuaccel.engine.primitives import columns, csr_structure, distances, groups
from pytest_gpuaccel.engine.primitives.argmax import argmax_scores
from pytest_gpuaccel.engine.primitives.centered import CenteredData
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix
from pytest_gpuaccel.engine.refusals import RefusedInput

SHAPES = [(1, 1), (33, 7), (257, 129), (5, 3000), (400_003, 3)]

pytestmark = [
    pytest.mark.parametrize(
        ("where", "shape", "dtype"),
        [
            ("emulator", (257, 11), "float32"),
            ("emulator", (257, 11), "float64"),
            *(
                pytest.param("gpu", shape, dtype, marks=pytest.mark.gpu)
                for shape in SHAPES
                for dtype in ("float32", "float64")
            ),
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


@pytest.fixture
def weights(shape):
    return np.random.default_rng(1).uniform(0.1, 2, shape[0])


def numpy_only():
    device = NumpyDevice()
    device.numpy_kernels = device.numpy_kernels | vars(kernel_references)
    return device


def assert_equals_numpy(device, compute, tolerance=1e-11):
    for ours, expected in zip(compute(device), compute(numpy_only()), strict=True):
        ours = device.download(ours) if isinstance(ours, device.xp.ndarray) else ours
        expected = np.asarray(expected)
        np.testing.assert_allclose(
            ours, expected, rtol=0, atol=tolerance * max(np.abs(expected).max(), 1)
        )


def test_find_nonfinite(device, X):
    assert columns.all_finite(device, device.upload(X))
    for value in (np.nan, np.inf, -np.inf):
        X[-1, -1] = value
        assert not columns.all_finite(device, device.upload(X))
        assert columns.all_finite(device, device.upload(X), allow_nan=True) == np.isnan(value)


def test_column_moments(device, X, weights):
    X[1::5, 0] = np.nan
    shift = np.full(X.shape[1], 0.5)
    assert_equals_numpy(device, lambda d: columns.moments(d, d.upload(X), d.upload(weights), shift))


def test_center_rows(device, X, weights):
    Y = X[:, :2] * 2
    assert_equals_numpy(device, lambda d: CenteredData(d, *map(d.upload, (X, Y, weights))).whole())


def test_best_scores(device, X):
    X = X.round()  # exact in any order of addition, with ties that the first option must win
    slopes = np.random.default_rng(2).integers(-2, 3, (37, X.shape[1]))
    given = [each.astype(X.dtype) for each in (X, slopes, np.arange(37) % 2)]
    assert_equals_numpy(device, lambda d: [argmax_scores(d, *map(d.upload, given))], 0)


def test_row_distances_and_cluster_sums(device, X, weights):
    rng = np.random.default_rng(2)
    points = rng.normal(size=(11, X.shape[1])).astype(X.dtype)
    labels = rng.integers(0, 10, len(X), dtype=np.int32)

    def compute(d):
        rows, centers, own = map(d.upload, (X, points, labels))
        yield distances.squared_distances(d, rows, centers)
        yield distances.squared_distances(d, rows, centers, own)
        yield from groups.sum_rows_by_label(d, rows, own, d.upload(weights), len(points))

    assert_equals_numpy(device, compute)


@pytest.mark.parametrize("outputs", [1, 3, 33])
def test_sparse_product(device, X, weights, outputs):
    matrix = sparse.csc_array(X * (X > -0.5))
    rng = np.random.default_rng(2)
    right = rng.normal(size=(X.shape[1], outputs))
    labels = rng.integers(outputs, size=len(X)).astype(np.int32)

    def products(d):
        rows = CsrMatrix.upload(d, matrix)
        by_label = rows.T.sums_by_label(d.upload(labels), d.upload(weights), outputs)
        return [rows @ d.upload(right), by_label]

    assert_equals_numpy(device, products, 1e-10)


def test_check_columns(device, X):
    matrix = sparse.csr_array(X + 9)
    last = matrix.nnz - 1

    def verdicts(d):
        starts = csr_structure.upload_indptr(d, matrix)
        yield float(csr_structure.upload_indices(d, matrix, starts)[1])
        repeated = d.upload(matrix.indices // 2)
        yield float(csr_structure.has_sorted_indices(d, repeated, starts, X.shape[1]))
        for stray in (-1, X.shape[1]):
            damaged = np.append(matrix.indices[:last], [stray]).astype(np.int32)
            with pytest.raises(RefusedInput):
                csr_structure.has_sorted_indices(d, d.upload(damaged), starts, X.shape[1])

    assert list(verdicts(device)) == list(verdicts(numpy_only())) == [1, X.shape[1] == 1]
