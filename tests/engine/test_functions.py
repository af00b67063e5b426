"""The function forms of estimators, and what holds for every function that the engine runs."""

import importlib
import inspect
from dataclasses import replace

import numpy as np
import pytest
from function_parity import (
    TOLERANCES,
    fallback_of,
    random_rows,
    same_error,
    same_on_gpu,
    verified_on_gpu,
)
from parity import assert_same, completed, outcome, records
from scipy import sparse
from sklearn.cluster import kmeans_plusplus
from sklearn.linear_model import ridge_regression
from sklearn.preprocessing import normalize, scale
from sklearn.utils.extmath import randomized_svd

from pytest_gpuaccel import profile
from pytest_gpuaccel.compat.functions import FUNCTIONS
from pytest_gpuaccel.device.interface import DeviceMemoryError
from pytest_gpuaccel.engine.registry import supported_functions

RNG = np.random.default_rng(0)
X, LABELS = RNG.random((24, 5)), np.arange(24) % 3
ARGUMENTS = {
    "X": X,
    "M": X,
    "Y": RNG.random((24, 5)),
    "X_embedded": X[:, :2],
    "y": LABELS,
    "labels": LABELS,
    "alpha": 1.0,
    "n_clusters": 3,
    "n_components": 2,
}
OURS = {
    name: getattr(importlib.import_module(module), name)
    for module, kinds in FUNCTIONS.items()
    for name in kinds
    if name in supported_functions()
}
each_form = pytest.mark.parametrize(
    ("form", "dtype"),
    [("dense", "float64"), ("dense", "float32"), ("csr", "float32"), ("csc", "float64")],
)


def arguments_of(name):
    parameters = inspect.signature(OURS[name]).parameters
    seed = {"random_state": 0} if "random_state" in parameters else {}
    return {key: ARGUMENTS[key] for key, each in parameters.items() if key in ARGUMENTS} | seed


def test_every_function_is_counted_and_has_its_parameters_checked_by_scikit_learn():
    assert OURS.keys() == supported_functions().keys()
    assert all(hasattr(function, "_skl_parameter_constraints") for function in OURS.values())


def spoiled(result):
    if isinstance(result, tuple | list):
        return type(result)([spoiled(result[0]), *result[1:]])
    result = np.array(result)
    result.flat[-1] = (
        (result.flat[-1] + 1) % 24 if result.dtype.kind == "i" else result.flat[-1] + 0.02
    )
    return result[()]


@pytest.mark.parametrize("name", OURS)
def test_verification_passes_a_right_result_and_fails_a_wrong_one(name, monkeypatch):
    spec, arguments = supported_functions()[name], arguments_of(name)
    assert verified_on_gpu("standin", OURS[name], **arguments)[1] == "same"

    def wrong(*args, **kwargs):
        return spoiled(completed(spec.function(*args, **kwargs)))

    wrong.__signature__ = inspect.signature(spec.function)
    monkeypatch.setitem(supported_functions(), name, replace(spec, function=wrong))
    assert verified_on_gpu("standin", OURS[name], **arguments)[1] == "differs"


@pytest.mark.parametrize("backend", ["standin"])
@pytest.mark.usefixtures("never_alone")
def test_without_memory_each_gives_scikit_learns_result(backend, device, monkeypatch):
    def refuse(array):
        raise DeviceMemoryError

    monkeypatch.setattr(device, "upload", refuse)
    for name, function in OURS.items():
        with profile(mode="gpu", backend=backend) as result:
            found = completed(function(**arguments_of(name)))
        assert_same(found, completed(function(**arguments_of(name))), 0)
        assert [key.split()[1] for key in records(result)] == ["cpu:out-of-memory"]


@each_form
def test_normalize(form, dtype, backend):
    given = random_rows(np.random.default_rng(1), 21, 7, dtype, form)
    for norm, axis in ("l1", 0), ("l2", 1), ("max", 0), ("max", 1):
        same_on_gpu(backend, TOLERANCES[dtype], normalize, given, norm, axis=axis)


@pytest.mark.parametrize("form", ["dense", "csr", "csc"])
def test_scale(form, backend):
    given = random_rows(np.random.default_rng(2), 21, 7, np.float64, form)
    same_on_gpu(backend, 1e-12, scale, given, with_mean=False)
    same_on_gpu(backend, 1e-5, scale, given.astype(np.float32), with_mean=False)
    if form == "dense":
        given[2, 3] = np.nan
        for options in {}, {"axis": 1}, {"with_std": False}:
            same_on_gpu(backend, 1e-12, scale, given, **options)
        same_on_gpu(backend, 1e-12, scale, list(given[:, 0]))
        same_on_gpu(backend, 1e-12, scale, np.c_[given, np.full(21, np.nan)])


@pytest.mark.parametrize("values", [[1e16, 1e16 + 2], [4, 4 + 2.0**-50]])
def test_scale_warns_of_a_mean_that_it_cannot_remove(values, backend):
    with profile(mode="gpu", backend=backend) as result:
        found, caught = outcome(lambda: scale(values))
    assert (list(found), len(caught), result.pct) == ([-1, 1], 1, 100)
    assert caught == outcome(lambda: scale(values))[1]


@pytest.mark.parametrize("function", [normalize, scale])
@pytest.mark.parametrize("axis", [0, 1])
def test_without_a_copy_the_input_is_overwritten(function, axis, backend):
    given = X.copy()
    with profile(mode="gpu", backend=backend) as result:
        function(given, axis=axis, copy=False)
    assert result.pct == 100
    assert_same(given, function(X, axis=axis), 1e-12)


@each_form
def test_ridge_regression(form, dtype, backend):
    rng = np.random.default_rng(3)
    given, Y = random_rows(rng, 31, 6, dtype, form), rng.normal(size=(31, 2))
    tolerance, options = max(TOLERANCES[dtype], 1e-6), {"tol": 1e-9}
    same_on_gpu(backend, tolerance, ridge_regression, given, Y, np.array([0.5, 9]), **options)
    options |= {"sample_weight": rng.random(31), "solver": "cholesky", "return_n_iter": True}
    same_on_gpu(backend, tolerance, ridge_regression, given, Y[:, :1], 2, **options)


@each_form
def test_kmeans_plusplus(form, dtype, backend):
    rng = np.random.default_rng(4)
    given = random_rows(rng, 61, 6, dtype, form)
    given = given.tocsr() if form == "csc" else given
    same_on_gpu(backend, 0, kmeans_plusplus, given, 5, random_state=0)
    options = {"sample_weight": rng.random(61), "n_local_trials": 1, "random_state": 1}
    same_on_gpu(backend, 0, kmeans_plusplus, given, 7, **options)


@each_form
def test_randomized_svd(form, dtype, backend):
    given = random_rows(np.random.default_rng(5), 41, 23, dtype, form)
    for matrix, options in (given, {}), (given.T, {"n_iter": 3}), (given, {"transpose": True}):
        same_on_gpu(
            backend, 10 * TOLERANCES[dtype], randomized_svd, matrix, 3, random_state=0, **options
        )
    assert verified_on_gpu(backend, randomized_svd, given, 30, flip_sign=False)[1] != "differs"


def test_bad_input_gets_scikit_learns_error():
    same_error("standin", normalize, X * np.nan)
    same_error("standin", scale, sparse.csr_array(X))
    same_error("standin", scale, X[0], axis=1)
    same_error("standin", ridge_regression, X, LABELS[1:], 1)
    same_error("standin", ridge_regression, sparse.csr_array(X), LABELS, 1, solver="svd")
    same_error("standin", kmeans_plusplus, X, 25)
    same_error("standin", randomized_svd, X * np.nan, 2)


@pytest.mark.parametrize(
    ("function", "args", "option"),
    [
        (normalize, (X,), {"return_norm": True}),
        (ridge_regression, (X, LABELS, 1), {"positive": True}),
        (ridge_regression, (X, LABELS, 1), {"check_input": False}),
        (kmeans_plusplus, (X, 2), {"x_squared_norms": X[:, 0]}),
    ],
)
def test_a_fallback_is_foreseen(function, args, option):
    assert fallback_of(function, *args, **option)["message"].startswith(*option)
