"""The encoders and the imputer, on strings, categories and objects in every kind of column."""

import os
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import pytest
from parity import Pair, assert_same, assert_same_state, outcome, records
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import LabelEncoder, OneHotEncoder, OrdinalEncoder
from texts import SURROGATES, WORDS, draw
from verified import agreeing_on_the_gpu

from pytest_gpuaccel import explain, profile
from pytest_gpuaccel.engine.primitives import strings


def objects(rows):
    """Equal strings that are distinct objects."""
    return np.array(
        [[(x + "!")[:-1] if isinstance(x, str) else x for x in row] for row in rows], object
    )


def frame(rows, dtype):
    return pd.DataFrame(rows, columns=["a", "b"], dtype=object).astype(dtype)


def arrow_frame(rows, name):
    """Its columns are slices of two chunks."""
    dtype = pd.ArrowDtype(getattr(pytest.importorskip("pyarrow"), name)())
    return pd.concat([frame(rows[:3] + rows[:9], dtype), frame(rows[9:], dtype)]).iloc[3:]


def polars_frame(rows, name):
    pl = pytest.importorskip("polars")
    dtype = pl.Enum(list(WORDS)) if name == "Enum" else getattr(pl, name)
    parts = rows[:3] + rows[:9], rows[9:]
    frames = [pl.DataFrame(part, {"a": dtype, "b": dtype}, orient="row") for part in parts]
    return pl.concat(frames, rechunk=False)[3:]


def with_nan(rows):
    return [[float("nan") if x is None else x for x in row] for row in rows]


def with_numbers(rows):
    sizes = np.arange(len(rows)) % 5
    given = frame(rows, {"a": "str", "b": "category"})
    return given.assign(n=sizes, x=np.where(sizes, sizes / 2, np.nan), flag=sizes > 1)


def polars_with_numbers(rows):
    pl, sizes = pytest.importorskip("polars"), [i % 4 or None for i in range(len(rows))]
    return polars_frame(rows, "String").with_columns(
        n=pl.Series(sizes), m=pl.Series(sizes).fill_null(0), x=pl.Series(sizes, dtype=pl.Float32)
    )


def odd_objects(rows):
    """Numbers that are equal across types, beside each kind of missing value."""
    numbers = 1, 1.0, True, 2**70, 2**70 + 1, -0.0, 0, np.float32(2), 2, float("nan"), None
    seed = sum(len(x or "") for x, _ in rows)
    own = draw(np.random.default_rng(seed), numbers, len(rows))
    return np.array([[x and x.encode(), n] for (x, _), n in zip(rows, own, strict=True)], object)


FORMS = {
    "objects": objects,
    "strided objects": lambda rows: np.asfortranarray(objects(with_nan(rows) * 2)[:, ::-1])[::2],
    "odd objects": odd_objects,
    "list": with_nan,
    "unicode": lambda rows: np.array(rows, str),
    "bytes": lambda rows: np.char.encode(np.array(rows, str), "utf-8"),
    "mixed": with_numbers,
    "categories of numbers": lambda rows: frame(rows, "str").map(len, "ignore").astype("category"),
    **{name: partial(frame, dtype=name) for name in ("object", "str", "string", "category")},
    **{f"arrow {name}": partial(arrow_frame, name=name) for name in ("string", "large_string")},
    **{
        f"polars {name}": partial(polars_frame, name=name)
        for name in ("String", "Categorical", "Enum")
    },
    "polars mixed": polars_with_numbers,
}
if hasattr(np.dtypes, "StringDType"):
    FORMS["variable width"] = lambda rows: np.array(rows, str).astype(np.dtypes.StringDType())
_ENCODER = {"min_frequency": [3, 0.2], "max_categories": [1, 3], "dtype": [np.float32]}
CHOICES = {
    OneHotEncoder: _ENCODER
    | {"drop": ["first", "if_binary"], "sparse_output": [False]}
    | {"handle_unknown": ["ignore", "warn", "infrequent_if_exist", "error"]},
    OrdinalEncoder: _ENCODER | {"encoded_missing_value": [-2]},
    SimpleImputer: {
        "strategy": ["constant"],
        "fill_value": ["?", 0],
        "missing_values": [None, pd.NA, "a"],
        **{name: [True] for name in ("add_indicator", "keep_empty_features")},
        "copy": [False],
    },
    LabelEncoder: {},
}
BASE = {
    OneHotEncoder: {"handle_unknown": "ignore"},
    OrdinalEncoder: {"handle_unknown": "use_encoded_value", "unknown_value": -1},
    SimpleImputer: {"strategy": "most_frequent"},
}


def first_column(X):
    if isinstance(X, list):
        return [row[0] for row in X]
    return X["a"] if hasattr(X, "columns") else X[:, 0]


def same_outcome(models, method, given, backend):
    """Call the GPU's model and scikit-learn's, and return the result unless both raise."""
    inputs = given(), given()
    with profile(mode="gpu", backend=backend) as result:
        actual, warned = outcome(lambda: getattr(models[0], method)(inputs[0]))
    expected, expected_warnings = outcome(lambda: getattr(models[1], method)(inputs[1]))
    if isinstance(expected, Exception):
        assert (type(actual), str(actual)) == (type(expected), str(expected))
        return None
    assert records(result) == {f"{type(models[0]).__name__}.{method} gpu": 1}, result.to_dict()
    assert (warned, actual is inputs[0]) == (expected_warnings, expected is inputs[1])
    if isinstance(expected, np.ndarray) and expected.dtype == object:  # for NA, and for the types
        actual, expected = repr(actual.tolist()), repr(found := expected.tolist())
        assert actual == expected
        assert method == "inverse_transform" or repr(inputs[0]) == repr(inputs[1])
        return np.array(found, object)
    assert_same(actual, expected, 0)
    assert_same_state(*models, 0)
    return expected


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", CHOICES)
@pytest.mark.parametrize("seed", range(int(os.environ.get("PROPERTY_SEEDS", 8)) // 8))
def test_random_parameters_and_columns(kind, form, seed, backend):
    rng = np.random.default_rng([seed, [*FORMS].index(form), [*CHOICES].index(kind)])
    chosen = {k: draw(rng, v, 1)[0] for k, v in CHOICES[kind].items() if rng.random() < 0.3}
    models = [kind(**BASE.get(kind, {}) | chosen) for _ in range(2)]
    words = draw(rng, WORDS, 6) + ["a"] + [None] * int(rng.integers(3))
    seen, unseen = ([draw(rng, own, 2) for _ in range(25)] for own in (words[1:], words))
    pick = first_column if kind is LabelEncoder else lambda X: X
    fit = draw(rng, ["fit", "fit_transform"], 1)[0]
    if same_outcome(models, fit, lambda: pick(FORMS[form](seen)), backend) is None:
        return
    assert_same_state(*models, 0)
    for rows in (seen, unseen):
        encoded = same_outcome(models, "transform", lambda: pick(FORMS[form](rows)), backend)  # noqa: B023
        if encoded is not None and kind is not SimpleImputer:
            same_outcome(models, "inverse_transform", encoded.copy, backend)


@pytest.mark.parametrize("mask", [-1, 0], ids=["hashed", "every hash collides"])
def test_strings_that_are_nearly_equal_stay_apart(mask, backend, monkeypatch):
    monkeypatch.setattr(strings, "_HASH_MASK", mask)
    X = objects([[each] for each in (*WORDS, *SURROGATES, None) * 2])
    pair = Pair(OrdinalEncoder(), backend, 0)
    assert len(np.unique(pair.call("fit_transform", X))) == len(X) // 2
    Pair(OneHotEncoder(), backend, 0).call("fit_transform", frame([[x, x] for x in WORDS], "str"))


@pytest.mark.parametrize("kind", [OneHotEncoder, OrdinalEncoder, SimpleImputer, LabelEncoder])
@pytest.mark.parametrize(
    "fitted_on",
    [[1, 2, 2], np.array([1, 2, 2], object), ["1", "2", "2"], ["a", 1, pd.NA]],
    ids=repr,
)
def test_a_model_takes_another_kind_of_column_than_its_own(kind, fitted_on, backend):
    models = [kind(**BASE.get(kind, {})) for _ in range(2)]
    for method, column in (
        ("fit", fitted_on),
        *(("transform", each) for each in ([2, 1], [2.0, np.nan], ["2", "1"], [2, None], [])),
    ):
        given = np.array(column)
        same_outcome(
            models, method, (given if kind is LabelEncoder else given[:, None]).copy, backend
        )


def test_given_categories_keep_their_order_and_are_counted(backend):
    model = OneHotEncoder(categories=[["c", "z", "a", "b"]], handle_unknown="warn", min_frequency=2)
    Pair(model, backend, 0).call("fit_transform", np.array(list("aacccbq"))[:, None])


def test_a_stray_object_that_the_planner_does_not_see_is_compared_by_value(backend):
    X = np.ones((200, 1), object)
    X[[1, 2, 4], 0] = Decimal(1), Decimal(3), Decimal(3)
    assert Pair(OrdinalEncoder(), backend, 0).call("fit_transform", X).sum() == 2


@pytest.mark.parametrize("model", [OneHotEncoder(), SimpleImputer(strategy="constant")], ids=str)
def test_other_objects_are_host_only(model):
    given = pd.DataFrame({"a": ["x", "y"], "b": [Decimal(1), Decimal(2)]})
    assert {each.reason.code for each in explain(model, given).calls} == {"host-only"}
    assert explain(model, given.astype({"b": "str"})).on_gpu


@pytest.mark.parametrize("dtype", ["str", "category"])
def test_a_series_with_buffers_of_its_own_is_never_made_into_objects(dtype, backend, monkeypatch):
    given = frame([["x", "y"], [None, "z"]] * 50, dtype)
    if getattr(given["a"].dtype, "storage", None) == "python":
        pytest.skip("without pyarrow, pandas holds objects")
    kind, sizes = type(given["a"].array), []
    convert = kind.__array__
    monkeypatch.setattr(
        kind, "__array__", lambda self, *a, **k: sizes.append(len(self)) or convert(self, *a, **k)
    )
    with profile(mode="gpu", backend=backend) as result:
        OneHotEncoder().fit_transform(given)
        SimpleImputer(strategy="constant").fit_transform(given)
    assert (result.pct, max(sizes)) == (100, 2)


def imputed_and_encoded(rows, dispatching):
    rng = np.random.default_rng(0)
    names = np.array([*(f"name {i}" for i in range(40)), None], object)
    given = pd.DataFrame(names[rng.integers(41, size=(rows, 3))]).astype("str")
    steps = SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
    model = make_column_transformer((make_pipeline(*steps), [0, 1]), (steps[1], [2]))
    expected = clone(model).fit(given[1::2]).transform(given)
    with dispatching as result:
        assert_same(model.fit(given[1::2]).transform(given), expected, 0)
    return result


def test_a_frame_goes_through_an_imputer_and_an_encoder_under_verification(backend):
    imputed_and_encoded(60, agreeing_on_the_gpu(backend))


@pytest.mark.gpu
def test_a_frame_large_enough_for_staging_goes_through_both():
    assert imputed_and_encoded(1_100_000, profile(mode="gpu", backend="cupy")).pct == 100
