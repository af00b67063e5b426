"""Pairwise and paired distances, kernels, and the nearest rows."""

import numpy as np
import pandas as pd
import pytest
from function_parity import (
    TOLERANCES,
    fallback_of,
    random_rows,
    same_error,
    same_on_gpu,
    use_small_blocks,
    verified_on_gpu,
)
from parity import peak_bytes
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise

from pytest_gpuaccel import profile
from pytest_gpuaccel.engine.primitives import blocks

ARGMINS = pairwise.pairwise_distances_argmin, pairwise.pairwise_distances_argmin_min
ANY_INPUT = [
    (pairwise.euclidean_distances, {}),
    (pairwise.euclidean_distances, {"squared": True}),
    (pairwise.manhattan_distances, {}),
    (pairwise.cosine_distances, {}),
    (pairwise.cosine_similarity, {}),
    (pairwise.linear_kernel, {}),
    (pairwise.polynomial_kernel, {"degree": 2, "coef0": -1.5}),
    (pairwise.sigmoid_kernel, {"gamma": 0.03}),
    (pairwise.rbf_kernel, {}),
    (pairwise.laplacian_kernel, {"gamma": 0.2}),
    (pairwise.pairwise_distances, {"metric": "l2", "squared": True}),
    (pairwise.pairwise_distances, {"metric": "cosine"}),
    (pairwise.pairwise_kernels, {"metric": "poly", "gamma": 0.1}),
    (pairwise.pairwise_kernels, {"metric": "rbf", "degree": 9, "filter_params": True}),
    (pairwise.pairwise_distances_chunked, {"metric": "cosine", "working_memory": 0.005}),
    (pairwise.pairwise_distances_chunked, {"metric": "cityblock"}),
]
DENSE_INPUT = [
    (pairwise.pairwise_distances, {"metric": "chebyshev"}),
    (pairwise.pairwise_distances, {"metric": "sqeuclidean"}),
    (pairwise.pairwise_distances, {"metric": "minkowski", "p": 1.5}),
    (pairwise.additive_chi2_kernel, {}),
    (pairwise.chi2_kernel, {"gamma": 0.1}),
    (pairwise.nan_euclidean_distances, {"missing_values": 0}),
]
# With None, X is compared with itself.
FORMS = [
    ("dense", "dense", "float64"),
    ("dense", None, "float32"),
    ("csr", "csc", "float32"),
    ("csr", None, "float64"),
    ("dense", "csr", "float64"),
    ("csr", "dense", "float32"),
]
X = random_rows(np.random.default_rng(0), 12, 4, np.float64)


def problem(seed):
    rng, (x_form, y_form, dtype) = np.random.default_rng(seed), FORMS[seed % len(FORMS)]
    n_x, n_y, n_columns = rng.integers(20, 40), rng.integers(2, 40), rng.integers(5, 20)
    Y = y_form and random_rows(rng, n_y, n_columns, dtype, y_form)
    return random_rows(rng, n_x, n_columns, dtype, x_form), Y, TOLERANCES[dtype]


@pytest.mark.parametrize("seed", range(len(FORMS)))
def test_every_matrix_is_scikit_learns(seed, backend, monkeypatch):
    use_small_blocks(monkeypatch)
    X, Y, tolerance = problem(seed)
    is_dense = not (sparse.issparse(X) or sparse.issparse(Y))
    for function, options in ANY_INPUT + (DENSE_INPUT if is_dense else []):
        same_on_gpu(backend, tolerance, function, X, Y, **options)


@pytest.mark.parametrize("seed", range(len(FORMS)))
def test_the_nearest_rows_are_scikit_learns(seed, backend, monkeypatch):
    use_small_blocks(monkeypatch)
    X, Y, tolerance = problem(seed)
    Y = X if Y is None else Y
    for metric in "euclidean", "manhattan", "cosine":
        # scikit-learn's products put equal rows at up to the root of the precision.
        same_on_gpu(backend, max(tolerance, 1e-6), ARGMINS[1], X, Y, metric=metric, axis=seed % 2)
    same_on_gpu(backend, 0, ARGMINS[0], X, Y, metric="minkowski", metric_kwargs={"p": 3})


@pytest.mark.parametrize(("form", "dtype"), [("dense", "float32"), ("csr", "float64")])
@pytest.mark.parametrize("n_rows", [1, 9])
def test_paired_distances_are_scikit_learns(form, dtype, n_rows, backend):
    rng = np.random.default_rng(n_rows)
    X, Y = (random_rows(rng, 9, 6, dtype, form)[:n_rows] for _ in "XY")
    for function in pairwise.PAIRED_DISTANCES.values():
        same_on_gpu(backend, TOLERANCES[dtype], function, X, Y)
    if form == "dense":
        same_on_gpu(backend, TOLERANCES[dtype], pairwise.paired_distances, X, Y, metric="l1")


def test_dtypes_and_the_diagonal_follow_the_input_and_n_jobs(backend):
    narrow, frame = X.astype(np.float32), pd.DataFrame(X, columns=["a", "b", 3, 4])
    for args in (narrow, X), (X.round().astype(int), narrow), (frame, frame), (list(narrow),):
        for metric in "euclidean", "cosine":
            same_on_gpu(backend, 1e-3, pairwise.pairwise_distances, *args, metric=metric)
    for metric in "manhattan", "cosine":
        same_on_gpu(backend, 1e-5, pairwise.pairwise_distances, narrow, metric=metric, n_jobs=2)
    same_on_gpu(backend, 1e-5, pairwise.pairwise_kernels, narrow, metric="laplacian", n_jobs=2)
    same_on_gpu(backend, 1e-5, ARGMINS[1], np.asfortranarray(narrow), narrow[:3] + 1)
    same_on_gpu(backend, 0, pairwise.cosine_similarity, sparse.csr_array((3, 4)))


def test_missing_values_are_left_out_and_rows_with_none_in_common_give_nan(backend):
    with_gaps = np.where(X == 0, np.nan, X)
    found = same_on_gpu(
        backend, 1e-7, pairwise.pairwise_distances, with_gaps, None, "nan_euclidean"
    )
    assert np.isnan(found.diagonal()).any()


def test_rows_far_from_zero_lose_no_digits(backend):
    far = X + 1e9
    found, verdict = verified_on_gpu(backend, pairwise.euclidean_distances, far)
    np.testing.assert_allclose(found, cdist(far, far), rtol=1e-14)
    (indices, _), nearest = verified_on_gpu(backend, ARGMINS[1], far[5:], far[:5])
    np.testing.assert_array_equal(indices, cdist(far[5:], far[:5]).argmin(axis=1))
    assert (verdict, nearest) == ("as-good", "as-good")


def test_of_equally_near_rows_the_first_is_found_across_blocks(backend, monkeypatch):
    use_small_blocks(monkeypatch, 500)
    indices, _ = verified_on_gpu(backend, ARGMINS[0], X, np.vstack([X, X]))
    np.testing.assert_array_equal(indices, np.arange(len(X)))


def test_a_search_never_holds_all_the_distances(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1 << 17)
    rows = np.random.default_rng(0).normal(size=(600, 2))
    assert peak_bytes(lambda: ARGMINS[0](rows, rows + 1), "standin") < 8 * 600**2 / 4


@pytest.mark.parametrize(
    ("function", "args", "options"),
    [
        (pairwise.euclidean_distances, (X, X[:, :2]), {}),
        (pairwise.cosine_similarity, (X * np.nan,), {}),
        (pairwise.rbf_kernel, (X[0],), {}),
        (pairwise.rbf_kernel, (X,), {"gamma": -1}),
        (pairwise.chi2_kernel, (X - 1,), {}),
        (pairwise.pairwise_distances, (sparse.csr_array(X),), {"metric": "chebyshev"}),
        (pairwise.pairwise_distances, (X,), {"n_jobs": 0}),
        (pairwise.pairwise_distances_chunked, (X, X + np.inf), {}),
        (pairwise.pairwise_kernels, (X,), {"metric": "linear", "gamma": 1}),
        (pairwise.paired_euclidean_distances, (X, X[:3]), {}),
        (ARGMINS[0], (sparse.csr_array(X),) * 2, {"metric": "sqeuclidean"}),
    ],
)
def test_bad_input_gets_scikit_learns_error(function, args, options):
    same_error("standin", function, *args, **options)


@pytest.mark.parametrize(
    ("function", "args", "options", "detail"),
    [
        (pairwise.pairwise_distances, (X,), {"metric": lambda a, b: 1}, "metric=<callable>"),
        (pairwise.pairwise_distances, (X,), {"metric": "hamming"}, "metric='hamming'"),
        (pairwise.pairwise_distances, (X,), {"metric": "minkowski", "w": X[0]}, "w=<array>"),
        (pairwise.pairwise_distances, (X, X.astype(np.float16)), {}, "float16"),
        (pairwise.euclidean_distances, (X,), {"X_norm_squared": X[:, 0]}, "X_norm_squared"),
        (pairwise.pairwise_kernels, (X @ X.T,), {"metric": "precomputed"}, "precomputed"),
        (pairwise.linear_kernel, (sparse.csr_array(X),), {"dense_output": False}, "dense_output"),
        (pairwise.pairwise_distances_chunked, (X,), {"reduce_func": lambda D, _: D}, "reduce_func"),
        (ARGMINS[0], (X, X), {"metric": "canberra"}, "canberra"),
    ],
)
def test_a_fallback_is_foreseen_with_a_hint(function, args, options, detail):
    reason = fallback_of(function, *args, **options)
    assert (detail in reason["message"], bool(reason["hint"])) == (True, True)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_several_real_blocks(dtype):
    rng = np.random.default_rng(0)
    X, Y = (rng.normal(3, size=(n, 33)).astype(dtype) for n in (4301, 4203))
    same_on_gpu("cupy", max(TOLERANCES[dtype], 1e-8), pairwise.euclidean_distances, X, Y)
    many = rng.normal(3, size=(140_001, 33)).astype(dtype)
    same_on_gpu("cupy", TOLERANCES[dtype], ARGMINS[1], X[:301], many)
    words = sparse.random(1501, 20_000, 0.001, "csr", dtype, np.random.default_rng(0))
    same_on_gpu("cupy", TOLERANCES[dtype], pairwise.cosine_similarity, words)


@pytest.mark.gpu
def test_device_arrays_give_device_arrays_also_in_a_fallback():
    cupy = pytest.importorskip("cupy")
    for metric in "euclidean", "hamming":
        with profile(mode="gpu", backend="cupy"):
            found = pairwise.pairwise_distances(cupy.asarray(X), metric=metric)
        assert isinstance(found, cupy.ndarray)
        np.testing.assert_allclose(found.get(), cdist(X, X, metric))
