"""A generator as `cv` outlasts an attempt that fails after reading it."""

import numpy as np
import pytest
from parity import assert_same, records
from sklearn.linear_model import LassoCV, RidgeCV
from sklearn.model_selection import KFold

from pytest_gpuaccel import profile
from pytest_gpuaccel.device.interface import DeviceFaultError

X = np.random.default_rng(0).normal(size=(30, 3))
y = X.sum(axis=1) + np.arange(30) % 3


@pytest.mark.parametrize("kind", [LassoCV, RidgeCV])
@pytest.mark.parametrize("fails", [False, True])
def test_a_fit_gets_all_the_splits_wherever_it_ends(kind, fails, backend, device, monkeypatch):
    def fail(array):
        raise DeviceFaultError("simulated")

    def splits():
        yield from KFold(3).split(X)
        if fails:
            monkeypatch.setattr(device, "download", fail)

    model = kind(alphas=[0.01, 0.1, 1], cv=(given := splits()))
    with profile(mode="gpu", backend=backend) as result:
        model.fit(X, y)
    assert records(result) == {f"{kind.__name__}.fit {'cpu:device-error' if fails else 'gpu'}": 1}
    assert fails or model.cv is given
    assert_same(model.coef_, kind(alphas=[0.01, 0.1, 1], cv=3).fit(X, y).coef_, 1e-6)
