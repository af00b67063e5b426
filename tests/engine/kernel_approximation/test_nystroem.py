import copy

import numpy as np
import pytest
from hard_data import hard_data
from parity import Pair, assert_same, outcome, records
from scipy import sparse
from size_cases import on_gpu
from sklearn.kernel_approximation import Nystroem
from verified import agreeing_on_the_gpu, judged

from pytest_gpuaccel import profile
from pytest_gpuaccel.engine.metrics.expansion import KERNEL_NAMES

X, _, _, ROWS = hard_data("imbalance", 41, 9, held_out=9)


@pytest.mark.parametrize("kernel", KERNEL_NAMES)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-9), ("float32", 2e-4)])
def test_each_kernel_gives_sklearns_features(kernel, dtype, tolerance, backend):
    pair = Pair(Nystroem(kernel, n_components=5, random_state=0), backend, tolerance)
    pair.call("fit_transform", X.astype(dtype))
    pair.call("transform", ROWS.astype(dtype))


@pytest.mark.parametrize(
    "parameters",
    [
        {"kernel": "poly", "degree": 2.5, "kernel_params": {"coef0": 0.1, "degree": 9, "other": 1}},
        {"kernel": "laplacian", "n_jobs": 2},
    ],
    ids=["kernel_params", "n_jobs"],
)
def test_other_parameters(parameters, backend):
    pair = Pair(Nystroem(n_components=5, random_state=0, **parameters), backend, 2e-4)
    pair.call("fit_transform", X.astype(np.float32))


def test_more_components_than_rows_get_sklearns_warning(backend):
    pair = Pair(Nystroem(random_state=np.random.RandomState(0)), backend, 1e-9)
    for method in ("fit", "fit_transform"):
        pair.call(method, X[:7])
    assert len(outcome(lambda: pair.cpu.fit(X[:7]))[1]) == 1


def test_rows_that_stay_sparse(backend):
    rows = sparse.random(41, 900, 0.01, "csr", random_state=0)
    pair = Pair(Nystroem(gamma=0.3, n_components=5, random_state=0), backend, 1e-9)
    pair.call("fit_transform", rows)
    pair.call("transform", rows[:9].toarray())


@pytest.mark.parametrize("is_slow", [False, True], ids=["fast float64", "slow float64"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-8), ("float32", 2e-3)])
def test_a_singular_basis_still_gives_the_kernel(
    dtype, tolerance, is_slow, backend, device, monkeypatch
):
    monkeypatch.setattr(device, "has_slow_float64", is_slow)
    rows, model = X[:, :3].astype(dtype), Nystroem("linear", n_components=30, random_state=0)
    with agreeing_on_the_gpu(backend):
        found = model.fit_transform(rows), model.transform(rows)
    for features in (*found, model.transform(rows)):
        assert_same(features @ features.T, rows @ rows.T, tolerance)


def test_a_root_that_is_wrong_in_its_weakest_direction_is_a_difference():
    theirs = Nystroem(n_components=20, random_state=0).fit(X)
    ours, weakest = copy.deepcopy(theirs), np.linalg.eigh(theirs.normalization_)[1][:, -1]
    ours.normalization_ += 0.01 * np.outer(weakest, weakest)
    assert judged(ours, theirs, X).outcome == "differs"


@pytest.mark.parametrize(
    "parameters",
    [{"kernel": np.dot}, {"kernel_params": {"gamma": np.ones(1)}}],
    ids=["callable", "array"],
)
def test_what_falls_back(parameters, backend):
    with profile(mode="gpu", backend=backend) as result:
        Nystroem(n_components=3, **parameters).fit(X)
    assert records(result) == {"Nystroem.fit cpu:unsupported-parameter": 1}


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-8), ("float32", 2e-4)])
def test_many_rows(dtype, tolerance):
    rows = np.random.default_rng(0).normal(size=(70_001, 40)).astype(dtype)
    ours, theirs = (Nystroem(n_components=300, random_state=0) for _ in range(2))
    found = on_gpu("cupy", lambda: ours.fit_transform(rows))
    assert_same(found[::99], theirs.fit(rows).transform(rows[::99]), tolerance)
