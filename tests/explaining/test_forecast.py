import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from releases import since
from samples import ON_MATRICES, data_for, make
from scipy import sparse, stats
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.covariance import OAS
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingRegressor, StackingRegressor, VotingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import RFE, VarianceThreshold
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.random_projection import SparseRandomProjection
from sklearn.tree import DecisionTreeRegressor

from pytest_gpuaccel import GpuAccelError, explain, profile

X, y = data_for(Ridge(), rows=30)
FRAME = pd.DataFrame({"size": X[:, 0], "colour": list("rgb") * 10})


class Own(Ridge):
    def fit(self, X, y):
        return super().fit(X, y)


def columns(**options):
    parts = (StandardScaler(), ["size"]), (OneHotEncoder(), ["colour"])
    return make_column_transformer(*parts, **options)


def scaled_with_the_rest(column):
    return make_column_transformer((StandardScaler(), [column]), remainder="passthrough")


def fit_verdicts(calls):
    return {call[0:1] + call[2:] for call in calls if call[1].startswith("fit")}


CASES = {
    **{name: (make(name), *data_for(make(name))) for name in ON_MATRICES},
    "parameter": (Ridge(positive=True), X, y),
    "input": (Ridge(), X.astype(np.float16), y),
    "sparse": (make_pipeline(StandardScaler(with_mean=False), Ridge()), sparse.csr_array(X), y),
    "subclass": (Own(), X, y),
    "unknown": (GaussianProcessRegressor(), X, y),
    "text": (make_pipeline(TfidfVectorizer(), Ridge()), ["aa bb", "cc"] * 15, y),
    "columns": (make_pipeline(columns(sparse_threshold=0), Ridge()), FRAME, y),
    "union": (make_pipeline(make_union(StandardScaler(), OneHotEncoder()), Ridge()), X, y),
    "objects passed on": (
        make_pipeline(scaled_with_the_rest("size"), OneHotEncoder()),
        FRAME.assign(colour=Decimal(1)),
        y,
    ),
    "text passed on": (make_pipeline(scaled_with_the_rest("size"), OneHotEncoder()), FRAME, y),
    "numbers passed on": (
        make_pipeline(
            make_column_transformer(
                (OneHotEncoder(), ["colour"]), remainder="passthrough", sparse_threshold=0
            ),
            OneHotEncoder(),
        ),
        FRAME,
        y,
    ),
    "text imputed": (
        make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder()),
        FRAME,
        y,
    ),
    "covariance": (LinearDiscriminantAnalysis("lsqr", covariance_estimator=OAS()), X, y > 0),
    "voting": (VotingRegressor([("a", Ridge()), ("b", Ridge(positive=True))]), X, y),
    "selector": (make_pipeline(RFE(Ridge(positive=True)), Ridge()), X, y),
    "stacking": (StackingRegressor([("a", Ridge())], cv=2), X, y),
    "target": (
        TransformedTargetRegressor(Ridge(), func=np.negative, inverse_func=np.negative),
        X,
        y,
    ),
    "identity": (TransformedTargetRegressor(Ridge()), X, y),
    **{
        method: (CalibratedClassifierCV(LogisticRegression(), method=method, cv=2), X, y > 0)
        for method in ("sigmoid", "isotonic")
    },
    "grid": (GridSearchCV(Ridge(), {"positive": [False, True]}, cv=2), X, y),
}


@pytest.mark.parametrize("case", CASES)
def test_it_says_what_a_real_fit_records_and_changes_nothing(case):
    model, *data = CASES[case]
    before = pickle.dumps(model)
    with profile(mode="predict") as result:
        explanation = explain(model, *data)
        assert (result.calls, pickle.dumps(model)) == ({}, before)
        pickle.loads(before).fit(*data)
    recorded = [
        (c["estimator"], c["method"], c["target"], c["reason"] and c["reason"]["code"])
        for c in result.to_dict()["calls"]
    ]
    foretold = [(*call[:3], call.reason and call.reason.code) for call in explanation]
    assert fit_verdicts(foretold) == fit_verdicts(recorded) != set()
    assert explanation.on_gpu == (result.pct == 100)


def test_it_prints_the_step_the_reason_and_the_hint():
    explanation = explain(make_pipeline(StandardScaler(), Ridge(positive=True)))
    assert str(explanation).splitlines() == [
        "Where calls would run (predicted: nothing ran)",
        "  standardscaler: StandardScaler (fit_transform, transform): GPU",
        "  ridge: Ridge (fit, predict): CPU",
        "    positive=True is not supported on the GPU [unsupported-parameter]",
        "    hint: use positive=False, if the signs may be free",
    ]
    assert "&lt;b&gt;" in explain(type("<b>", (Ridge,), {})())._repr_html_()


def test_a_verdict_that_only_the_data_can_decide_is_never_given_as_gpu():
    model = make_pipeline(columns(), make("PCA"))
    fit, _ = (call for call in explain(model, FRAME, y) if call.estimator == "PCA")
    assert (fit.target, fit.reason.detail) == ("either", "sparse")


def test_a_selector_that_may_get_a_frame_of_mixed_dtypes_is_never_given_as_gpu():
    frame = FRAME.assign(colour=np.arange(30))
    model = make_pipeline(scaled_with_the_rest("size"), VarianceThreshold())
    assert explain(model, frame).on_gpu
    model.set_output(transform="pandas")
    with profile(mode="predict") as result:
        model.fit(frame).transform(frame)
    assert (result.cpu_calls, result.fallbacks[0].code) == (1, "host-only")
    assert [call[:3] for call in explain(model, frame).fallbacks] == [
        ("VarianceThreshold", "transform", "either")
    ]


def test_a_projection_whose_width_only_the_data_can_tell_is_never_given_as_gpu():
    model = make_pipeline(StandardScaler(), SparseRandomProjection())
    assert [call[:3] for call in explain(model, X).fallbacks] == [
        ("SparseRandomProjection", "fit", "either")
    ]


def test_a_random_search_is_judged_by_its_listed_values():
    search = RandomizedSearchCV(Ridge(), {"alpha": stats.uniform(), "positive": [True]})
    assert {call.target for call in explain(search)} == {"cpu"}


def test_other_methods_can_be_asked_for():
    (call,) = explain(DecisionTreeRegressor(), methods="decision_path")
    assert call.reason.code == "unsupported-method"


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ([Ridge], {}, r"an instance, such as Ridge\(\)"),
        ([X], {}, "expected an estimator, got ndarray"),
        ([Ridge()], {"methods": ["transform"]}, "Ridge has no method 'transform'"),
        ([Ridge()], {"backend": "fast"}, "backend: expected one of"),
        ([GridSearchCV(Ridge(), {"beta": [1]})], {}, "beta"),
    ],
)
def test_bad_input_is_named(arguments, options, message):
    with pytest.raises(GpuAccelError, match=message):
        explain(*arguments, **options)


@since("1.10")
def test_categories_that_a_tree_would_read_from_a_frame_are_predicted():
    def targets(model, frame):
        return {each.target for each in explain(model, frame, y) if "Tree" in each.estimator}

    tree = DecisionTreeRegressor(categorical_features="from_dtype")
    frame = FRAME.assign(colour=pd.Categorical(np.arange(30) % 3))
    passing = scaled_with_the_rest("size").set_output(transform="pandas")
    assert targets(tree, frame) == {"cpu"}
    assert targets(tree, frame[["size"]]) == {"gpu"}
    assert targets(make_pipeline(passing, tree), frame) == {"either"}
    assert explain(make_pipeline(passing, HistGradientBoostingRegressor()), frame, y).on_gpu
