"""Searches on pandas frames that a ColumnTransformer or an encoder reads by their columns."""

import datetime
import gc
import pickle
import weakref
from unittest import mock

import joblib
import numpy as np
import pandas as pd
import pytest
from residence import run, same_as_sklearn, same_as_through_the_host
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.inspection import permutation_importance
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, ShuffleSplit, cross_val_predict, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler

from pytest_gpuaccel.device.interface import DeviceFaultError, DeviceMemoryError
from pytest_gpuaccel.engine.model_selection import FrameFolds
from pytest_gpuaccel.engine.preprocessing.categories import CategoricalColumns

NUMBERS, TEXTS = ["a", "b", "count"], ["town", "kind", "objects"]


def mixed_frame(n_rows):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n_rows, 2)), columns=["a", "b"])
    frame["count"] = rng.integers(0, 4, n_rows)
    frame["town"] = [f"the town {i}" for i in rng.zipf(2, n_rows) % 9]  # some are in one fold
    frame["kind"] = pd.Categorical(rng.choice(["x", "y", None], n_rows), ["y", "x", "unused"])
    frame["objects"] = pd.Series(rng.choice(["p", "q", None], n_rows), dtype=object)
    frame["nullable"] = pd.array([None, *rng.integers(0, 3, n_rows - 1)], "Int64")
    frame["digits"] = pd.Series([np.nan, *map(str, range(1, n_rows))], dtype=object)
    frame["flag"] = frame["b"] > 0
    frame.index = rng.permutation(n_rows)
    return frame, (frame["a"] + (frame["kind"] == "x") + rng.normal(size=n_rows)).to_numpy()


X, y = mixed_frame(45)


def one_hot(**parameters):
    return OneHotEncoder(handle_unknown="ignore", sparse_output=False, **parameters)


def imputer(strategy, **parameters):
    return SimpleImputer(strategy=strategy, **parameters)


def columns(*branches, **parameters):
    return make_column_transformer(*branches, **parameters)


def _spread(frame):
    assert type(frame) is pd.DataFrame
    return frame.assign(row=frame.index).to_numpy(float)


SCALED = make_pipeline(SimpleImputer(), StandardScaler()), NUMBERS
FIRST_STEPS = {
    "numbers and text": columns(SCALED, (one_hot(), TEXTS)),
    "selectors": columns(
        (StandardScaler(), make_column_selector(dtype_include="float")),
        (one_hot(min_frequency=4), make_column_selector("town|count")),
    ),
    "positions, a slice and a mask": columns(
        (StandardScaler(), [1, 0]), (one_hot(), slice(2, 5)), (one_hot(), X.columns == "objects")
    ),
    "imputed text": columns(
        (make_pipeline(SimpleImputer(strategy="most_frequent"), one_hot()), ["town", "kind"])
    ),
    "imputed text with indicators": columns(
        (make_pipeline(imputer("constant", add_indicator=True), one_hot(min_frequency=3)), TEXTS),
        (
            make_pipeline(imputer("most_frequent", missing_values=None), one_hot()),
            ["objects", "count"],
        ),
    ),
    "imputed text for no encoder": columns(
        (make_pipeline(imputer("constant", fill_value=7), StandardScaler()), ["digits"]),
        (make_pipeline(imputer("constant"), columns((one_hot(), [1]))), ["town", "kind"]),
    ),
    "an imputer's mean of text": columns((SimpleImputer(), ["town"])),
    "whole numbers": columns((StandardScaler(), ["count"]), ("passthrough", ["count"])),
    "passthrough among others": columns(
        ("passthrough", ["b", "count"]),
        (one_hot(), ["town"]),
        ("drop", ["a"]),
        ("passthrough", ["a"]),
    ),
    "passthrough with booleans": columns(("passthrough", ["a", "flag"]), SCALED),
    "a series": columns((CountVectorizer(), "town"), SCALED, sparse_threshold=0),
    "passthrough": columns(
        ("drop", [*TEXTS, "nullable", "digits", "flag"]), remainder="passthrough"
    ),
    "a branch of the user's": columns(SCALED, (FunctionTransformer(_spread), NUMBERS)),
    "a selector of the user's": columns((StandardScaler(), lambda f: ["a", "b"][: len(f) // 20])),
    "a fallback": columns(SCALED, (OrdinalEncoder(dtype=object), ["count"]), ("drop", TEXTS)),
    "nested": columns((columns(SCALED, (one_hot(), ["town"])), [*NUMBERS, "town"])),
    "nullable numbers": columns((one_hot(), ["nullable", "town"])),
    "frames out": clone(columns(SCALED, (one_hot(), TEXTS))).set_output(transform="pandas"),
    "nothing selected": columns((StandardScaler(), [])),
    "an unknown category": columns((OneHotEncoder(), ["town"])),
    "a missing column": columns((StandardScaler(), ["absent"])),
    "an encoder": one_hot(),
}
FAILING = "nothing selected", "an unknown category", "a missing column", "an imputer's mean of text"


@pytest.mark.parametrize("name", FIRST_STEPS)
def test_each_fold_gets_the_model_that_sklearn_fits(name, backend):
    model = make_pipeline(FIRST_STEPS[name], Ridge())
    frame = X[["count", *TEXTS]] if name == "an encoder" else X

    def job():
        cv = ShuffleSplit(2, test_size=0.3, random_state=0)
        found = cross_validate(model, frame, y, cv=cv, return_estimator=True, error_score="raise")
        assert not any(b"gpuaccel" in pickle.dumps(each[-1]) for each in found["estimator"])
        names = (
            [] if "user's" in name else [m[0].get_feature_names_out() for m in found["estimator"]]
        )
        return found["test_score"], [each[-1].coef_ for each in found["estimator"]], names

    kept = same_as_sklearn(job, backend, 1e-7)
    assert isinstance(kept.result, ValueError) == (name in FAILING)


@pytest.mark.parametrize("name", ["numbers and text", "a branch of the user's", "an encoder"])
def test_a_refit_and_the_other_drivers(name, backend):
    model = make_pipeline(FIRST_STEPS[name], Ridge())
    frame = X[["count", *TEXTS]] if name == "an encoder" else X

    def job():
        with joblib.parallel_config("threading"):
            search = GridSearchCV(model, {"ridge__alpha": [0.1, 9]}, cv=2, n_jobs=2).fit(frame, y)
        found = permutation_importance(
            search.best_estimator_, frame, y, n_repeats=1, random_state=0
        )
        return search.predict(frame), cross_val_predict(model, frame, y, cv=2), found.importances

    same_as_sklearn(job, backend, 1e-7)


def test_a_bad_value_costs_only_the_folds_that_hold_it(backend):
    frame = X.assign(b=np.append(np.arange(44) % 2, [np.inf]))
    model = make_pipeline(columns((one_hot(), ["b"])), Ridge())
    cv = [(np.arange(30), np.arange(30, 40))]
    kept = same_as_sklearn(lambda: cross_validate(model, frame, y, cv=cv)["test_score"], backend)
    assert all(each.endswith(" gpu") for each in kept.records)


def test_an_odd_object_in_another_fold_sends_nothing_to_the_cpu(backend):
    frame = X.assign(objects=pd.Series([*"pq" * 22, datetime.date.min], X.index, object))
    model, cv = make_pipeline(columns((one_hot(), ["objects"])), Ridge()), [(np.arange(30),) * 2]
    kept = same_as_sklearn(lambda: cross_validate(model, frame, y, cv=cv)["test_score"], backend)
    assert all(each.endswith(" gpu") for each in kept.records)


def test_a_branch_that_drops_rows_runs_once(backend):
    def job():
        seen = []
        halve = FunctionTransformer(lambda f: seen.append(len(f)) or f.iloc[::2].to_numpy())
        cross_validate(make_pipeline(columns((halve, ["a"])), KMeans(2)), X, cv=2)
        return seen

    assert same_as_sklearn(job, backend).result == [22, 23, 23, 22]


def test_a_release_that_copied_the_frame_would_still_cut_the_fold(backend, monkeypatch):
    monkeypatch.setattr("sklearn.compose._column_transformer._check_X", lambda frame: frame.copy())
    model = make_pipeline(FIRST_STEPS["numbers and text"], Ridge())
    same_as_sklearn(lambda: cross_validate(model, X, y, cv=2)["test_score"], backend, 1e-7)


@pytest.mark.parametrize(("branch", "most"), [(StandardScaler(), 2), (FunctionTransformer(abs), 0)])
def test_a_grid_over_columns_keeps_few_copies(branch, most, backend, monkeypatch):
    frame, held, part = pd.DataFrame(np.eye(45, 6)).add_prefix("x"), [], FrameFolds.part

    def counting(self, *args):
        found = part(self, *args)
        held.append(len(self._parts))
        return found

    monkeypatch.setattr(FrameFolds, "part", counting)
    choices = [[("some", branch, list(frame.columns.drop(name)))] for name in frame]
    model = make_pipeline(ColumnTransformer([]), Ridge())
    search = GridSearchCV(model, {"columntransformer__transformers": choices}, cv=2, refit=False)
    same_as_sklearn(lambda: search.fit(frame, y).cv_results_["mean_test_score"], backend, 1e-7)
    assert max(held) == most


@pytest.mark.parametrize(
    ("text", "remainder"),
    [
        (one_hot(), StandardScaler()),
        (
            make_pipeline(imputer("most_frequent"), OneHotEncoder(handle_unknown="ignore")),
            "passthrough",
        ),
        (CountVectorizer(), StandardScaler()),
    ],
    ids=["encoded", "imputed and passed through", "documents"],
)
def test_the_frame_is_uploaded_once_for_all_the_candidates_and_the_refit(text, remainder, backend):
    frame, targets = mixed_frame(2400)
    frame = frame[["a", "b", "town"]].join(pd.DataFrame(np.eye(2400, 16)).add_prefix("x"))
    selected = "town" if isinstance(text, CountVectorizer) else ["town"]
    first = ColumnTransformer([("text", text, selected)], remainder=remainder)
    model = make_pipeline(first, Ridge())

    def uploaded(job):
        return run(job, backend).uploaded

    one_fit = uploaded(lambda: clone(model).fit(frame, targets))
    one, three = (
        uploaded(lambda n=n: GridSearchCV(model, [{}] * n, cv=2).fit(frame, targets))
        for n in (1, 3)
    )
    assert one < 1.3 * one_fit
    assert three - one < 0.04 * one_fit


def test_nothing_outlives_the_search_so_an_edit_shows(backend, monkeypatch):
    loaded, take = [], CategoricalColumns.take
    monkeypatch.setattr(
        CategoricalColumns, "take", lambda *args: loaded.append(weakref.ref(args[0])) or take(*args)
    )
    search = GridSearchCV(make_pipeline(FIRST_STEPS["numbers and text"], Ridge()), {}, cv=2)

    def job():
        frame = X.copy()
        first = search.fit(frame, y).best_score_
        frame.loc[:, "town"] = frame["town"].to_numpy()[::-1]
        return first, search.fit(frame, y).best_score_

    same_as_sklearn(job, backend, 1e-7)
    gc.collect()
    assert {each() for each in loaded} == {None}


@pytest.mark.parametrize("error", [DeviceMemoryError, DeviceFaultError])
@pytest.mark.usefixtures("never_alone")
def test_a_failure_on_the_whole_columns_costs_no_result(error, backend, monkeypatch):
    def fail(*_):
        raise error

    monkeypatch.setattr(CategoricalColumns, "take", fail)
    model = make_pipeline(FIRST_STEPS["numbers and text"], Ridge())
    kept = run(lambda: cross_validate(model, X, y, cv=2)["test_score"], backend)
    np.testing.assert_allclose(kept.result, cross_validate(model, X, y, cv=2)["test_score"])
    assert all(each.endswith(" gpu") for each in kept.records) == (error is DeviceMemoryError)


def test_imputed_text_reaches_the_encoder_on_the_device(backend):
    frame = mixed_frame(2400)[0][["town", "kind"]].astype("category")
    model = make_pipeline(imputer("constant"), OrdinalEncoder())
    kept, plain = same_as_through_the_host(lambda: model.fit(frame)[-1].categories_, backend)
    assert kept.downloaded < len(frame) < plain.downloaded
    assert plain.uploaded - kept.uploaded > 7 * frame.size


@pytest.mark.parametrize("error", [DeviceMemoryError, DeviceFaultError])
@pytest.mark.usefixtures("never_alone")
def test_a_failure_after_the_imputer_costs_no_result(error, backend, monkeypatch):
    model = make_pipeline(imputer("constant"), OrdinalEncoder())
    expected = model.fit_transform(X[["town", "kind"]])
    monkeypatch.setattr(CategoricalColumns, "unique", mock.Mock(side_effect=error))
    kept = run(lambda: model.fit_transform(X[["town", "kind"]]), backend)
    np.testing.assert_array_equal(kept.result, expected)
