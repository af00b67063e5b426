"""Which calls count, and as what."""

import functools
import types

import numpy as np
import pandas as pd
import pytest
from parity import records
from sklearn import ensemble, metrics
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
from sklearn.cluster import Birch, KMeans
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import LabelEncoder, MinMaxScaler, StandardScaler

from pytest_gpuaccel import profile

X = np.random.default_rng(0).normal(size=(60, 4))
y = (X[:, 0] > 0).astype(int)


class OwnWork(BaseEstimator):
    def fit(self, X, y=None):
        self.largest_ = StandardScaler().fit_transform(X).max()
        return self


class CallsSuper(Ridge):
    def fit(self, X, y):
        return super().fit(X, y)


class OwnForest(ensemble.RandomForestClassifier):
    def fit(self, X, y):
        return super().fit(X, y)


class OnlyDefaults(Ridge):
    def __init__(self):
        super().__init__(alpha=3)

    def describe(self):
        return "a ridge"


class Holder(BaseEstimator):
    def __init__(self, estimator):
        self.estimator = estimator

    def fit(self, X, y):
        return self


class Duck:
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return X


class OnlyFitTransform:
    def fit_transform(self, X, y):
        return X

    transform = None


class Guarded(BaseEstimator):
    def __init__(self, old=None):
        pass

    @property
    def old(self):
        raise RuntimeError("removed")

    def fit(self, X, y):
        return self


class MixinOnly(TransformerMixin, Duck):
    pass


def cpu(name, code="no-implementation"):
    return f"{name} cpu:{code}"


FITS = {
    "pipeline": (
        make_pipeline(StandardScaler(), Ridge()),
        {"StandardScaler.fit_transform gpu": 1, "Ridge.fit gpu": 1},
    ),
    "columns": (
        make_column_transformer(
            (StandardScaler(), [0]), (MinMaxScaler(), [1]), remainder="passthrough"
        ),
        {"StandardScaler.fit_transform gpu": 1, "MinMaxScaler.fit_transform gpu": 1},
    ),
    "voting": (
        ensemble.VotingClassifier([("a", LogisticRegression()), ("b", LogisticRegression())]),
        {"LogisticRegression.fit gpu": 2},
    ),
    "search": (
        GridSearchCV(Ridge(), {"alpha": [1, 2]}, cv=3),
        {"Ridge.fit gpu": 7, "Ridge.score gpu": 6},
    ),
    "bagging": (ensemble.BaggingRegressor(), {cpu("BaggingRegressor.fit"): 1}),
    "bagging of a given model": (ensemble.BaggingRegressor(Ridge()), {"Ridge.fit gpu": 10}),
    "forest": (ensemble.RandomForestClassifier(4), {"RandomForestClassifier.fit gpu": 1}),
    "forest in threads": (
        ensemble.RandomForestClassifier(4, n_jobs=2),
        {"RandomForestClassifier.fit gpu": 1},
    ),
    "mixture": (GaussianMixture(2), {"GaussianMixture.fit gpu": 1}),
    "ridge-cv": (RidgeCV(cv=3), {"RidgeCV.fit gpu": 1}),
    "boosting with init": (
        ensemble.GradientBoostingRegressor(n_estimators=2, init=Ridge()),
        {cpu("GradientBoostingRegressor.fit"): 1},
    ),
    "birch with a given last step": (Birch(n_clusters=KMeans(2)), {cpu("Birch.fit"): 1}),
    "step with no fit": (
        make_pipeline(OnlyFitTransform(), Ridge()),
        {cpu("OnlyFitTransform.fit_transform"): 1, "Ridge.fit gpu": 1},
    ),
    "parameter behind a property": (Guarded(), {cpu("Guarded.fit"): 1}),
    "own work beside a scaler": (
        OwnWork(),
        {"StandardScaler.fit_transform gpu": 1, cpu("OwnWork.fit", "own-code"): 1},
    ),
    "subclass calling super": (CallsSuper(), {cpu("CallsSuper.fit", "subclass"): 1}),
    "subclass of a forest": (OwnForest(3), {cpu("OwnForest.fit", "subclass"): 1}),
    "subclass with no override": (OnlyDefaults(), {"OnlyDefaults.fit gpu": 1}),
    "container that calls nothing": (Holder(Ridge()), {cpu("Holder.fit"): 1}),
    "step that is no estimator": (
        make_pipeline(Duck(), Ridge()),
        {cpu("Duck.fit"): 1, cpu("Duck.transform"): 1, "Ridge.fit gpu": 1},
    ),
    "mixin with no BaseEstimator": (MixinOnly(), {cpu("MixinOnly.fit"): 1}),
    "step with no class to wrap": (
        make_pipeline(types.SimpleNamespace(fit=lambda X, y: Duck(), transform=None), Ridge()),
        {cpu("Pipeline.fit"): 1, "Ridge.fit gpu": 1},
    ),
    "passthrough": (make_pipeline("passthrough", Ridge()), {"Ridge.fit gpu": 1}),
    "frozen": (FrozenEstimator(Ridge().fit(X, y)), {}),
}


@pytest.mark.parametrize("case", FITS)
@pytest.mark.parametrize("mode", ["predict", "gpu"])
def test_what_one_fit_counts_as(case, mode):
    estimator, expected = FITS[case]
    with profile(mode=mode, backend="standin") as result:
        estimator.fit(X, y)
    counted = records(result)
    if case == "step with no class to wrap":
        counted.pop(cpu("Duck.transform"), None)
    assert counted == expected


def test_calls_on_the_same_object_merge(predicted):
    model = LogisticRegression().fit(X, y)
    model.score(X, y)
    model.get_params()
    assert records(predicted) == {
        "LogisticRegression.fit gpu": 1,
        "LogisticRegression.score gpu": 1,
    }


def test_label_encoders_in_metrics_do_not_count_but_the_users_do(predicted):
    metrics.f1_score(y, y, average="macro")
    metrics.log_loss(y, y * 0.5 + 0.25)
    assert records(predicted) == {}
    LabelEncoder().fit_transform(y)
    pd.DataFrame({"a": y}).apply(LabelEncoder().fit_transform)
    assert records(predicted) == {"LabelEncoder.fit_transform gpu": 2}


def test_a_step_that_is_no_estimator_counts_only_in_a_container(predicted):
    make_pipeline(Duck()).fit(X)
    Duck().fit(X)
    assert records(predicted) == {cpu("Duck.fit"): 1}


def test_a_sampler_from_another_package_counts_once(predicted):
    over_sampling = pytest.importorskip("imblearn.over_sampling")
    pipeline = pytest.importorskip("imblearn.pipeline")
    pipeline.make_pipeline(over_sampling.SMOTE(), LogisticRegression()).fit(X, X[:, 0] > 0.5)
    assert records(predicted) == {cpu("SMOTE.fit_resample"): 1, "LogisticRegression.fit gpu": 1}


def test_a_library_function_called_by_a_users_estimator_counts(predicted):
    class Validates(RegressorMixin, BaseEstimator):
        def fit(self, X, y):
            cross_val_score(Ridge(), X, y, cv=2)

    Validates().fit(X, y)
    assert records(predicted) == {
        "Ridge.fit gpu": 2,
        "Ridge.score gpu": 2,
        cpu("Validates.fit", "own-code"): 1,
    }


def test_a_generator_is_one_call_and_hides_only_its_own_work(predicted):
    model = ensemble.AdaBoostRegressor(n_estimators=3, random_state=0).fit(X, X[:, 0])
    for _ in model.staged_predict(X):
        StandardScaler().fit(X)
    assert records(predicted) == {
        cpu("AdaBoostRegressor.fit"): 1,
        cpu("AdaBoostRegressor.staged_predict"): 1,
        "StandardScaler.fit gpu": 3,
    }


def test_a_call_that_raises_is_listed_once_and_counts_on_neither_side(predicted):
    with pytest.raises(ValueError, match="NaN"):
        make_pipeline(Ridge()).fit(X * np.nan, y)
    (raised,) = predicted.to_dict()["raised"]
    assert (raised["estimator"], raised["error"], predicted.pct) == ("Ridge", "ValueError", None)


def test_the_site_is_the_users_line_however_deep_the_call(predicted):
    search = GridSearchCV(make_pipeline(Ridge()), {"ridge__alpha": [1]}, cv=2)

    def fit():
        functools.partial(search.fit, X)(y)

    fit()
    sites = {call["site"].rpartition("/")[2] for call in predicted.to_dict()["calls"]}
    assert sites == {f"test_counting.py:{fit.__code__.co_firstlineno + 1}"}


def test_time_is_counted_once_and_a_containers_own_is_cpu_time(predicted, monkeypatch):
    ticks = iter(range(100))
    monkeypatch.setattr("pytest_gpuaccel.dispatch.calls.now", lambda: next(ticks))
    make_pipeline(OwnWork()).fit(X)
    report = predicted.to_dict()
    seconds = {
        call["estimator"]: call["seconds"] for call in report["calls"] + report["containers"]
    }
    assert seconds == {"StandardScaler": 1, "OwnWork": 2, "Pipeline": 2}
    assert report["totals"]["pct_by_metric"] == {"calls": 50, "fits": 50, "time": 20}


def test_records_follow_sites_and_not_calls(predicted):
    for alpha in range(1, 200):
        Ridge(alpha).fit(X, y)
    assert [call["count"] for call in predicted.to_dict()["calls"]] == [199]
