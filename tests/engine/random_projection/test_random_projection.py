import numpy as np
import pandas as pd
import pytest
from parity import Pair, assert_same, outcome
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from sklearn.random_projection import GaussianRandomProjection, SparseRandomProjection
from traits import TOLERANCE
from verified import agreeing_on_the_gpu, outcomes

from pytest_gpuaccel import profile
from pytest_gpuaccel.engine.primitives import blocks
from pytest_gpuaccel.engine.random_projection import products

both = pytest.mark.parametrize("kind", [GaussianRandomProjection, SparseRandomProjection])


def counts(n_rows, n_columns, dtype="float64"):
    return np.random.default_rng(0).poisson(0.4, (n_rows, n_columns)).astype(dtype)


@both
@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("stores_inverse", [False, True])
@pytest.mark.parametrize("n_components", [5, 40, "auto"])
def test_every_method_gives_sklearns_results(kind, dtype, stores_inverse, n_components, backend):
    """With 40 components it warns, since there are fewer columns."""
    X = counts(3, 31, dtype)
    options = {"eps": 0.9, "compute_inverse_components": stores_inverse}
    model = kind(n_components, random_state=np.random.RandomState(0), **options)
    pair = Pair(model, backend, TOLERANCE[dtype])
    projected = pair.call("fit_transform", X)
    pair.call("transform", X.astype(np.float64))
    pair.call("inverse_transform", projected)
    pair.call("inverse_transform", sparse.csc_matrix(projected))


@pytest.mark.parametrize("density", ["auto", 1e-4, 0.009, 0.3, 1])
def test_sparse_components_come_from_sklearns_draws(density, backend):
    model = SparseRandomProjection(9, density=density, random_state=np.random.RandomState(0))
    Pair(model, backend, 1e-12).call("fit_transform", counts(2, 12_000 if density != 1 else 50))


@pytest.mark.parametrize("mode", ["gpu", "predict"])
@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, pd.DataFrame, sparse.csr_matrix])
@pytest.mark.parametrize(
    ("options", "on_gpu"),
    [
        ({"n_components": 512}, True),
        ({"n_components": 513}, False),
        ({"n_components": 16, "density": 1}, True),
        ({"n_components": 17, "density": 1}, False),
        ({"n_components": 17, "density": 1, "compute_inverse_components": True}, True),
        ({"eps": 0.5}, True),
        ({}, False),
    ],
)
def test_a_fit_that_only_makes_many_draws_is_no_gpu_call(options, on_gpu, form, mode, backend):
    model, X = SparseRandomProjection(**options), form(counts(3, 1024))
    with profile(mode=mode, backend=backend) as fit:
        model.fit(X)
    with profile(mode=mode, backend=backend) as others:
        model.transform(X)
        model.fit_transform(X)
    assert (fit.gpu_calls, fit.cpu_calls, others.pct) == (on_gpu, not on_gpu, 100)
    assert all("only draws" in each.message for each in fit.fallbacks)


@pytest.mark.parametrize(
    ("options", "X"),
    [
        *(({}, bad) for bad in (None, "text", [], [1.0, 2.0], [[1.0], []], np.ones((0, 3)))),
        *(({name: -1}, [[1.0]] * 3) for name in ("density", "eps", "n_components")),
        ({"eps": None}, [[1.0]] * 3),
    ],
)
def test_a_fit_whose_draws_cannot_be_counted_gets_sklearns_exception(options, X, backend):
    expected, _ = outcome(lambda: SparseRandomProjection(**options).fit(X))
    with profile(mode="gpu", backend=backend):
        actual, _ = outcome(lambda: SparseRandomProjection(**options).fit(X))
    assert isinstance(expected, ValueError)
    assert repr(actual) == repr(expected)


def test_dependent_components_have_sklearns_pseudo_inverse(backend):
    model = SparseRandomProjection(12, density=0.05, random_state=0)
    pair = Pair(model.set_params(compute_inverse_components=True), backend, 1e-8)
    pair.call("fit", counts(4, 14))
    assert np.linalg.matrix_rank(pair.gpu.components_.toarray()) < 12


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("dtype", TOLERANCE)
def test_a_sparse_result_stores_the_same_entries(form, dtype, backend, monkeypatch):
    """Many sums of counts cancel, and SciPy then stores nothing."""
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(products, "_STEPS_PER_LAUNCH", 5)
    model = SparseRandomProjection(11, density=0.3, random_state=0)
    with agreeing_on_the_gpu(backend) as ledger:
        found = model.fit_transform(form(counts(30, 25, dtype)))
        nothing = model.transform(form((4, 25), dtype=dtype))
    assert outcomes(ledger) == ["same", "same"]
    assert (found.has_sorted_indices, nothing.nnz) == (True, 0)


def test_components_that_stay_sparse_give_the_same_projection(backend, monkeypatch):
    monkeypatch.setattr(products, "_COMPONENT_COST", 0)
    pair = Pair(SparseRandomProjection(7, random_state=0), backend, 1e-12)
    pair.call("fit_transform", counts(30, 25))


@both
def test_too_small_an_eps_gets_sklearns_exception(kind, backend):
    expected, _ = outcome(lambda: kind().fit(counts(20, 9)))
    with profile(mode="gpu", backend=backend):
        actual, _ = outcome(lambda: kind().fit(counts(20, 9)))
    assert isinstance(expected, ValueError)
    assert repr(actual) == repr(expected)


@both
def test_sparse_rows_stay_on_the_device_through_a_pipeline(kind, backend):
    X, y = sparse.csr_matrix(counts(60, 25)), np.arange(60.0)
    model = make_pipeline(MaxAbsScaler(), kind(6, random_state=0), Ridge(solver="lsqr", tol=1e-12))
    expected = clone(model).fit(X, y).predict(X)
    with profile(mode="gpu", backend=backend) as fit:
        model.fit(X, y)
    with profile(mode="gpu", backend=backend) as prediction:
        assert_same(model.predict(X), expected, 1e-7)
    assert (fit.pct, prediction.pct) == (100, 100)
    assert prediction.transfers.bytes_from_gpu < 3 * expected.nbytes


@both
@pytest.mark.gpu
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_a_large_projection(kind, form):
    with agreeing_on_the_gpu("cupy"):
        kind(700, random_state=0).fit_transform(form(counts(500, 7000, "float32")))
