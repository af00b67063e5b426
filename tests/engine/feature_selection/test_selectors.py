import numpy as np
import pandas as pd
import pytest
from parity import Pair, outcome, records
from scipy import sparse
from sklearn.feature_selection import (
    SelectKBest,
    SelectPercentile,
    VarianceThreshold,
    chi2,
    f_classif,
    f_regression,
    mutual_info_classif,
    r_regression,
)
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from verified import judged

from pytest_gpuaccel import profile

X = np.random.default_rng(0).poisson(0.8, size=(90, 12)).astype(float)
y = np.arange(90) % 3
FORMS = np.array, sparse.csr_matrix, sparse.csc_array


@pytest.mark.parametrize("score", [chi2, f_classif, f_regression, r_regression])
@pytest.mark.parametrize("form", FORMS)
def test_each_score_selects_sklearns_columns(score, form, backend):
    for model in (SelectKBest(score, k=4), SelectPercentile(score, percentile=30)):
        pair = Pair(model, backend, 1e-10)
        pair.call("fit_transform", form(X), y)
        pair.call("transform", form(X.astype(np.int16)))


@pytest.mark.parametrize("k", [0, 20, "all"])
@pytest.mark.parametrize("form", FORMS[:2])
def test_none_or_all_of_the_columns_come_with_sklearns_warnings(k, form, backend):
    pair = Pair(SelectKBest(k=k), backend, 1e-10)
    pair.call("fit_transform", form(X), y)
    assert pair.call("transform", form(X)).shape[1] == (12 if k else 0)


@pytest.mark.parametrize("threshold", [0, 0.75])
@pytest.mark.parametrize("form", FORMS)
def test_constant_huge_and_missing_columns_get_sklearns_variances(threshold, form, backend):
    rows = X.copy()
    rows[:, 0], rows[:, 1], rows[::3, 2], rows[:, 3] = 0.1, rows[:, 1] * 100, np.nan, np.nan
    pair = Pair(VarianceThreshold(threshold), backend, 1e-12)
    pair.call("fit_transform", form(rows))
    assert pair.gpu.get_support()[:2].tolist() == [False, True]


def test_no_varying_column_gets_sklearns_error(backend):
    with profile(mode="gpu", backend=backend), pytest.raises(ValueError, match="No feature in X"):
        VarianceThreshold().fit(np.ones((4, 2)))


@pytest.mark.parametrize("form", FORMS[:2])
def test_the_rows_stay_on_the_device_through_a_pipeline(form, backend):
    rows = form(np.tile(X, (8, 1)))
    pipeline = make_pipeline(MaxAbsScaler(), VarianceThreshold(), SelectKBest(k=8), Ridge())
    pipeline.fit(rows, np.tile(y, 8))
    with profile(mode="gpu", backend=backend) as result:
        pipeline.predict(rows)
    assert result.pct == 100
    assert result.transfers.bytes_from_gpu < 8 * X.nbytes / 3


@pytest.mark.parametrize(
    ("model", "method", "given", "code"),
    [
        (SelectKBest(mutual_info_classif), "fit", (X, y), "unsupported-parameter"),
        (SelectKBest(chi2), "fit", (X, np.eye(3)[y]), "unsupported-input"),
        (SelectKBest(k=12), "inverse_transform", (sparse.csr_array(X),), "host-only"),
        (SelectKBest(), "transform", (X.astype(object),), "host-only"),
        (
            SelectKBest().set_output(transform="pandas"),
            "transform",
            (pd.DataFrame(X).astype({0: int}),),
            "host-only",
        ),
    ],
)
def test_what_falls_back_is_foreseen(model, method, given, code, backend):
    if method != "fit":
        model.fit(X, y)
    for mode in ("gpu", "predict"):
        with profile(mode=mode, backend=backend) as result:
            assert not isinstance(outcome(lambda: getattr(model, method)(*given))[0], Exception)
        assert records(result) == {f"SelectKBest.{method} cpu:{code}": 1}


@pytest.mark.parametrize(
    ("model", "name"), [(SelectKBest, "scores_"), (VarianceThreshold, "variances_")]
)
def test_a_small_wrong_value_beside_a_huge_one_is_a_difference(model, name):
    rows = np.column_stack([y * 1e4 + X[:, 0], X])
    ours, theirs = (model().fit(rows, y) for _ in range(2))
    getattr(ours, name)[3] *= 1.01
    assert judged(ours, theirs, rows, y).outcome == "differs"


@pytest.mark.gpu
def test_many_rows_in_blocks():
    rows = np.random.default_rng(0).normal(size=(220_000, 40))
    for model in (VarianceThreshold(1), SelectKBest(k=7)):
        pair = Pair(model, "cupy", 1e-8)
        pair.call("fit_transform", rows, np.arange(len(rows)) % 3)
        pair.call("inverse_transform", pair.call("transform", rows))


@pytest.mark.parametrize(
    "model", [SelectKBest(k=5), SelectKBest(k=0), VarianceThreshold(0.7)], ids=str
)
@pytest.mark.parametrize("dtypes", [{"c0": int, "c3": bool, "c4": "float32"}, "Int64"], ids=str)
def test_a_frame_of_several_dtypes_is_scored_on_the_gpu_and_keeps_them(model, dtypes, backend):
    frame = pd.DataFrame(X, index=y * 2).add_prefix("c").astype(dtypes)
    model.set_output(transform="pandas")
    expected, expected_warnings = outcome(lambda: model.fit_transform(frame, y))
    with profile(mode="gpu", backend=backend) as result:
        actual, warned = outcome(lambda: model.fit_transform(frame, y))
    pd.testing.assert_frame_equal(actual, expected)
    assert warned == expected_warnings
    assert result.pct == 100
    assert result.transfers.bytes_to_gpu >= X.nbytes


def test_the_reason_names_another_score_function(predicted):
    SelectKBest(mutual_info_classif).fit(X, y)
    assert predicted.fallbacks[0].message.startswith("score_func=mutual_info_classif is")
