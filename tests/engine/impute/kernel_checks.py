import numpy as np
from kernel_forms import PRECISIONS, checks
from parity import Pair
from sklearn.impute import KNNImputer


@checks("nan_distances", "average_donors", dtypes=PRECISIONS)
def nearest_donors(backend, device, dtype):
    """With several lanes for a cell, and with more neighbours than one pass keeps."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(331, 6)).astype(dtype)
    X[rng.random(X.shape) < 0.05] = np.nan
    for model in (KNNImputer(n_neighbors=3), KNNImputer(n_neighbors=19, weights="distance")):
        Pair(model, backend, 1e3 * np.finfo(dtype).eps).call("fit_transform", X)
