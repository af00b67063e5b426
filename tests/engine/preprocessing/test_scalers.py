import numpy as np
import pytest
from parity import Pair
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from traits import TOLERANCE

from pytest_gpuaccel import profile

STANDARD = [StandardScaler(with_mean=m, with_std=s) for m in (True, False) for s in (True, False)]
SCALERS = [*STANDARD, MinMaxScaler(), MinMaxScaler((-2, 3), clip=True)]


def data(dtype="float64", holes=False, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(3, 2, size=(120, 5)).astype(dtype)
    X[:, 2] = 0.1
    if holes:
        X[rng.uniform(size=X.shape) < 0.1] = np.nan
    return X


@pytest.mark.parametrize("scaler", SCALERS, ids=repr)
@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("holes", [False, True])
def test_batches_with_constant_columns_and_nan_match_sklearn(scaler, dtype, holes, backend):
    pair = Pair(scaler, backend, TOLERANCE[dtype])
    for seed in range(3):
        pair.call("partial_fit", data(dtype, holes, seed))
    for other in TOLERANCE:
        pair.call("inverse_transform", pair.call("transform", 2 * data(other, holes)))
    pair.call("fit_transform", data(dtype, holes, 9))


@pytest.mark.parametrize("scaler", STANDARD, ids=repr)
@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize("holes", [False, True])
def test_sample_weights_match_sklearn(scaler, dtype, holes, backend):
    weights = np.random.default_rng(0).integers(0, 8, 120) / 4
    pair = Pair(scaler, backend, TOLERANCE[dtype])
    pair.call("fit_transform", data(dtype, holes), sample_weight=weights)
    pair.call("partial_fit", data(dtype, holes, 1), sample_weight=weights)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("scaler", [StandardScaler, MinMaxScaler])
def test_a_column_of_nan_stays_nan(scaler, backend):
    X = data()
    X[:, 1] = np.nan
    with profile(mode="gpu", backend=backend) as result, pytest.warns(RuntimeWarning):
        ours = scaler().fit_transform(X)
    assert result.pct == 100
    np.testing.assert_allclose(ours, scaler().fit_transform(X), atol=1e-12)


def test_data_far_from_zero_keeps_its_variance(backend):
    Pair(StandardScaler(), backend, 1e-8).call("fit", data() + 1e9)


@pytest.mark.parametrize("scaler", [StandardScaler, MinMaxScaler])
def test_copy_false_scales_in_place(scaler, backend):
    X = data()
    expected = scaler().fit_transform(X)
    with profile(mode="gpu", backend=backend):
        model = scaler(copy=False)
        assert model.fit_transform(X) is X
        np.testing.assert_allclose(X, expected, atol=1e-12)
        assert model.inverse_transform(X) is X
    np.testing.assert_allclose(X, data())
