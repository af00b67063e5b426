"""Which calls count, and as what."""

import functools
import re
import types

import numpy as np
import pandas as pd
import pytest
from parity import records
from scipy.spatial.distance import pdist
from sklearn import ensemble, metrics
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
from sklearn.cluster import Birch, KMeans
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.decomposition import PCA, FastICA
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, LabelEncoder, MinMaxScaler, StandardScaler

from pytest_gpuaccel import profile
from pytest_gpuaccel.engine.registry import supported_estimators
from pytest_gpuaccel.engine.substitutes import ESTIMATOR_FOR_FUNCTION, SUBSTITUTES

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


class ScaledProcess(GaussianProcessRegressor):
    def __init__(self, scaler=None):
        super().__init__()
        self.scaler = scaler

    def fit(self, X, y):
        return super().fit(self.scaler.fit_transform(X), y)


class ScaledBoosting(ensemble.GradientBoostingRegressor):
    def __init__(self, scaler=None):
        super().__init__(n_estimators=5)
        self.scaler = scaler

    def fit(self, X, y):
        return super().fit(self.scaler.fit_transform(X), y)


class Delegates(Ridge):
    def fit(self, X, y):
        self.inner_ = Ridge().fit(X, y)
        return self


class UsesHelper(PCA):
    def fit(self, X, y):
        self._fit(StandardScaler().fit_transform(X))
        return self


class Wrapper(Holder):
    def fit(self, X, y):
        self.spread_ = pdist(X).max()
        self.estimator.fit(X, y)
        return self


class NamedPipeline(Pipeline):
    def __init__(self):
        super().__init__([("ridge", Ridge())])


class CleaningPipeline(Pipeline):
    def fit(self, X, y):
        return super().fit(np.nan_to_num(X), y)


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
        {cpu("GradientBoostingRegressor.fit", "unsupported-parameter"): 1},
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
    "subclass with a scaler": (
        ScaledProcess(StandardScaler()),
        {"StandardScaler.fit_transform gpu": 1, cpu("ScaledProcess.fit", "subclass"): 1},
    ),
    "subclass of a booster with a scaler": (
        ScaledBoosting(StandardScaler()),
        {"StandardScaler.fit_transform gpu": 1, cpu("ScaledBoosting.fit", "subclass"): 1},
    ),
    "subclass that only delegates": (
        Delegates(),
        {"Ridge.fit gpu": 1, cpu("Delegates.fit", "own-code"): 1},
    ),
    "subclass that calls a private helper": (
        UsesHelper(),
        {"StandardScaler.fit_transform gpu": 1, cpu("UsesHelper.fit", "subclass"): 1},
    ),
    "wrapper": (Wrapper(Ridge()), {"Ridge.fit gpu": 1, cpu("Wrapper.fit", "own-code"): 1}),
    "wrapper of a step that is no estimator": (
        Wrapper(Duck()),
        {cpu("Duck.fit"): 1, cpu("Wrapper.fit", "own-code"): 1},
    ),
    "pipeline's subclass with no override": (NamedPipeline(), {"Ridge.fit gpu": 1}),
    "pipeline's subclass with work of its own": (
        CleaningPipeline([("ridge", Ridge())]),
        {"Ridge.fit gpu": 1, cpu("CleaningPipeline.fit", "own-code"): 1},
    ),
    "callback of a plain estimator": (
        make_pipeline(FunctionTransformer(lambda X: MinMaxScaler().fit_transform(X)), Ridge()),
        {
            cpu("FunctionTransformer.fit_transform", "host-only"): 1,
            "MinMaxScaler.fit_transform gpu": 1,
            "Ridge.fit gpu": 1,
        },
    ),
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
    assert records(predicted) == {
        cpu("SMOTE.fit_resample", "own-code"): 1,
        "NearestNeighbors.fit gpu": 1,
        "NearestNeighbors.kneighbors gpu": 1,
        "LogisticRegression.fit gpu": 1,
    }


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
    monkeypatch.setattr("pytest_gpuaccel.dispatch.calls.active.now", lambda: next(ticks))
    make_pipeline(OwnWork()).fit(X)
    report = predicted.to_dict()
    seconds = {
        call["estimator"]: call["seconds"] for call in report["calls"] + report["containers"]
    }
    assert seconds == {"StandardScaler": 1, "OwnWork": 2, "Pipeline": 2}
    assert report["totals"]["pct_by_metric"] == {"calls": 50, "fits": 50, "time": 20, "wall": 20}


def test_records_follow_sites_and_not_calls(predicted):
    for alpha in range(1, 200):
        Ridge(alpha).fit(X, y)
    assert [call["count"] for call in predicted.to_dict()["calls"]] == [199]


def test_the_hint_for_own_code_gives_its_time_and_a_pattern_that_hides_nothing_inside(project):
    project.write(
        """
        from sklearn.base import BaseEstimator
        class Thin(BaseEstimator):
            def fit(self, inner): return inner()
        @pytest.mark.require_gpu
        def test_plain(): Thin().fit(gpu)
        @pytest.mark.require_gpu(allow="Thin:own-code")
        def test_allowed(): Thin().fit(gpu)
        @pytest.mark.require_gpu(allow="Thin:own-code")
        def test_inside(): Thin().fit(cpu)
        """
    )
    result = project.record()
    assert [name for name, test in result.tests.items() if not test["miss"]] == ["test_allowed"]
    text = " ".join(result.stdout.str().split())
    assert re.search(r"its own code took [\d.]+ ms; .* --gpu-allow=Thin:own-code", text)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_a_fallback_names_its_step_in_clones_and_in_workers(n_jobs, predicted):
    columns = ColumnTransformer(
        [
            ("fine", make_pipeline(MinMaxScaler(), StandardScaler()), [0, 1]),
            ("odd", make_pipeline(MinMaxScaler(), FastICA(1)), [2, 3]),
            ("one", FastICA(1, fun="exp"), [0, 1]),
            ("two", FastICA(1, fun="cube"), [0, 1]),
        ],
        n_jobs=n_jobs,
    )
    model = Pipeline([("prepare", columns), ("last", Ridge(positive=True))])
    cross_val_score(model, X, y, cv=2)
    steps = {call["step"] for call in predicted.to_dict()["calls"] if call["reason"]}
    assert steps == {"prepare__odd__fastica", "prepare__one", "prepare__two", "last"}
    assert "in step last" in " ".join(str(predicted).split())


def test_a_hint_names_a_supported_estimator_for_the_same_job(predicted):
    ensemble.AdaBoostRegressor(n_estimators=1).fit(X, y)
    assert predicted.fallbacks[0].hint.startswith("use HistGradientBoostingRegressor,")
    advised = {*SUBSTITUTES.values(), *ESTIMATOR_FOR_FUNCTION.values()}
    assert {advice.split()[0] for advice in advised} <= supported_estimators().keys()
    assert supported_estimators().keys().isdisjoint(SUBSTITUTES)


def test_the_hint_for_a_namesake_of_a_supported_estimator_names_its_package(predicted):
    type("PCA", (Holder,), {"__module__": "other.models"})(None).fit(X, y)
    hint = predicted.fallbacks[0].hint
    assert ("scikit-learn's own PCA" in hint, hint.endswith("--gpu-allow=other.PCA")) == (
        True,
        True,
    )
