from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from parity import records
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, MultiTaskLasso, Ridge
from sklearn.preprocessing import (
    FunctionTransformer,
    LabelBinarizer,
    LabelEncoder,
    MultiLabelBinarizer,
    OneHotEncoder,
    SplineTransformer,
    StandardScaler,
)

from pytest_gpuaccel import profile
from pytest_gpuaccel.engine.reasons import ON_TEXT, host_only
from pytest_gpuaccel.method_call import MethodCall

X = np.random.default_rng(0).normal(size=(40, 3))
y = np.arange(40) % 2


def reasons(result):
    return {(c["reason"]["code"], c["reason"]["message"]) for c in result.to_dict()["calls"]}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("mode", ["predict", "gpu"])
@pytest.mark.parametrize(
    ("model", "named"),
    [
        (Ridge(positive=True), "positive=True"),
        (Ridge(positive=np.True_), "positive=True"),
        (LinearRegression(positive=True), "positive=True"),
        (KMeans(2, init=lambda X, k, random_state: X[:k]), "init=<callable>"),
    ],
)
def test_an_unsupported_parameter_sends_every_method_to_the_cpu(model, named, mode):
    with profile(mode=mode, backend="standin") as result:
        model.fit(X, y).predict(X)
    assert (result.gpu_calls, result.cpu_calls) == (0, 2)
    assert reasons(result) == {("unsupported-parameter", f"{named} is not supported on the GPU")}
    assert all(call["reason"]["hint"] for call in result.to_dict()["calls"])


@pytest.mark.parametrize("mode", ["predict", "gpu"])
@pytest.mark.parametrize(
    "data",
    [
        X.astype(np.float16),
        pd.DataFrame(X.astype(np.float16)),
    ],
    ids=["float16", "float16 frame"],
)
def test_unsupported_input_falls_back_for_that_call_alone(data, mode):
    with profile(mode=mode, backend="standin") as result:
        StandardScaler(with_mean=False).fit(X=data).transform(X)
    assert records(result) == {
        "StandardScaler.fit cpu:unsupported-input": 1,
        "StandardScaler.transform gpu": 1,
    }


def test_a_method_that_a_subclass_adds_is_unsupported(predicted):
    class WithProbabilities(Ridge):
        def predict_proba(self, X):
            return self.predict(X).clip(0, 1)

    WithProbabilities().fit(X, y).predict_proba(X)
    assert records(predicted) == {
        "WithProbabilities.fit gpu": 1,
        "WithProbabilities.predict_proba cpu:unsupported-method": 1,
    }


def test_overriding_a_private_helper_is_a_subclass_fallback(predicted):
    class Shifted(Ridge):
        def _decision_function(self, X):
            return super()._decision_function(X) + 1

    Shifted().fit(X, y).predict(X)
    assert reasons(predicted) == {("subclass", "it overrides Ridge._decision_function")}


def test_a_users_class_with_a_supported_name_is_not_taken_for_it(predicted):
    from sklearn.base import BaseEstimator

    type("Ridge", (BaseEstimator,), {"fit": lambda self, X: self})().fit(X)
    assert records(predicted) == {"Ridge.fit cpu:no-implementation": 1}


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_own_subclass_has_no_implementation(predicted):
    MultiTaskLasso().fit(X, np.c_[y, y]).predict(X)
    assert {code for code, _ in reasons(predicted)} == {"no-implementation"}


def test_sparse_coefficients_fall_back(predicted):
    LogisticRegression().fit(X, y).sparsify().predict(X)
    assert records(predicted)["LogisticRegression.predict cpu:unsupported-parameter"] == 1


@pytest.mark.parametrize(
    ("model", "data", "code"),
    [
        (TfidfVectorizer(tokenizer=str.split, token_pattern=None), ["one text"], "host-only"),
        (FunctionTransformer(np.abs), X, "host-only"),
        (OneHotEncoder(), [["a", Decimal(1)], ["b", Decimal(2)]], "host-only"),
        (LabelEncoder(), [Decimal(1), Decimal(2)], "host-only"),
        (MultiLabelBinarizer(), [["cat", "dog"]], "host-only"),
        (SplineTransformer(), X, "no-implementation"),
    ],
)
def test_work_on_objects_or_callables_is_host_only(model, data, code, predicted):
    model.fit(data).transform(data)
    calls = predicted.to_dict()["calls"]
    assert [call["reason"]["code"] for call in calls] == [code, code]
    assert ("'*:host-only'" in calls[0]["reason"]["hint"]) == (code == "host-only")


@pytest.mark.parametrize(
    ("labels", "reason"),
    [
        (["cat", "dog"], ON_TEXT),
        (pd.DataFrame({"a": ["x", "y"]}), ON_TEXT),
        (pd.DataFrame({"a": ["x", "y"]}, dtype="category"), ON_TEXT),
        ([1, 2], None),
        (pd.DataFrame({"a": [1, 2]}, dtype="category"), None),
    ],
)
def test_an_encoder_that_a_backend_lacks_is_host_only_on_text_alone(labels, reason):
    model = LabelBinarizer().fit(labels)
    for method in ("fit", "transform"):
        call = MethodCall(model, method, (labels,), {}, getattr(LabelBinarizer, method))
        assert host_only(call, "LabelBinarizer") is reason
