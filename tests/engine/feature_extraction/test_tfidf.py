"""TfidfTransformer, beside the other transformers that keep a sparse matrix's structure."""

import numpy as np
import pytest
from parity import Pair
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.preprocessing import MaxAbsScaler, Normalizer, RobustScaler
from verified import agreeing_on_the_gpu

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 6)) * (RNG.random((30, 6)) < 0.6)
X[4] = 0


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


def test_repeated_entries_are_each_a_value_as_in_sklearn(backend):
    repeated = sparse.csr_array(([3.0, 4.0], [0, 0], [0, 2]), (1, 2))
    with agreeing_on_the_gpu(backend):
        assert Normalizer().transform(repeated).data.tolist() == [0.6, 0.8]
