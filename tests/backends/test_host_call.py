"""CuPy arrays as input in `predict` mode, where scikit-learn computes and would refuse them."""

import sys
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
from parity import records
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

X = np.random.default_rng(0).normal(size=(30, 3))
y = X.sum(axis=1)


class MockArray:
    """As CuPy's array, it describes itself and refuses to become a NumPy array unasked."""

    def __init__(self, values):
        self._values = np.array(values)
        self.shape, self.dtype, self.ndim = values.shape, values.dtype, values.ndim

    def __len__(self):
        return len(self._values)

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __dlpack_device__(self):
        return 2, 0

    def get(self):
        return self._values.copy()


@pytest.fixture(params=["mock", pytest.param("real", marks=pytest.mark.gpu)])
def cupy(request, monkeypatch):
    if request.param == "real":
        return pytest.importorskip("cupy")
    cuda = SimpleNamespace(Device=nullcontext)
    module = SimpleNamespace(ndarray=MockArray, asarray=MockArray, cuda=cuda)
    monkeypatch.setitem(sys.modules, "cupy", module)
    return module


def test_a_pipeline_gives_its_result_on_the_device_and_a_prediction(cupy, predicted):
    on_device = cupy.asarray(X)
    model = make_pipeline(StandardScaler(), Ridge()).fit(on_device, cupy.asarray(y))
    result = model.predict(on_device)
    assert records(predicted) == {
        "StandardScaler.fit_transform gpu": 1,
        "StandardScaler.transform gpu": 1,
        "Ridge.fit gpu": 1,
        "Ridge.predict gpu": 1,
    }
    assert isinstance(result, cupy.ndarray)
    expected = make_pipeline(StandardScaler(), Ridge()).fit(X, y).predict(X)
    np.testing.assert_allclose(result.get(), expected)


def test_a_fallback_gives_its_result_and_its_reason(cupy, predicted):
    model = Ridge(positive=True).fit(X=cupy.asarray(X), y=y, sample_weight=cupy.asarray(y * y))
    assert records(predicted) == {"Ridge.fit cpu:unsupported-parameter": 1}
    np.testing.assert_allclose(model.coef_, Ridge(positive=True).fit(X, y, y * y).coef_)


@pytest.mark.usefixtures("predicted")
def test_each_array_of_a_tuple_and_of_a_generator_is_on_the_device(cupy):
    on_device = cupy.asarray(X)
    found = NearestNeighbors().fit(on_device).kneighbors(on_device)
    stages = HistGradientBoostingRegressor(max_iter=2).fit(on_device, y).staged_predict(on_device)
    assert [type(each) for each in (*found, *stages)] == [cupy.ndarray] * 4


def test_a_function_gives_its_result_on_the_device(cupy, predicted):
    found = pairwise_distances_argmin_min(cupy.asarray(X), X[:3])
    assert records(predicted) == {"sklearn.metrics.pairwise_distances_argmin_min gpu": 1}
    np.testing.assert_array_equal(found[0].get()[:3], [0, 1, 2])
