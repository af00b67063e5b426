import numpy as np
from hard_data import hard_data
from kernel_forms import PRECISIONS, checks
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise, silhouette_samples

from pytest_gpuaccel import profile
from pytest_gpuaccel.engine.metrics.distances import TERMS, distances
from pytest_gpuaccel.engine.metrics.names import Metric
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix

_REFERENCES = {
    "euclidean": cdist,
    "manhattan": lambda X, Y: cdist(X, Y, "cityblock"),
    "chebyshev": lambda X, Y: cdist(X, Y, "chebyshev"),
    "minkowski": lambda X, Y: cdist(X, Y, "minkowski", p=3),
    "chi2": lambda X, Y: -pairwise.additive_chi2_kernel(X, Y),
    "nan_euclidean": pairwise.nan_euclidean_distances,
}


@checks("tiled_distances", dtypes=PRECISIONS, variants=range(len(TERMS)))
def dense_distances(backend, device, dtype, variant):
    X, _, _, Y = hard_data("empty rows", 141, 11, dtype=dtype, held_out=131)
    name = TERMS[variant]
    if name == "nan_euclidean":
        X[::3, ::2] = Y[::2, 1::2] = np.nan
    found = distances(device, Metric(name, 3.0), device.upload(X), device.upload(Y))
    expected = _REFERENCES[name](X.astype(np.float64), Y.astype(np.float64))
    np.testing.assert_allclose(device.download(found), expected, atol=1e-6, rtol=1e-5)


@checks("merged_distances", dtypes=PRECISIONS)
def sparse_distances(backend, device, dtype):
    X, _, _, Y = hard_data("empty rows", 41, 11, dtype=dtype, held_out=13)
    rows = CsrMatrix.upload(device, sparse.csr_array(X))
    for name in TERMS[1:4]:
        for other in device.upload(Y), CsrMatrix.upload(device, sparse.csr_array(Y)):
            found = device.download(distances(device, Metric(name, 3.0), rows, other))
            np.testing.assert_allclose(found, _REFERENCES[name](X, Y), rtol=1e-13)


@checks("add_to_silhouettes", dtypes=PRECISIONS)
def silhouettes(backend, device, dtype):
    X, _, labels, _ = hard_data("imbalance", 261, 3, classes=3, dtype=dtype)
    with profile(mode="gpu", backend=backend):
        found = silhouette_samples(X, labels)
    np.testing.assert_allclose(found, silhouette_samples(X, labels), atol=1e-6)
