import numpy as np
import pytest
from parity import assert_same
from samples import data_for
from sklearn.naive_bayes import GaussianNB

from pytest_gpuaccel.engine.primitives import mersenne_twister

X, y = data_for(GaussianNB(), 80, 4)
X += 50


@pytest.mark.parametrize("size", [0, 1, 2, 1001])
@pytest.mark.parametrize("kind", ["uniform", "standard_normal"])
def test_the_devices_draws_are_numpys_and_leave_its_state(kind, size, device, monkeypatch):
    monkeypatch.setattr(mersenne_twister, "_MAX_FRACTIONS", 400)
    ours, theirs = np.random.RandomState(size), np.random.RandomState(size)
    for _ in range(2):
        with device.session():
            found = device.download(getattr(mersenne_twister, kind)(device, ours, size))
        assert_same(found, getattr(theirs, kind)(size=size), 1e-13)
        assert_same(ours, theirs, 0)
