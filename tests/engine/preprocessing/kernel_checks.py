from functools import partial
from itertools import product
from unittest import mock

import numpy as np
from families import traits_of
from hard_data import hard_data
from kernel_forms import PRECISIONS, checks, declared_kernels
from parity import Pair, assert_same
from releases import RELEASE
from scipy import sparse
from size_cases import on_gpu
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import (
    KBinsDiscretizer,
    Normalizer,
    OneHotEncoder,
    PolynomialFeatures,
    PowerTransformer,
    QuantileTransformer,
    RobustScaler,
    StandardScaler,
    TargetEncoder,
)

from pytest_gpuaccel.engine.preprocessing import _sklearn, standard_scaler
from pytest_gpuaccel.engine.primitives import sorting


@checks("column_quantiles", "column_modes")
def order_statistics(backend, device):
    for form in (np.array, sparse.csc_array):
        wide, tall = hard_data("empty rows", 20, 131).X, hard_data("imbalance", 601, 3).X.round(1)
        Pair(RobustScaler(with_centering=False), backend, 1e-12).call("fit", form(wide))
        tall[::7] = np.nan
        Pair(SimpleImputer(strategy="most_frequent"), backend, 0).call("fit", form(tall))


@checks("searchsorted_columns", variants=range(3))
def indices_among_categories(backend, device, variant):
    dtype = np.dtype(["float64", "int64", "uint64"][variant])
    first = np.array([-2.5, -(2**62), 2**63 - 3][variant], dtype)
    X = first + hard_data("ties", 131, 3).X.astype(dtype)
    known = [np.unique(column)[:-1] for column in X.T]
    found = device.download(sorting.searchsorted_columns(device, device.upload(X), known, dtype)[0])
    np.testing.assert_array_equal(found.T, [*map(np.searchsorted, known, X.T)])


@checks("argmax_by_feature")
def one_hot_inverse(backend, device):
    X = hard_data("ties", 131, 3).X
    for is_sparse in (False, True):
        pair = Pair(OneHotEncoder(drop="first", sparse_output=is_sparse), backend, 0)
        pair.call("inverse_transform", pair.call("fit_transform", X))


@checks("normalize_rows", dtypes=PRECISIONS)
def row_norms(backend, device, dtype):
    X = hard_data("empty rows", 41, 141, dtype=dtype).X * np.resize([1, -1], 141).astype(dtype)
    for norm in ("l1", "l2", "max"):
        for form in (np.array, sparse.csr_array):
            Pair(Normalizer(norm), backend, 10 * np.finfo(dtype).eps).call("fit_transform", form(X))


@checks("dense_monomials", "sparse_monomials", dtypes=PRECISIONS)
def monomials(backend, device, dtype):
    X = hard_data("empty rows", 41, 5, dtype=dtype).X
    for model in (PolynomialFeatures(3), PolynomialFeatures(3, interaction_only=True, order="F")):
        for form in (np.array, sparse.csr_array):
            Pair(model, backend, 10 * np.finfo(dtype).eps).call("fit_transform", form(X))


@checks("standardize", dtypes=PRECISIONS, variants=[declared_kernels()["standardize"].chosen])
def standardized_columns(backend, device, dtype, variant):
    """With a few threads, so that each passes the ends of rows."""
    X = hard_data("heavy tails", 301, 7, dtype=dtype).X
    for with_mean, with_std in product((True, False), repeat=2):
        scaler = StandardScaler(with_mean=with_mean, with_std=with_std).fit(X)
        with mock.patch.object(standard_scaler, "RESIDENT_THREADS", 300):
            found = on_gpu(backend, partial(scaler.transform, X))
        np.testing.assert_array_equal(found, scaler.transform(X), strict=True)


@checks("segment_moments", "shrink_means")
def cross_fitted_encodings(backend, device):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(2, size=601), rng.integers(40, size=601)])
    model = TargetEncoder(**traits_of("TargetEncoder").parameters)
    model.random_state = "deprecated" if RELEASE >= (1, 9) else 0
    for y in (rng.normal(size=601), rng.integers(3, size=601)):
        Pair(model, backend, 1e-12).call("fit_transform", X, y)


@checks("find_bins", "weighted_percentiles", dtypes=PRECISIONS)
def weighted_bins(backend, device, dtype):
    X = hard_data("heavy tails", 131, 3, dtype=dtype).X
    averaged = {"quantile_method": "averaged_inverted_cdf"} if RELEASE >= (1, 7) else {}
    pair = Pair(KBinsDiscretizer(10, encode="ordinal", **averaged), backend, 0)
    # Whole weights add up alike in either precision, so 1.6 can use both forms too.
    with mock.patch.object(_sklearn, "WEIGHTS_ADD_IN_INPUT_DTYPE", True):
        pair.call("fit_transform", X, sample_weight=np.arange(131.0) % 3)


@checks("map_quantiles", dtypes=PRECISIONS)
def quantile_ranks(backend, device, dtype):
    X = abs(hard_data("empty rows", 131, 7, dtype=dtype).X)
    for output, form in product(("uniform", "normal"), (np.array, sparse.csc_array)):
        model = QuantileTransformer(n_quantiles=17, output_distribution=output)
        pair = Pair(model, backend, 1e4 * np.finfo(dtype).eps)
        pair.call("inverse_transform", pair.call("fit_transform", form(X)))


@checks("power_moments", "power_transform", dtypes=PRECISIONS)
def power_exponents(backend, device, dtype):
    """The exponents are held to those of float64, since scikit-learn's are rough in float32."""
    X = np.random.default_rng(0).gamma(2, size=(301, 9)).astype(dtype)
    for method, shift in (("box-cox", 0), ("yeo-johnson", np.resize([0, 2, 12], 9))):
        model, rows = PowerTransformer(method), (X - shift).astype(dtype)
        on_gpu(backend, partial(model.fit, rows))
        expected = PowerTransformer(method).fit(rows.astype(float)).lambdas_.astype(dtype)
        assert_same(model.lambdas_, expected, 1e-6)
        for use in (model.transform, model.inverse_transform):
            given = rows if use == model.transform else model.transform(rows)
            assert_same(on_gpu(backend, partial(use, given)), use(given), 1e3 * np.finfo(dtype).eps)
