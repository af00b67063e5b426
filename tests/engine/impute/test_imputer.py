from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from parity import Pair, records
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from pytest_gpuaccel import explain, profile

STRATEGIES = ("mean", "median", "most_frequent", "constant")


def gapped(marker=np.nan, dtype=float):
    """With a column of gaps alone, one with none, and one that is mostly zeros."""
    rng = np.random.default_rng(0)
    X = rng.integers(-3, 6, (41, 6)).astype(dtype)
    X[:30, 4] = 0
    gaps = rng.random(X.shape) < 0.3
    gaps[:, 1], gaps[:, 2] = True, False
    X[gaps] = marker
    return X


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("keep", [False, True])
@pytest.mark.parametrize(
    "form",
    [np.array, lambda X: pd.DataFrame(X, columns=list("abcdef")), sparse.csr_array],
    ids=["array", "frame", "sparse"],
)
def test_gaps_and_empty_columns_go_as_in_sklearn(strategy, keep, form, backend):
    model = SimpleImputer(strategy=strategy, keep_empty_features=keep, add_indicator=keep)
    pair = Pair(model, backend, 1e-12)
    pair.call("fit_transform", form(gapped()))
    pair.call("transform", form(gapped()[:, ::-1]))


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(("marker", "dtype"), [(0, np.int8), (1, np.float32), (-9, np.int64)])
def test_a_number_can_mark_the_gaps_and_whole_numbers_stay_whole(strategy, marker, dtype, backend):
    model = SimpleImputer(strategy=strategy, missing_values=marker, add_indicator=True)
    pair = Pair(model, backend, 1e-6)
    X = gapped(marker, dtype)[:, 2 * (strategy == "constant") :]  # or older releases fail
    pair.call("inverse_transform", pair.call("fit_transform", X))


def test_copy_false_fills_the_given_array(backend):
    X = gapped()[:, 2:].copy()
    with profile(mode="gpu", backend=backend) as result:
        assert SimpleImputer(copy=False).fit_transform(X) is X
    assert (result.pct, np.isnan(X).any()) == (100, False)


def test_other_objects_are_host_only_and_explain_knows_that_they_stay_objects(predicted):
    frame = pd.DataFrame({"price": [Decimal(1), np.nan, Decimal(1), Decimal(2)]})
    model = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())
    assert {each.reason.code for each in explain(model, frame).calls} == {"host-only"}
    model.fit(frame).transform(frame)
    assert {key.split()[1] for key in records(predicted)} == {"cpu:host-only"}


def test_columns_with_the_same_categories_are_objects_to_a_most_frequent_imputer(backend):
    frame = pd.DataFrame({"a": [1, 2, 2], "b": [2, 1, 1]}).astype("category")
    with profile(mode="gpu", backend=backend) as result:
        model = SimpleImputer(strategy="most_frequent").fit(frame)
    assert model.statistics_.dtype == object
    assert records(result) == {"SimpleImputer.fit gpu": 1}


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csr_array])
@pytest.mark.parametrize("copy", [True, False])
def test_csr_becomes_sklearns_csc_on_the_device(form, copy, backend, monkeypatch):
    rows = form(([np.nan, 4, 0, 2, np.nan], [2, 0, 1, 2, 0], [0, 3, 3, 5]), (3, 4))
    model = SimpleImputer(copy=copy)
    expected = model.fit_transform(rows)
    monkeypatch.setattr(form, "tocsc", None)
    with profile(mode="gpu", backend=backend) as result:
        filled = model.fit_transform(rows)
    assert (result.pct, type(filled), np.isnan(rows.data).sum()) == (100, type(expected), 2)
    for part in ("data", "indices", "indptr"):
        np.testing.assert_array_equal(getattr(filled, part), getattr(expected, part), strict=True)
