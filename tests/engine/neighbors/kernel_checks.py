from unittest import mock

import numpy as np
from hard_data import hard_data
from kernel_forms import PRECISIONS, checks
from parity import Pair
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier

from pytest_gpuaccel.engine.neighbors import search
from pytest_gpuaccel.engine.neighbors.metrics import METRICS, PRECOMPUTED, Metric
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix

_FOR_EVERY_METRIC = "filter_candidates_sparse", "select_k_nearest"


@checks(
    *(
        *_FOR_EVERY_METRIC,
        "filter_candidates",
        "list_radius_neighbors",
        "refine_candidates",
        "pairwise_distances",
    ),
    dtypes=PRECISIONS,
    variants=range(5),
)
def searches(backend, device, dtype, variant):
    """Whole numbers put many pairs on a radius, where only float64 can tell in from out."""
    points, _, _, queries = hard_data("ties", 141, 11, dtype=dtype, held_out=131)
    name = METRICS[variant]
    metric = Metric(name, 3.0 if name == "minkowski" else 2.0)
    options = {"p": 3} if name == "minkowski" else {}
    distances = cdist(queries, points, name.replace("manhattan", "cityblock"), **options)
    dense = search.Search(device, metric, device.upload(points), device.upload(queries))
    np.testing.assert_allclose(device.download(dense.pairwise_distances()), distances, atol=1e-13)
    _check_kneighbors(device, dense, distances)
    on_edge = np.sort(distances[-1])[14]
    for margin in (-5e-15, 5e-15):
        radius = on_edge + margin * max(on_edge, 1)
        _check_radius_neighbors(device, dense, distances, radius)

    given = [CsrMatrix.upload(device, sparse.csr_array(X)) for X in (points, queries[:37])]
    with mock.patch.object(search, "_SPARSE_VALUE_COST", 0):
        _check_radius_neighbors(
            device, search.Search(device, metric, *given), distances[:37], radius
        )


@checks(*_FOR_EVERY_METRIC, dtypes=PRECISIONS, variants=[METRICS.index(PRECOMPUTED.name)])
def searches_of_precomputed_distances(backend, device, dtype, variant):
    distances = hard_data("imbalance", 141, 141, dtype=dtype).X
    given = device.upload(distances)
    _check_kneighbors(device, search.Search(device, PRECOMPUTED, given, given[:37]), distances[:37])


@checks("scan_k_nearest", dtypes=PRECISIONS, variants=range(len(METRICS)))
def a_few_queries(backend, device, dtype, variant):
    """It finds the very neighbours that the filter does, among many that are equally near."""
    points, _, _, queries = hard_data("ties", 601, 3, dtype=dtype, held_out=2)
    if METRICS[variant] == PRECOMPUTED.name:
        queries = cdist(queries, points).astype(dtype)
    metric = Metric(METRICS[variant], 3.0 if METRICS[variant] == "minkowski" else 2.0)
    given = map(device.upload, (points, queries))
    searcher = search.Search(device, metric, *given)
    for n_neighbors, slice_points in ((32, 601), (3, 200)):
        with mock.patch.object(search, "_SLICE_POINTS", slice_points):
            found = searcher.kneighbors(n_neighbors)
        with mock.patch.object(search, "_FEW_QUERIES", 0):
            expected = searcher.kneighbors(n_neighbors)
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_array_equal(device.download(ours), device.download(theirs))


@checks("knn_vote", "normalize_votes")
def votes(backend, device):
    X, _, y, queries = hard_data("imbalance", 41, 3, classes=3, held_out=261)
    pair = Pair(KNeighborsClassifier(3, weights="distance", algorithm="brute"), backend, 1e-9)
    pair.call("fit", X, y)
    pair.call("predict_proba", queries)
    pair.call("predict", queries)


def _check_kneighbors(device, searcher, distances):
    found, indices = map(device.download, searcher.kneighbors(3))
    np.testing.assert_allclose(found, np.sort(distances)[:, :3], atol=1e-13)
    np.testing.assert_allclose(found, np.take_along_axis(distances, indices, 1), atol=1e-13)


def _check_radius_neighbors(device, searcher, distances, radius):
    is_within = distances <= radius
    counts, found, indices = searcher.radius_neighbors(np.array(radius), sort=False)
    np.testing.assert_array_equal(counts, is_within.sum(axis=1))
    np.testing.assert_array_equal(indices, is_within.nonzero()[1])
    np.testing.assert_allclose(found, distances[is_within], atol=1e-13)
    words = np.vstack([device.download(mask) for _, mask in searcher.radius_masks(radius)])
    bits = np.unpackbits(words.view(np.uint8), axis=1, bitorder="little")
    np.testing.assert_array_equal(bits.nonzero(), is_within.nonzero())
