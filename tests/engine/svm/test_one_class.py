import copy

import numpy as np
import pytest
from hard_data import hard_data
from parity import Pair, assert_same, outcome
from scipy import sparse
from size_cases import on_gpu
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, SVR, OneClassSVM
from verified import agreeing_on_the_gpu, judged

from pytest_gpuaccel import profile
from pytest_gpuaccel.engine.svm import smo

X, _, _, ROWS = hard_data("imbalance", 90, 3, held_out=9)
WEIGHTS = np.arange(len(X)) % 4 / 2


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_a_small_problem_takes_libsvms_steps(kernel, weights, backend):
    pair = Pair(OneClassSVM(kernel=kernel, nu=0.23, shrinking=False), backend, 1e-6)
    pair.call("fit", X, sample_weight=weights)
    for method in ("predict", "decision_function", "score_samples"):
        pair.call(method, ROWS)


def test_a_precomputed_kernel(backend):
    pair = Pair(OneClassSVM(kernel="precomputed", nu=0.2, shrinking=False), backend, 1e-6)
    pair.call("fit_predict", rbf_kernel(X))
    pair.call("score_samples", rbf_kernel(ROWS, X))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, np.float32])
def test_a_problem_in_rounds_ends_at_the_optimum(form, backend, device, monkeypatch):
    monkeypatch.setattr(smo, "WORKING_SET", 64)
    monkeypatch.setattr(device, "has_slow_float64", True)
    ours, theirs = (OneClassSVM(nu=0.77, tol=1e-5) for _ in range(2))
    with agreeing_on_the_gpu(backend):
        labels = ours.fit_predict(form(X))
    assert_same(labels, on_gpu(backend, lambda: ours.predict(form(X))), 0)
    assert_same(ours.decision_function(ROWS), theirs.fit(form(X)).decision_function(ROWS), 1e-4)


@pytest.mark.parametrize(
    ("model", "weights"), [(OneClassSVM(nu=1), None), (OneClassSVM(), 0 * WEIGHTS)], ids=["nu", "0"]
)
def test_a_problem_with_no_boundary_gets_sklearns_error(model, weights, backend):
    expected, _ = outcome(lambda: clone(model).fit(X, sample_weight=weights))
    with profile(mode="gpu", backend=backend):
        actual, _ = outcome(lambda: model.fit(X, sample_weight=weights))
    assert (type(actual), str(actual)) == (ValueError, str(expected))


def test_max_iter_gives_sklearns_warning(backend):
    pair = Pair(OneClassSVM(max_iter=3), backend, 1e-6)
    assert pair.call("fit", X).fit_status_ == 1


def test_another_nu_or_offset_is_a_difference():
    theirs = OneClassSVM().fit(X)
    assert judged(OneClassSVM(nu=0.51).fit(X).set_params(nu=0.5), theirs, X).outcome == "differs"
    ours = copy.deepcopy(theirs)
    ours.offset_ *= 1.01
    assert judged(ours, theirs, X).outcome == "differs"


@pytest.mark.parametrize("model", [OneClassSVM(), SVC(), SVR()], ids=str)
@pytest.mark.parametrize("name", ["dual_coef_", "intercept_"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_public_attribute_that_libsvm_does_not_read_is_judged(model, name, form):
    given = form(X), np.arange(len(X)) % 2
    theirs = clone(model).fit(*given)
    ours = copy.deepcopy(theirs)
    setattr(ours, name, 0 * getattr(ours, name))
    assert judged(ours, theirs, *given).outcome == "differs"


@pytest.mark.parametrize(("model", "wrong"), [(OneClassSVM(), {"gamma": 0.5}), (SVC(), {"C": 0.9})])
def test_rows_far_from_the_origin_raise_no_false_alarm(model, wrong, backend):
    rows = np.random.RandomState(0).randn(60, 5)
    given = abs(rows) + 1e6, rows[:, 0] > 0
    with agreeing_on_the_gpu(backend):
        clone(model).fit(*given)
    ours = clone(model).set_params(**wrong).fit(*given).set_params(**model.get_params())
    assert judged(ours, clone(model).fit(*given), *given).outcome == "differs"


@pytest.mark.gpu
@pytest.mark.parametrize(("columns", "nu"), [(3, 0.5), (20, 0.05), (129, 0.3)])
def test_many_rows(columns, nu):
    rows = hard_data("imbalance", 3001, columns).X
    with agreeing_on_the_gpu("cupy"):
        labels = OneClassSVM(nu=nu).fit_predict(rows)
    assert (labels < 0).mean() == pytest.approx(nu, abs=0.02)
