import numpy as np
import pytest
from parity import Pair
from sklearn.preprocessing import MaxAbsScaler, RobustScaler

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 6)) * (RNG.random((30, 6)) < 0.6)
X[4] = 0


@pytest.mark.parametrize("model", [RobustScaler(), MaxAbsScaler()], ids=str)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_gaps_and_a_column_of_them_go_as_in_sklearn(model, dtype, backend):
    gapped = np.where(X > 1, np.nan, X).astype(dtype)
    gapped[:, 3] = np.nan
    Pair(model, backend, 1e-6).call("fit_transform", gapped)
