from functools import partial
from itertools import product
from unittest import mock

import numpy as np
from hard_data import hard_data
from kernel_forms import PRECISIONS, checks, declared_kernels
from parity import Pair
from scipy import sparse
from size_cases import on_gpu
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import (
    Normalizer,
    OneHotEncoder,
    PolynomialFeatures,
    RobustScaler,
    StandardScaler,
)

from pytest_gpuaccel.engine.preprocessing import standard_scaler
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
