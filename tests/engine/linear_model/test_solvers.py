"""Each solver name reaches the optimum that scikit-learn reaches when it is given time."""

import numpy as np
import pytest
from parity import Pair, assert_same, outcome
from samples import data_for
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from verified import agreeing_on_the_gpu

from pytest_gpuaccel import profile
from pytest_gpuaccel.engine.linear_model import hessians

HAS_PENALTY_NAMES = LogisticRegression().get_params().get("penalty") == "l2"


def logistic(solver, l1_ratio=0, **parameters):
    if not HAS_PENALTY_NAMES:
        parameters["l1_ratio"] = l1_ratio
    elif l1_ratio:
        parameters |= (
            {"penalty": "elasticnet", "l1_ratio": l1_ratio} if l1_ratio < 1 else {"penalty": "l1"}
        )
    return LogisticRegression(solver=solver, random_state=0, **parameters)


def on_gpu(backend, model, *data):
    with profile(mode="gpu", backend=backend) as result:
        model.fit(*data)
    assert result.pct == 100, result
    return model


@pytest.mark.parametrize(
    ("solver", "l1_ratio", "classes", "parameters"),
    [
        *((solver, 0, 3, {}) for solver in ("newton-cg", "newton-cholesky", "sag", "saga")),
        ("saga", 1, 3, {}),
        ("saga", 0.5, 2, {"class_weight": "balanced"}),
        ("liblinear", 0, 2, {"intercept_scaling": 0.3}),
        ("liblinear", 0, 2, {"dual": True, "fit_intercept": False}),
        ("liblinear", 1, 2, {"intercept_scaling": 2, "class_weight": {0: 3}}),
    ],
    ids=str,
)
@pytest.mark.parametrize("is_implicit", [False, True], ids=["explicit", "sparse, implicit"])
def test_logistic_coefficients_and_zeros_are_sklearns(
    solver, l1_ratio, classes, parameters, is_implicit, backend, monkeypatch
):
    X, y = data_for(logistic(solver), columns=8)
    data = X, y % classes, np.arange(len(y)) % 3 / 2 + 0.5
    model = logistic(solver, l1_ratio, C=0.1, **parameters)
    expected = clone(model).set_params(tol=1e-10, max_iter=100_000).fit(*data)
    if is_implicit:
        monkeypatch.setattr(hessians, "WHOLE_HESSIAN_LIMIT", 0)
        data = sparse.csr_array(X), *data[1:]
    on_gpu(backend, model, *data)
    assert_same([model.coef_, model.intercept_], [expected.coef_, expected.intercept_], 1e-4)
    np.testing.assert_array_equal(model.coef_ == 0, expected.coef_ == 0)
    assert (model.coef_ == 0).any() == bool(l1_ratio)


def l1_objective(model, X, y):
    """liblinear's, which penalizes the intercept too."""
    losses = np.logaddexp(0, (1 - 2 * y) * model.decision_function(X))
    return model.C * losses.sum() + abs(model.coef_).sum() + abs(model.intercept_).sum()


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("problem", ["unscaled", "wide"])
def test_hard_problems_converge_with_the_defaults(problem, l1_ratio, backend):
    X, y = (
        make_classification(50, 900, random_state=0)
        if problem == "wide"
        else load_breast_cancer(return_X_y=True)
    )
    model = logistic("liblinear", l1_ratio, C=100)
    if (problem, l1_ratio) == ("unscaled", 1):
        # On all the rows, verification waits half a minute for liblinear to find the optimum.
        ours, theirs = on_gpu(backend, clone(model), X, y), clone(model).fit(X, y)
        assert l1_objective(ours, X, y) <= l1_objective(theirs, X, y)
        X, y = X[::6], y[::6]
    with agreeing_on_the_gpu(backend):
        model.fit(X, y)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_liblinear_on_three_classes_does_what_this_release_does(backend):
    X, y = data_for(logistic("liblinear"))
    model = logistic("liblinear", class_weight={1: 4}, tol=1e-10)
    expected, _ = outcome(lambda: clone(model).fit(X, y).predict_proba(X))
    with profile(mode="gpu", backend=backend):
        actual, _ = outcome(lambda: model.fit(X, y).predict_proba(X))
    assert_same(actual, expected, 1e-5)


@pytest.mark.parametrize("solver", ["liblinear", "saga", "newton-cg", "newton-cholesky"])
def test_too_few_steps_warn_and_a_shared_generator_moves_as_in_sklearn(solver, backend):
    X, y = data_for(logistic(solver))
    ours, theirs = (
        logistic(solver, max_iter=1).set_params(random_state=np.random.RandomState(0)) for _ in "12"
    )
    with pytest.warns(ConvergenceWarning) as expected:
        theirs.fit(X, y % 2)
    with pytest.warns(ConvergenceWarning) as actual:
        on_gpu(backend, ours, X, y % 2)
    assert [str(w.message)[:28] for w in actual] == [str(w.message)[:28] for w in expected]
    assert_same(ours.random_state, theirs.random_state, 0)


def test_a_warm_start_begins_at_the_optimum(backend):
    data = data_for(logistic("saga"))
    model = on_gpu(backend, logistic("saga", 0.5, warm_start=True), *data)
    assert model.n_iter_[0] > on_gpu(backend, model, *data).n_iter_[0] == 1


@pytest.mark.parametrize("solver", ["sparse_cg", "lsqr"])
@pytest.mark.parametrize("shape", [(90, 5), (6, 40)], ids=["tall", "wide"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_ridges_iterative_solvers_take_sklearns_own_steps(solver, shape, form, backend):
    X, y = data_for(Ridge(), *shape)
    pair = Pair(Ridge(np.array([1, 30]), solver=solver, tol=1e-2), backend, 1e-8)
    pair.call("fit", form(X), np.column_stack([y, y**2]), np.arange(len(y)) % 3 + 1.0)


@pytest.mark.parametrize("solver", ["sag", "saga"])
def test_ridges_stochastic_solvers_reach_the_exact_solution(solver, backend):
    X, y = data_for(Ridge())
    model = on_gpu(backend, Ridge(solver=solver), X, y)
    assert_same(model.coef_, Ridge().fit(X, y).coef_, 1e-6)
    assert (model.solver_, model.n_iter_.shape) == (solver, (1,))
