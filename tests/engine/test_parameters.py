"""The declared parameters and arguments, against those of the installed scikit-learn."""

import inspect

import numpy as np
import pytest
from parity import assert_same, assert_same_state, outcome, records
from releases import since
from sklearn import config_context
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import MaxAbsScaler, StandardScaler
from sklearn.svm import LinearSVR
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import all_estimators
from sklearn.utils._param_validation import (
    Interval,
    Options,
    generate_valid_param,
    make_constraint,
)

from pytest_gpuaccel import explain, profile
from pytest_gpuaccel.engine import planner
from pytest_gpuaccel.engine.parameters import ANYTHING
from pytest_gpuaccel.engine.registry import supported_estimators

CLASSES = dict(all_estimators())
every_estimator = pytest.mark.parametrize("estimator", supported_estimators())
INSTANCES = [1, True, np.True_, 0.5, "text", {}, [], (), np.ones(2), np.random.RandomState(0)]
X, y = np.random.default_rng(0).normal(size=(20, 3)), np.arange(20) % 2


def examples_of(constraint):
    if isinstance(constraint, Options):
        return list(constraint.options)
    if isinstance(constraint, Interval):
        return [generate_valid_param(constraint)]
    if kind := getattr(constraint, "type", None):
        return [next((each for each in INSTANCES if isinstance(each, kind)), object())]
    if parts := getattr(constraint, "_constraints", None):
        return [example for part in parts for example in examples_of(part)]
    return [generate_valid_param(constraint)]


def undeclared(cls, support):
    """Each value that scikit-learn allows, and that we neither declare nor refuse by a rule."""
    for name, parameter in inspect.signature(cls).parameters.items():
        if not support.parameters.takes(name, parameter.default):
            yield name, parameter.default
        if ANYTHING in support.parameters.values.get(name, ()):
            continue
        for constraint in cls._parameter_constraints[name]:
            for value in examples_of(
                make_constraint(getattr(constraint, "constraint", constraint))
            ):
                model = cls(**{name: value})
                is_refused = any(r.attribute == name and r.check(model) for r in support.rules)
                if not (is_refused or support.parameters.takes(name, value)):
                    yield name, value


@every_estimator
def test_every_parameter_and_option_is_declared_or_has_a_rule(estimator):
    assert list(undeclared(CLASSES[estimator], supported_estimators()[estimator])) == []


def test_a_new_option_would_be_noticed(monkeypatch):
    solvers = [*Ridge._parameter_constraints["solver"], Options(str, {"new"}), callable]
    monkeypatch.setitem(Ridge._parameter_constraints, "solver", solvers)
    (_, option), (_, function) = undeclared(Ridge, supported_estimators()["Ridge"])
    assert (option, callable(function)) == ("new", True)


@every_estimator
def test_every_named_argument_of_a_method_is_known(estimator):
    cls = CLASSES[estimator]
    for method in supported_estimators()[estimator].methods:
        _, *given = inspect.signature(getattr(cls, method)).parameters.values()
        positional, named = planner.known_arguments(cls, method)
        assert {each.name for each in given if each.kind is not each.VAR_KEYWORD} <= named, method
        assert positional == sum(each.kind is each.POSITIONAL_OR_KEYWORD for each in given), method


@pytest.mark.parametrize(
    ("model", "detail"),
    [
        (Ridge(solver="new"), "solver='new'"),
        (Ridge(tol=None), "tol=None"),
        (Ridge(random_state=np.random.default_rng(0)), "random_state=<object>"),
        # A rule fails on this one.
        (Ridge(positive=np.ones(2)), "positive=<array>"),
    ],
    ids=["option", "None", "object", "array"],
)
def test_an_unknown_value_is_named(model, detail):
    found = {(each.reason.code, each.reason.detail) for each in explain(model).fallbacks}
    assert found == {("unsupported-parameter", detail)}


@pytest.mark.parametrize(
    ("model", "method", "arguments"),
    [
        (GaussianNB(), "predict_proba", {"logs": True}),
        (KNeighborsClassifier(), "predict", {"check_input": False}),
        (LogisticRegression(), "fit", {"y": y, "groups": y}),
        (StandardScaler(), "partial_fit", {"groups": y}),
    ],
    ids=str,
)
@pytest.mark.parametrize("routed", [False, True])
def test_an_argument_that_scikit_learn_refuses_is_refused(
    model, method, arguments, routed, backend
):
    def call():
        return getattr(model.fit(X, y), method)(X, **arguments)

    with config_context(enable_metadata_routing=routed):
        expected, _ = outcome(call)
        with profile(mode="gpu", backend=backend):
            found, _ = outcome(call)
    assert isinstance(expected, TypeError | ValueError)
    assert repr(found) == repr(expected)


@since("1.10")
@pytest.mark.parametrize("kind", [LogisticRegression, StandardScaler])
@pytest.mark.parametrize("requested", [True, False, None])
def test_routed_weights_give_scikit_learns_outcome(kind, requested, backend):
    def fit():
        model = kind().set_fit_request(sample_weight=requested)
        return model.fit(X, y, sample_weight=1.0 + y)

    with config_context(enable_metadata_routing=True):
        expected, _ = outcome(fit)
        with profile(mode="gpu", backend=backend) as result:
            found, _ = outcome(fit)
    assert repr(found) == repr(expected)
    assert records(result) == (
        {} if isinstance(expected, Exception) else {f"{kind.__name__}.fit gpu": 1}
    )


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (LogisticRegression, "penalty", None),
        (LogisticRegression, "solver_", "saga"),
        (LogisticRegression, "multi_class", "ovr"),
        (LinearSVR, "penalty", "l1"),
        (MaxAbsScaler, "clip", True),
        (RidgeCV, "store_cv_values", True),
        (DecisionTreeRegressor, "categorical_features", [0]),
    ],
)
def test_an_attribute_that_this_release_never_reads_changes_nothing(kind, name, value, backend):
    if name in kind().get_params():
        pytest.skip("it is a parameter in this release")
    seed = {"random_state": 0} if hasattr(kind(), "random_state") else {}
    plain, marked = (kind(**seed) for _ in range(2))
    setattr(marked, name, value)
    method = "predict" if hasattr(kind, "predict") else "transform"
    with profile(mode="gpu", backend=backend) as result:
        expected, found = (getattr(each.fit(X, y), method)(X * 9) for each in (plain, marked))
    assert result.pct == 100
    assert_same(found, expected, 0)
    if not hasattr(plain, name):
        delattr(marked, name)
    assert_same_state(marked, plain, 0)
