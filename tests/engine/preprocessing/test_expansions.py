"""PolynomialFeatures, and the transformers that keep a sparse matrix's structure."""

import numpy as np
import pytest
from parity import Pair, assert_same
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.preprocessing import MaxAbsScaler, Normalizer, PolynomialFeatures, RobustScaler
from verified import agreeing_on_the_gpu

from pytest_gpuaccel import profile

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 6)) * (RNG.random((30, 6)) < 0.6)
X[4] = 0


@pytest.mark.parametrize("degree", [1, 3, 4, (2, 3), (0, 0)], ids=str)
@pytest.mark.parametrize("interaction_only", [False, True])
@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix, sparse.csc_array])
def test_the_terms_are_stocks_in_stocks_order(degree, interaction_only, form, backend):
    model = PolynomialFeatures(degree, interaction_only=interaction_only, include_bias=degree != 3)
    Pair(model, backend, 1e-15).call("fit_transform", form(X))


def test_fortran_order_is_kept(backend):
    assert np.isfortran(Pair(PolynomialFeatures(order="F"), backend, 0).call("fit_transform", X))


def test_sparse_terms_are_numbered_past_32_bits(backend):
    wide = sparse.csr_array(([2.0, 3, 5], [7, 99_998, 99_999], [0, 3]), (1, 100_000))
    with profile(mode="gpu", backend=backend):
        ours = PolynomialFeatures(3).fit_transform(wide)
    assert_same(ours, PolynomialFeatures(3).fit_transform(wide), 0)
    assert ours.indices[-1] == ours.shape[1] - 1 > 2**32


@pytest.mark.parametrize(
    "model",
    [
        TfidfTransformer(),
        TfidfTransformer(norm="l1", sublinear_tf=True, smooth_idf=False),
        TfidfTransformer(norm=None, use_idf=False),
        Normalizer("l1"),
        MaxAbsScaler(),
        RobustScaler(with_centering=False, quantile_range=(10, 95), unit_variance=True),
    ],
    ids=str,
)
def test_word_counts_keep_their_unsorted_structure(model, backend):
    counts = CountVectorizer().fit_transform(["zz yy xx yy", "", "xx aa zz bb bb bb", "yy aa"])
    counts.data = counts.data.astype(float)
    assert not counts.has_sorted_indices
    pair = Pair(model, backend, 1e-12)
    pair.call("fit", counts.copy())
    pair.call("transform", counts)


def test_repeated_entries_are_each_a_value_as_on_stock(backend):
    repeated = sparse.csr_array(([3.0, 4.0], [0, 0], [0, 2]), (1, 2))
    with agreeing_on_the_gpu(backend):
        assert Normalizer().transform(repeated).data.tolist() == [0.6, 0.8]


@pytest.mark.parametrize("model", [RobustScaler(), MaxAbsScaler()], ids=str)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_gaps_and_a_column_of_them_go_as_on_stock(model, dtype, backend):
    gapped = np.where(X > 1, np.nan, X).astype(dtype)
    gapped[:, 3] = np.nan
    Pair(model, backend, 1e-6).call("fit_transform", gapped)
