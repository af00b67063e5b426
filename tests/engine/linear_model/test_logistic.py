import warnings

import numpy as np
import pytest
from parity import Pair, outcome
from releases import before, since
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale
from traits import ITERATIVE_TOLERANCE

from pytest_gpuaccel import profile

METHODS = ("predict", "decision_function", "predict_proba", "predict_log_proba")


def problem(classes, dtype="float64"):
    X, y = make_classification(
        300, 8, n_informative=8, n_redundant=0, n_classes=classes, flip_y=0.2, random_state=0
    )
    keep = (y > 0) | (np.arange(len(y)) % 2 == 0)
    return X[keep].astype(dtype), y[keep]


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("dtype", ITERATIVE_TOLERANCE)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"C": 0.01},
        {"C": np.inf},
        {"fit_intercept": False},
        {"class_weight": "balanced"},
        {"class_weight": {0: 3, 1: 0.5}},
    ],
    ids=repr,
)
def test_fit_matches_sklearn(classes, dtype, weighted, parameters, backend):
    X, y = problem(classes, dtype)
    weights = np.random.default_rng(0).uniform(0, 3, len(y)) if weighted else None
    ignore = ("n_iter_",) if dtype == "float32" else ()
    pair = Pair(LogisticRegression(**parameters), backend, ITERATIVE_TOLERANCE[dtype], ignore)
    pair.call("fit", X, y, sample_weight=weights)
    for method in METHODS:
        pair.call(method, X[:20])
    pair.call("score", X[:20], y[:20])


@pytest.mark.parametrize(
    "labels",
    [["cat", "dog"], np.array(["b", "c", "a"], object), [-7, 2, 40], [True, False], [2.0, 5.0]],
    ids=str,
)
def test_any_labels_give_the_same_classes_and_predictions(labels, backend):
    X, y = problem(len(labels))
    y = np.asarray(labels)[y]
    pair = Pair(LogisticRegression(), backend, 1e-6)
    pair.call("fit", X, y)
    pair.call("predict", X)
    pair.call("score", X, y)


@pytest.mark.parametrize("load", [load_digits, load_breast_cancer])
def test_bundled_data_sets(load, backend):
    X, y = load(return_X_y=True)
    pair = Pair(LogisticRegression(), backend, 1e-6)
    pair.call("fit", scale(X), y)
    pair.call("predict", scale(X))


@pytest.mark.parametrize("classes", [2, 3])
def test_warm_start_goes_on_from_the_last_fit_and_warns_as_sklearn(classes, backend):
    X, y = problem(classes)
    pair = Pair(LogisticRegression(warm_start=True, max_iter=2), backend, 1e-6)
    first = pair.call("fit", X, y).coef_
    assert not np.allclose(pair.call("fit", X, y).coef_, first)


@pytest.mark.parametrize(
    "parameters",
    [
        pytest.param({"penalty": "l2"}, marks=before("1.10")),
        pytest.param({"penalty": None}, marks=before("1.10")),
        pytest.param({"penalty": None, "C": 2}, marks=before("1.10")),
        pytest.param({"n_jobs": 1}, marks=before("1.10")),
        pytest.param({"l1_ratio": None}, marks=before("1.10")),
        {"C": 1.0},
        {"C": 2},
        {"intercept_scaling": 2},
    ],
    ids=repr,
)
def test_deprecated_parameters_warn_as_sklearn(parameters, backend):
    Pair(LogisticRegression(**parameters), backend, 1e-6).call("fit", *problem(3))


@since("1.10")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("alpha", [0, 0.5, 1, 30])
def test_alpha_sets_the_penalty(alpha, classes, backend):
    X, y = problem(classes)
    pair = Pair(LogisticRegression(alpha=alpha), backend, 1e-6)
    assert pair.call("fit", X, y).solver_ == "lbfgs"
    pair.call("predict_proba", X)


@since("1.10")
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("solver", "l1_ratio", "rows", "chosen"),
    [
        ("auto", 1, 200, "newton-cd-gram"),
        ("auto", 0.5, 7, "newton-cd"),
        ("newton-cd", 0.3, 200, "newton-cd"),
        ("newton-cd", 0, 200, "newton-cd"),
        ("newton-cd-gram", 1, 200, "newton-cd-gram"),
    ],
)
@pytest.mark.parametrize("classes", [2, 3])
def test_coordinate_descent_solvers_reach_scikit_learns_optimum(
    classes, solver, l1_ratio, rows, chosen, form, backend
):
    X, y = problem(classes)
    model = LogisticRegression(alpha=2, l1_ratio=l1_ratio, solver=solver, tol=1e-10, max_iter=500)
    pair = Pair(model, backend, 1e-4, ["n_iter_"])
    assert pair.call("fit", form(X[:rows]), y[:rows]).solver_ == chosen
    pair.call("predict_proba", X)


@since("1.10")
def test_alpha_beside_c_is_refused_in_scikit_learns_words(backend):
    model = LogisticRegression(alpha=2, C=2)
    expected, _ = outcome(lambda: model.fit(*problem(2)))
    with profile(mode="gpu", backend=backend):
        found, _ = outcome(lambda: model.fit(*problem(2)))
    assert isinstance(expected, ValueError)
    assert repr(found) == repr(expected)


def test_a_column_of_labels_and_many_classes_warn_as_sklearn(backend):
    X, y = problem(2)
    Pair(LogisticRegression(), backend, 1e-6).call("fit", X, y[:, None])
    Pair(LogisticRegression(), backend, 1e-6).call("fit", X[:30], np.arange(30) % 25)
    Pair(LogisticRegression(), backend, 1e-6).call("fit", X[:60], np.arange(60) % 25)


def test_a_filter_on_scikit_learns_modules_catches_the_warning(backend):
    with profile(mode="gpu", backend=backend) as result, warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", module="sklearn")
        LogisticRegression(max_iter=1).fit(*problem(3))
    assert result.pct == 100


@pytest.mark.filterwarnings("error")
def test_a_warning_made_an_error_is_raised_and_counts_on_neither_side(backend):
    with profile(mode="gpu", backend=backend) as result, pytest.raises(ConvergenceWarning):
        LogisticRegression(max_iter=1).fit(*problem(3))
    assert result.pct is None


@pytest.mark.parametrize(
    ("parameters", "labels"),
    [({}, np.zeros(20)), ({}, np.linspace(0, 1, 20)), ({"dual": True}, np.arange(20) % 2)],
)
def test_bad_labels_and_clashing_parameters_get_sklearns_exception(parameters, labels, backend):
    X, model = problem(2)[0][:20], LogisticRegression(**parameters)
    expected, _ = outcome(lambda: model.fit(X, labels))
    with profile(mode="gpu", backend=backend):
        actual, _ = outcome(lambda: model.fit(X, labels))
    assert isinstance(expected, ValueError)
    assert repr(actual) == repr(expected)


@pytest.mark.parametrize("classes", [2, 3])
def test_huge_scores_give_finite_probabilities(classes, backend):
    X, y = problem(classes)
    pair = Pair(LogisticRegression(), backend, 1e-6)
    pair.call("fit", X, y)
    assert np.isfinite(pair.call("predict_proba", X * 1e6)).all()
