import numpy as np
import pandas as pd
import pytest
from parity import JudgedPair, Pair, records
from sklearn.impute import KNNImputer
from verified import outcomes, verifying

from pytest_gpuaccel import profile
from pytest_gpuaccel.engine.primitives import blocks


def with_gaps(rows=60, columns=5, share=0.2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    return np.where(rng.random(X.shape) < share, np.nan, X)


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"weights": "distance", "n_neighbors": 100},
        {"add_indicator": True},
        {"keep_empty_features": True, "add_indicator": True, "weights": "distance"},
    ],
    ids=str,
)
def test_empty_rows_and_columns_give_sklearns_result(parameters, backend, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 5000)
    X, rows = with_gaps(), with_gaps(150, seed=1)
    X[:, 2] = X[7] = rows[3] = np.nan
    pair = Pair(KNNImputer(**parameters), backend, 1e-10)
    pair.call("fit_transform", pd.DataFrame(X).add_prefix("x"))
    pair.call("fit", X)
    pair.call("transform", rows)
    pair.call("transform", np.nan_to_num(rows).astype(np.float32))


def test_donors_at_distance_zero_count_alone(backend):
    X = np.array([[1, 2, 3], [1, 2, 5], [2, 2, 90], [1, 2, np.nan]])
    pair = Pair(KNNImputer(n_neighbors=3, weights="distance"), backend, 1e-12)
    assert pair.call("fit_transform", X)[3, 2] == 4


@pytest.mark.parametrize("keep_empty_features", [False, True])
def test_without_copy_the_input_is_filled(keep_empty_features, backend):
    X, ours, theirs = with_gaps(), with_gaps(seed=1), with_gaps(seed=1)
    model = KNNImputer(copy=False, keep_empty_features=keep_empty_features).fit(X)
    is_input = model.transform(theirs) is theirs
    with profile(mode="gpu", backend=backend) as result:
        assert (model.transform(ours) is ours) == is_input
    assert result.pct == 100
    np.testing.assert_allclose(ours, theirs)


def test_of_equally_near_donors_the_first_count_and_that_is_as_good(backend):
    X = np.column_stack([np.arange(200) % 2, np.arange(200.0)])
    X[100::7, 1] = np.nan
    with verifying(backend) as ledger:
        filled = KNNImputer(n_neighbors=3).fit_transform(X)
    assert filled[[100, 107], 1].tolist() == [2, 3]
    assert outcomes(ledger) in (["as-good"], ["same"])


def test_the_donors_stay_on_the_device_between_calls(backend):
    model, rows = KNNImputer().fit(with_gaps(400)), with_gaps(2, share=0.5)
    for _ in range(3):
        with profile(mode="gpu", backend=backend) as result:
            model.transform(rows)
    assert (result.pct, result.transfers.bytes_to_gpu) == (100, rows.nbytes)


def test_callable_weights_fall_back(backend):
    with profile(mode="gpu", backend=backend) as result:
        KNNImputer(weights=np.ones_like).fit_transform(with_gaps())
    assert records(result) == {"KNNImputer.fit_transform cpu:unsupported-parameter": 1}


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_whole_warp_shares_each_cell_of_many_donors(dtype):
    X = with_gaps(20_000, 12, 0.05).astype(dtype)
    pair = JudgedPair(KNNImputer(n_neighbors=11, weights="distance"), "cupy", 0)
    pair.call("fit", X)
    pair.call("transform", X[:2500])
