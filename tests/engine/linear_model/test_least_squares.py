import numpy as np
import pytest
import sklearn
from parity import Pair, outcome
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.linear_model import LinearRegression, Ridge
from traits import TOLERANCE

from pytest_gpuaccel import profile
from pytest_gpuaccel.engine.linear_model import ridge_solvers
from pytest_gpuaccel.engine.primitives import blocks

MODELS = [LinearRegression(), Ridge(0.5), Ridge(solver="svd"), Ridge(2, fit_intercept=False)]


def problem(rows, columns, targets=None, dtype="float64", seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(1, 2, size=(rows, columns))
    shape = (columns,) if targets is None else (columns, targets)
    y = X @ rng.normal(size=shape) + 3
    return X.astype(dtype), y + rng.normal(size=y.shape), rng.uniform(0, 2, size=rows)


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("shape", [(200, 7), (8, 50), (30, 1)])
@pytest.mark.parametrize("targets", [None, 1, 3])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("dtype", TOLERANCE)
def test_fit_matches_sklearn(model, shape, targets, weighted, dtype, backend):
    X, y, weights = problem(*shape, targets, dtype)
    weights = weights if weighted else None
    pair = Pair(model, backend, TOLERANCE[dtype])
    pair.call("fit", X, y, sample_weight=weights)
    pair.call("predict", X)
    pair.call("predict", X.astype("float64"))
    pair.call("score", X, y, sample_weight=weights)


@pytest.mark.parametrize("shape", [(60, 9), (9, 60)])
@pytest.mark.parametrize("solver", ["cholesky", "svd"])
@pytest.mark.parametrize("on_device", [False, True])
def test_each_target_can_have_its_own_alpha(shape, solver, on_device, backend, monkeypatch):
    if on_device:
        monkeypatch.setattr(ridge_solvers, "HOST_SOLVE_LIMIT", 0)
    X, y, _ = problem(*shape, targets=3)
    Pair(Ridge(np.array([0.1, 5, 0.1]), solver=solver), backend, 1e-8).call("fit", X, y)


@pytest.mark.parametrize("on_device", [False, True])
def test_a_singular_system_goes_to_the_svd_solver(on_device, backend, monkeypatch):
    if on_device:
        monkeypatch.setattr(ridge_solvers, "HOST_SOLVE_LIMIT", 0)
    X, y, _ = problem(40, 3)
    X[:, 1] = 7
    pair = Pair(Ridge(0), backend, 1e-8)
    pair.call("fit", X, y)
    assert pair.gpu.solver_ == "svd"


def test_collinear_columns_get_the_least_norm_solution(backend):
    X, y, _ = problem(90, 3)
    X = np.c_[X, X[:, 0], np.eye(3)[np.arange(90) % 3]]
    pair = Pair(LinearRegression(), backend, 1e-8)
    pair.call("fit", X, y)
    assert pair.gpu.rank_ == 5


@pytest.mark.parametrize("blocks_of", [None, 4000])
def test_ill_conditioned_data_keeps_sklearns_accuracy(blocks_of, backend, monkeypatch):
    if blocks_of:
        monkeypatch.setattr(blocks, "BLOCK_BYTES", blocks_of)
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.normal(size=(6, 6)))[0]
    X = rng.normal(size=(500, 6)) * np.logspace(0, -9, 6) @ rotation
    truth = rng.normal(size=6)
    model = (
        LinearRegression(tol=1e-14) if hasattr(LinearRegression(), "tol") else LinearRegression()
    )
    with profile(mode="gpu", backend=backend) as result:
        model.fit(X, X @ truth)
    assert result.pct == 100
    # The normal equations would have no correct digit here.
    np.testing.assert_allclose(model.coef_, truth, atol=1e-5)


@pytest.mark.parametrize("model", MODELS[:3], ids=repr)
def test_float32_far_from_zero_is_as_good_as_float64(model, backend):
    X, y, _ = problem(3000, 6, dtype="float32")
    X, y = X + 10_000, y.astype("float32")
    pair = Pair(model, backend, 0)
    with profile(mode="gpu", backend=backend):
        pair.gpu.fit(X, y)
    pair.cpu.fit(X.astype("float64"), y)
    np.testing.assert_allclose(pair.gpu.coef_, pair.cpu.coef_, rtol=1e-6)


@pytest.mark.parametrize("model", MODELS[:3], ids=repr)
@pytest.mark.parametrize("load", [load_diabetes, load_breast_cancer])
def test_bundled_data_sets(model, load, backend):
    Pair(model, backend, 1e-8).call("fit", *load(return_X_y=True, as_frame=True))


def test_score_of_a_constant_target_or_a_single_row(backend):
    X, y, _ = problem(20, 3)
    pair = Pair(Ridge(), backend, 1e-8)
    pair.call("fit", X, np.full(20, 2.0))
    assert pair.call("score", X, np.full(20, 2.0)) == 1
    assert pair.call("score", X, np.full(20, 3.0)) == 0
    assert np.isnan(pair.call("score", X[:1], y[:1]))


@pytest.mark.parametrize("model", MODELS[:2], ids=repr)
@pytest.mark.parametrize(
    "fault",
    [{"y": np.full(20, np.nan)}, {"sample_weight": [1, 2]}, {"sample_weight": -np.arange(20) + 3}],
)
def test_bad_targets_and_weights_get_sklearns_exception(model, fault, backend):
    X, y, _ = problem(20, 3)
    expected, _ = outcome(lambda: model.fit(X, **{"y": y, **fault}))
    with profile(mode="gpu", backend=backend):
        actual, _ = outcome(lambda: model.fit(X, **{"y": y, **fault}))
    assert isinstance(expected, ValueError)
    assert repr(actual) == repr(expected)


def test_what_sklearn_accepts_stays_on_the_gpu(backend):
    X, y, _ = problem(20, 3)
    pair = Pair(LinearRegression(), backend, 1e-8)
    pair.call("fit", X, y)
    with sklearn.config_context(assume_finite=True):
        pair.call("predict", np.where(X > 3, np.nan, X))
    pair.gpu.coef_ = pair.cpu.coef_ = np.array([1, 2, 3])
    pair.call("predict", X.astype(int))


def test_score_refuses_one_weight_for_all_as_sklearn_does(backend):
    X, y, _ = problem(20, 3)
    with profile(mode="gpu", backend=backend), pytest.raises(ValueError, match="'sample_weight'"):
        Ridge().fit(X, y).score(X, y, sample_weight=2.0)


def test_a_score_rounds_the_targets_where_scikit_learn_does(backend):
    """At this size float32 holds only even numbers, which changes the score's second digit."""
    X = np.random.default_rng(0).normal(size=(200, 2)).astype(np.float32)
    y = 1.7e7 + X[:, 0].astype(np.float64) * 2
    model = LinearRegression().fit(X, y)
    model.coef_, model.intercept_ = np.float32([2, 0]), np.float32(1.7e7)
    expected = model.score(X, y)
    with profile(mode="gpu", backend=backend) as result:
        assert model.score(X, y) == pytest.approx(expected, abs=1e-6)
    assert result.pct == 100
