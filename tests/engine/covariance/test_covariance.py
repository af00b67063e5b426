import numpy as np
import pytest
from hard_data import KINDS, hard_data
from parity import Pair, assert_same, outcome
from sklearn.covariance import EmpiricalCovariance, LedoitWolf, ledoit_wolf
from traits import TOLERANCE
from verified import agreeing_on_the_gpu, judged

from pytest_gpuaccel import profile

both = pytest.mark.parametrize("kind", [EmpiricalCovariance, LedoitWolf])


def correlated(n_rows, n_columns, dtype="float64"):
    rng = np.random.default_rng(0)
    mixing = np.eye(n_columns) + rng.normal(size=(n_columns, n_columns)) / (3 * n_columns**0.5)
    return (rng.normal(size=(n_rows, n_columns)) @ mixing + 0.1).astype(dtype)


def call_all(pair, X):
    for method in ("fit", "mahalanobis", "score"):
        pair.call(method, X)


@both
@pytest.mark.parametrize("n_columns", [1, 6, 70])
@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("options", [{}, {"assume_centered": True}, {"store_precision": False}])
def test_every_method_gives_sklearns_results(kind, n_columns, dtype, options, backend):
    call_all(Pair(kind(**options), backend, TOLERANCE[dtype]), correlated(300, n_columns, dtype))


@pytest.mark.parametrize("shape", [(8, 50), (30, 70)])
def test_a_singular_covariance_has_sklearns_pseudo_inverse(shape, backend):
    pair, X = Pair(EmpiricalCovariance(), backend, 1e-8), correlated(*shape)
    X[:, 3] = 7
    pair.call("fit", X)
    pair.call("mahalanobis", X + 1)
    with agreeing_on_the_gpu(backend):
        pair.gpu.score(X)


@both
@pytest.mark.parametrize("data", KINDS)
def test_hard_data_passes_verification(kind, data, backend):
    X, _, _, rows = hard_data(data, 150, 66)
    with agreeing_on_the_gpu(backend):
        model = kind().fit(X)
        model.mahalanobis(rows)
        model.score(rows)


@both
def test_one_row_gets_sklearns_warnings(kind, backend):
    pair, X = Pair(kind(), backend, 1e-8), correlated(40, 3)
    pair.call("fit", X[:1])
    pair.call("fit", X)
    pair.call("score", X[:1])


@both
def test_an_offset_costs_no_digits(kind, backend):
    X = correlated(200, 4)
    with profile(mode="gpu", backend=backend):
        model = kind().fit(X + 1e7)
    assert_same(model.covariance_, kind().fit(X).covariance_, 1e-8)


@both
def test_squares_that_overflow_get_sklearns_exception(kind, backend):
    X = correlated(20, 3) * 1e200
    expected, _ = outcome(lambda: kind().fit(X))
    with profile(mode="gpu", backend=backend):
        actual, _ = outcome(lambda: kind().fit(X))
    assert isinstance(expected, ValueError)
    assert repr(actual) == repr(expected)


def test_the_function_runs_as_its_estimator(backend):
    X = correlated(50, 4)
    with profile(mode="gpu", backend=backend) as result:
        found = ledoit_wolf(X)
    assert (result.gpu_calls, result.cpu_calls) == (1, 0)
    assert_same(found, ledoit_wolf(X), 1e-10)


@pytest.mark.parametrize("name", ["location_", "covariance_", "precision_", "shrinkage_"])
def test_a_small_error_in_any_attribute_is_a_difference(name):
    X = correlated(50, 4)
    ours, theirs = LedoitWolf().fit(X), LedoitWolf().fit(X)
    setattr(ours, name, getattr(ours, name) * 1.001)
    assert judged(ours, theirs, X).outcome == "differs"


@both
@pytest.mark.parametrize(("name", "place"), [("location_", 3), ("covariance_", (3, 3))])
def test_verification_catches_a_fault_in_a_small_column(kind, name, place):
    X = correlated(50, 4) * [1e5, 1, 1, 1]
    ours, theirs = kind().fit(X), kind().fit(X)
    getattr(ours, name)[place] *= -5
    found = judged(ours, theirs, X)
    assert (found.outcome, name in found.cause) == ("differs", True)


@both
@pytest.mark.gpu
def test_a_large_fit(kind):
    call_all(Pair(kind(), "cupy", 1e-8), correlated(6000, 300))
