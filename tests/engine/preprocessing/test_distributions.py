"""KBinsDiscretizer, QuantileTransformer and PowerTransformer."""

from itertools import product

import numpy as np
import pytest
from parity import JudgedPair, Pair, assert_same, outcome, records
from releases import RELEASE
from scipy import sparse
from sklearn.preprocessing import KBinsDiscretizer, PowerTransformer, QuantileTransformer
from traits import TOLERANCE
from verified import judged

from pytest_gpuaccel import profile


def skewed(rows=120, dtype=np.float64):
    """Columns with a tail, with ties, with mostly one value, and of both signs."""
    rng = np.random.default_rng(0)
    columns = rng.lognormal(size=rows), rng.poisson(3, rows), rng.random(rows) < 0.1
    return np.column_stack([*columns, rng.gumbel(size=rows)]).astype(dtype)


METHODS = ["linear", "averaged_inverted_cdf", "inverted_cdf", "closest_observation", "hazen"]
BINNINGS = [{"strategy": each} for each in ("uniform", "quantile", "kmeans")]
BINNINGS += [{"quantile_method": each} for each in METHODS if RELEASE >= (1, 7)]


@pytest.mark.parametrize("binning", BINNINGS, ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_edges_are_sklearns_and_values_on_them_fall_alike(binning, dtype, backend):
    is_kmeans = binning.get("strategy") == "kmeans"
    # k-means gets columns without ties, which rounding would decide.
    X = np.c_[skewed()[:, ::3] * 9000 if is_kmeans else skewed() * 9, np.ones(120)].astype(dtype)
    model = KBinsDiscretizer(np.arange(X.shape[1]) % 2 * 6 + 4, encode="ordinal", **binning)
    Pair(
        model, backend, TOLERANCE["float32" if dtype == np.float32 else "float64"] * is_kmeans
    ).call("fit_transform", X)


@pytest.mark.parametrize("encode", ["onehot", "onehot-dense", "ordinal"])
@pytest.mark.parametrize("dtype", [None, np.float32])
def test_each_encoding_of_a_subsample_and_its_inverse(encode, dtype, backend):
    model = KBinsDiscretizer(encode=encode, dtype=dtype, subsample=50, random_state=0)
    pair = Pair(model, backend, 0)
    pair.call("fit_transform", skewed())
    pair.call("inverse_transform", pair.call("transform", skewed() * 2))


def test_kmeans_on_fewer_values_than_bins_falls_back(backend):
    with profile(mode="gpu", backend=backend) as result:
        outcome(lambda: KBinsDiscretizer(strategy="kmeans").fit(skewed()))
    assert records(result) == {"KBinsDiscretizer.fit cpu:unsupported-input": 1}


@pytest.mark.skipif(RELEASE < (1, 7), reason="it takes few weights")
@pytest.mark.parametrize("subsample", [None, 50])
@pytest.mark.parametrize("binning", [BINNINGS[0], *BINNINGS[4:6]], ids=str)
def test_weighted_edges(binning, subsample, backend):
    model = KBinsDiscretizer(subsample=subsample, random_state=0, **binning)
    for weights in (np.arange(120) % 3, np.full(120, 0.1)):
        Pair(model, backend, 0).call("fit", skewed(), sample_weight=weights)


@pytest.mark.parametrize("output", ["uniform", "normal"])
@pytest.mark.parametrize("subsample", [None, 50])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ranks_with_ties_gaps_and_values_out_of_range(output, subsample, dtype, backend):
    X = np.c_[skewed(), np.ones(120), np.full(120, np.nan)].astype(dtype)
    X[::7, 0] = np.nan
    model = QuantileTransformer(
        n_quantiles=21, output_distribution=output, subsample=subsample, random_state=0
    )
    pair = Pair(model, backend, 1e-6 if dtype == np.float32 else 1e-10)
    pair.call("fit_transform", X)
    pair.call("inverse_transform", pair.call("transform", np.nan_to_num(X * 2 - 1)))


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array])
@pytest.mark.parametrize("ignores_zeros", [False, True])
@pytest.mark.parametrize("subsample", [None, 50])
def test_sparse_ranks(form, ignores_zeros, subsample, backend):
    X = np.c_[skewed() if ignores_zeros else skewed().clip(0), np.zeros(120)]
    X[::7, 0] = np.nan
    model = QuantileTransformer(
        n_quantiles=21, ignore_implicit_zeros=ignores_zeros, subsample=subsample, random_state=0
    )
    pair = Pair(model, backend, 1e-12)
    pair.call("fit_transform", form(X))
    pair.call("inverse_transform", pair.call("transform", form(X * 2)))


@pytest.mark.parametrize("form", [np.array, sparse.csc_array])
def test_nan_of_either_sign_is_left_out_of_the_quantiles(form, backend):
    X = np.array([[3, -np.nan, 1, np.nan, 2, -np.nan]]).T
    pair = Pair(QuantileTransformer(n_quantiles=3), backend, 0)
    pair.call("fit_transform", form(X))
    assert pair.gpu.quantiles_.ravel().tolist() == [1, 2, 3]


def test_more_quantiles_than_rows_and_weights(backend):
    pair = Pair(QuantileTransformer(ignore_implicit_zeros=True), backend, 1e-12)
    pair.call("fit_transform", skewed())
    if RELEASE >= (1, 10):
        pair.call("fit_transform", skewed(), sample_weight=np.arange(120) % 3)
        return
    for weights in (None, np.ones(120)):
        with profile(mode="gpu", backend=backend), pytest.raises(TypeError, match="sample_weight"):
            pair.gpu.fit_transform(skewed(), sample_weight=weights)


@pytest.mark.parametrize("method", ["box-cox", "yeo-johnson"])
@pytest.mark.parametrize("standardize", [False, True])
def test_exponents_are_sklearns(method, standardize, backend):
    X = skewed()[:, [0, 1, 3]]
    X = abs(X) + 0.5 if method == "box-cox" else np.c_[X, -X[:, 0], np.full(120, 3)]
    X[::7, 0] = np.nan
    pair = Pair(PowerTransformer(method, standardize=standardize), backend, 1e-6)
    pair.call("inverse_transform", pair.call("fit_transform", X))


@pytest.mark.skipif(RELEASE < (1, 7), reason="its search has no bounds")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_column_far_from_zero_gets_an_exponent_that_is_as_likely(dtype, backend):
    X = (skewed() * [1, 1, 1, -1] + [2000, -50, 0, 1990]).astype(dtype)
    expected, _ = outcome(lambda: PowerTransformer().fit_transform(X))
    if np.ptp(expected[:, 0]):  # an older SciPy stops short of the exponent that flattens it
        with profile(mode="gpu", backend=backend):
            assert_same(outcome(lambda: PowerTransformer().fit_transform(X))[0], expected, 0)
        X = X[:, 2:]
    assert np.isfinite(JudgedPair(PowerTransformer(), backend, 0).call("fit_transform", X)).all()


@pytest.mark.parametrize("sign", [1, -1])
def test_a_column_is_flattened_only_where_sklearn_flattens_it(sign, backend):
    X = (sign * (2000 + 150 * np.random.default_rng(0).gamma(1, size=(150, 1)))).astype(np.float32)
    expected, _ = outcome(lambda: PowerTransformer().fit_transform(X))
    with profile(mode="gpu", backend=backend) as result:
        actual, _ = outcome(lambda: PowerTransformer().fit_transform(X))
    assert_same(actual, expected, 1e-5)
    target = "cpu:unsupported-input" if np.ptp(expected) else "gpu"
    assert records(result) == {f"PowerTransformer.fit_transform {target}": 1}


def test_an_inverse_outside_the_range_is_nan_with_sklearns_warning(backend):
    model, rows = PowerTransformer().fit(skewed()[:, :1]), np.array([[0.0], [50.0]])
    expected = outcome(lambda: model.inverse_transform(rows))
    with profile(mode="gpu", backend=backend) as result:
        assert_same(outcome(lambda: model.inverse_transform(rows)), expected, 1e-12)
    assert (result.pct, np.isnan(expected[0][1, 0])) == (100, True)


def test_box_cox_refuses_zero_and_leaves_an_overflow_to_the_cpu(backend):
    years = np.array([[2003.0, 1950, 1997, 2000, 2009, 2009, 1980, 1999, 2007, 1991]]).T
    with profile(mode="gpu", backend=backend) as result:
        outcome(lambda: PowerTransformer("box-cox", standardize=False).fit(years))
    assert records(result) == {"PowerTransformer.fit cpu:unsupported-input": 1}
    model = PowerTransformer("box-cox").fit(skewed()[:, :1])
    for use in (model.transform, model.fit):
        with profile(mode="gpu", backend=backend), pytest.raises(ValueError, match="positive"):
            use(np.array([[1.0], [0.0]]))


def test_an_exponent_that_is_a_little_off_is_a_difference():
    ours, theirs = (PowerTransformer(standardize=False).fit(skewed()[:, :2]) for _ in range(2))
    ours.lambdas_[1] += 1e-3
    assert judged(ours, theirs, skewed()[:, :2]).outcome == "differs"


@pytest.mark.gpu
def test_many_rows():
    X = skewed(300_000)
    for model, rows in product(
        (KBinsDiscretizer(random_state=0), QuantileTransformer(random_state=0)),
        (X, X.astype(np.float32)),
    ):
        pair = Pair(model, "cupy", 1e-6)
        pair.call("inverse_transform", pair.call("fit_transform", rows))
    Pair(PowerTransformer(), "cupy", 1e-6).call("fit_transform", X[:100_000, [0, 1, 3]])
