"""Comparing a function under dispatch with the same function on scikit-learn."""

import copy

import numpy as np
from parity import assert_same, outcome, records
from scipy import sparse
from verified import outcomes, verifying

import pytest_gpuaccel
from pytest_gpuaccel.engine.metrics import distances
from pytest_gpuaccel.engine.primitives import blocks

TOLERANCES = {"float64": 1e-9, "float32": 1e-4}


def _copied(args, kwargs):
    return copy.deepcopy((args, kwargs))


def _outcome(function, args, kwargs):
    args, kwargs = _copied(args, kwargs)
    return outcome(lambda: function(*args, **kwargs))


def same_on_gpu(backend, tolerance, function, /, *args, **kwargs):
    """It must be one GPU call, with scikit-learn's result and warnings, that is verified."""
    expected, expected_warnings = _outcome(function, args, kwargs)
    assert not isinstance(expected, Exception), expected
    with verifying(backend) as ledger:
        actual, actual_warnings = _outcome(function, args, kwargs)
    assert [(each.method, each.reason) for each in ledger] == [(function.__name__, None)]
    assert_same(actual, expected, tolerance)
    assert (ledger.differences, actual_warnings) == ({}, expected_warnings)
    return actual


def verified_on_gpu(backend, function, /, *args, **kwargs):
    """Return the result and what --gpu-verify made of it, where scikit-learn's can differ."""
    with verifying(backend) as ledger:
        actual, _ = _outcome(function, args, kwargs)
    assert [(each.target, each.reason) for each in ledger] == [("gpu", None)]
    (verdict,) = outcomes(ledger)
    return actual, verdict


def same_error(backend, function, /, *args, **kwargs):
    expected, _ = _outcome(function, args, kwargs)
    with pytest_gpuaccel.profile(mode="gpu", backend=backend):
        actual, _ = _outcome(function, args, kwargs)
    assert isinstance(expected, Exception)
    assert repr(actual) == repr(expected)


def fallback_of(function, /, *args, **kwargs):
    """Return the reason, which both modes must give."""
    found = []
    for mode in "predict", "gpu":
        with pytest_gpuaccel.profile(mode=mode, backend="standin") as result:
            actual, _ = _outcome(function, args, kwargs)
        assert not isinstance(actual, Exception), actual
        assert list(records(result).values()) == [1]
        found.append(result.to_dict()["calls"][0]["reason"])
    assert found[0] == found[1]
    return found[0]


def random_rows(rng, n_rows, n_columns, dtype, form="dense"):
    """Skewed values that are not negative, with gaps and a row of zeros."""
    X = rng.lognormal(size=(n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < 0.6)
    X[rng.integers(n_rows)] = 0
    X = X.astype(dtype)
    forms = {"dense": np.asarray, "csr": sparse.csr_matrix, "csc": sparse.csc_array}
    return forms[form](X)


def use_small_blocks(monkeypatch, size=4000):
    """Also keep sparse rows sparse, however many values they store."""
    monkeypatch.setattr(blocks, "BLOCK_BYTES", size)
    monkeypatch.setattr(distances, "_SPARSE_VALUE_COST", 0)
