from itertools import product

import numpy as np
import pytest
from parity import Pair
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import (
    MaxAbsScaler,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    TargetEncoder,
)

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 6)) * (RNG.random((30, 6)) < 0.6)
X[4] = 0


@pytest.mark.parametrize("model", [RobustScaler(), MaxAbsScaler()], ids=str)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_gaps_and_a_column_of_them_go_as_in_sklearn(model, dtype, backend):
    gapped = np.where(X > 1, np.nan, X).astype(dtype)
    gapped[:, 3] = np.nan
    Pair(model, backend, 1e-6).call("fit_transform", gapped)


@pytest.mark.parametrize(
    ("model", "form"),
    [
        *product(
            [
                SimpleImputer(strategy="median"),
                SimpleImputer(strategy="most_frequent"),
                RobustScaler(with_centering=False),
            ],
            [np.array, sparse.csc_array],
        ),
        *product(
            [OrdinalEncoder(), OneHotEncoder(), TargetEncoder(target_type="continuous")], [np.array]
        ),
    ],
)
def test_the_negative_nan_of_zero_over_zero_is_missing_like_any_other(model, form, backend):
    X = np.array([[3, -np.nan, 1, np.nan, 2, -np.nan, 2, 5]]).T
    pair = Pair(model, backend, 1e-12)
    pair.call("fit", form(X), np.arange(8.0))
    pair.call("transform", form(X))
