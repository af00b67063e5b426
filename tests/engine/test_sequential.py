import numpy as np
import pytest
from sklearn import linear_model, svm
from sklearn.linear_model import Perceptron, SGDClassifier, SGDOneClassSVM, SGDRegressor

from pytest_gpuaccel.engine import sequential

X = np.random.default_rng(0).normal(size=(20, 2))
y = np.arange(20) % 2


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("model", "advice"),
    [
        (SGDClassifier(), "LinearSVC(loss='hinge'), which has the same objective"),
        (SGDClassifier("log_loss"), "LogisticRegression, which has the same objective"),
        (SGDClassifier("modified_huber"), "LogisticRegression, which has the nearest objective"),
        (SGDClassifier(penalty="l1"), "LinearSVC(penalty='l1'), which has the nearest objective"),
        (SGDOneClassSVM(), "OneClassSVM(kernel='linear'), which has the same objective"),
        (SGDRegressor(), "Ridge, which has the same objective"),
        (SGDRegressor(penalty="l1"), "Lasso, which has the same objective"),
        (Perceptron(), "LinearSVC, which has the nearest objective"),
    ],
)
def test_the_hint_says_why_it_stays_and_what_has_its_objective(predicted, model, advice):
    model.fit(X, y)
    (fallback,) = predicted.fallbacks
    assert fallback.hint.startswith("each of its steps needs the last")
    assert f"use {advice}" in fallback.hint
    assert fallback.hint.endswith(f"--gpu-allow={type(model).__name__}")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_all_that_a_hint_advises_runs_on_the_gpu(predicted):
    for advice in {*sequential._SAME_OBJECTIVE.values(), *sequential._NEAREST.values()}:
        call = advice if "(" in advice else f"{advice}()"
        eval(call, vars(linear_model) | vars(svm)).fit(X, y)
    assert predicted.pct == 100
