import numpy as np
import pytest
from parity import Pair, assert_same
from scipy import sparse
from sklearn.preprocessing import PolynomialFeatures

from pytest_gpuaccel import profile

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 6)) * (RNG.random((30, 6)) < 0.6)
X[4] = 0


@pytest.mark.parametrize("degree", [1, 3, 4, (2, 3), (0, 0)], ids=str)
@pytest.mark.parametrize("interaction_only", [False, True])
@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix, sparse.csc_array])
def test_the_terms_are_sklearns_in_sklearns_order(degree, interaction_only, form, backend):
    model = PolynomialFeatures(degree, interaction_only=interaction_only, include_bias=degree != 3)
    Pair(model, backend, 1e-15).call("fit_transform", form(X))


def test_fortran_order_is_kept(backend):
    assert Pair(PolynomialFeatures(order="F"), backend, 0).call("fit_transform", X).flags.fnc


def test_sparse_terms_are_numbered_past_32_bits(backend):
    wide = sparse.csr_array(([2.0, 3, 5], [7, 99_998, 99_999], [0, 3]), (1, 100_000))
    with profile(mode="gpu", backend=backend):
        ours = PolynomialFeatures(3).fit_transform(wide)
    assert_same(ours, PolynomialFeatures(3).fit_transform(wide), 0)
    assert ours.indices[-1] == ours.shape[1] - 1 > 2**32
