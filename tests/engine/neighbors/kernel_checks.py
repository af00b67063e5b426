from unittest import mock

import numpy as np
from hard_data import hard_data
from kernel_forms import PRECISIONS, checks
from parity import Pair
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances
from sklearn.neighbors import KDTree, KernelDensity, KNeighborsClassifier
from spatial import tree_at_any_size

from pytest_gpuaccel.engine.neighbors import TREE_METRICS, kd_tree, kernel_sums, search, search_for
from pytest_gpuaccel.engine.neighbors.kd_tree import Partition
from pytest_gpuaccel.engine.neighbors.metrics import METRICS, PRECOMPUTED, Metric
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix

_FOR_EVERY_METRIC = "filter_candidates_sparse", "select_k_nearest"


@checks(
    *(
        "select_k_nearest",
        "filter_candidates",
        "list_radius_neighbors",
        "refine_candidates",
        "pairwise_distances",
    ),
    dtypes=PRECISIONS,
    variants=range(6),
)
def searches(backend, device, dtype, variant):
    """Whole numbers put many pairs on a radius, where only float64 can tell in from out."""
    points, _, _, queries = hard_data("ties", 141, 11, dtype=dtype, held_out=131)
    metric, (points, queries), distances = _problem(variant, points, queries)
    dense = search.Search(device, metric, device.upload(points), device.upload(queries))
    np.testing.assert_allclose(device.download(dense.pairwise_distances()), distances, atol=1e-13)
    _check_kneighbors(device, dense, distances)
    on_edge = np.sort(distances[-1])[14]
    for margin in (-5e-15, 5e-15):
        radius = on_edge + margin * max(on_edge, 1)
        _check_radius_neighbors(device, dense, distances, radius)


@checks("filter_candidates_half", variants=range(2))
def filters_in_float16(backend, device, variant):
    X = hard_data("imbalance", 290, 9).X
    distances, searcher = cdist(X, X), search.Search(device, _metric(0), *[device.upload(X)] * 2)
    with mock.patch.object(search, "MIN_HALF_PAIRS", 0):
        if not variant:
            _check_kneighbors(device, searcher, distances)
            return
        components, cores = np.arange(290, dtype=np.int32) % 7, np.sort(distances)[:, 2]
        found = searcher.nearest_in_other_component(*map(device.upload, (components, cores**2)))
    weights = np.maximum(distances, np.maximum.outer(cores, cores))
    weights[components[:, None] == components] = np.inf
    for own in components == np.arange(7)[:, None]:
        np.testing.assert_allclose(device.download(found.distances)[own].min(), weights[own].min())


@checks("filter_candidates_sparse", dtypes=PRECISIONS, variants=range(6))
def exact_filters(backend, device, dtype, variant):
    points, _, _, queries = hard_data("ties", 141, 11, dtype=dtype, held_out=37)
    metric, matrices, distances = _problem(variant, points, queries)
    with mock.patch.object(search, "_SPARSE_VALUE_COST", 0):
        if metric.name == "haversine":  # whose rows are never sparse
            searcher = search.Search(device, metric, *map(device.upload, matrices))
            searcher._filter_is_exact = True
        else:
            given = (CsrMatrix.upload(device, sparse.csr_array(X)) for X in matrices)
            searcher = search.Search(device, metric, *given)
    _check_radius_neighbors(device, searcher, distances, np.sort(distances[-1])[14] + 1e-9)


@checks(
    *("nearest_leaves", "tree_k_nearest", "tree_radius_neighbors", "tree_other_component"),
    "ball_radii",
    variants=range(len(TREE_METRICS)),
)
def tree_searches(backend, device, variant):
    X = hard_data("heavy tails", 301, 2).X
    metric, (X, _), distances = _problem(variant, X, X)
    with tree_at_any_size():
        searcher = search_for(device, metric, *map(device.upload, (X, X)))
    _check_kneighbors(device, searcher, distances)
    counts, _, indices = searcher.radius_neighbors(np.array(0.3), sort=False)
    np.testing.assert_array_equal(
        (np.arange(301).repeat(counts), indices), (distances <= 0.3).nonzero()
    )

    components, cores = np.arange(301, dtype=np.int32) // 2, np.sort(distances)[:, 2]
    weights = np.maximum(distances, np.maximum.outer(cores, cores))
    weights[components[:, None] == components] = np.inf
    found = device.download(
        searcher.nearest_in_other_component(
            *map(device.upload, (components, metric.reduced(cores)))
        ).distances
    )
    lightest = (
        np.minimum.reduceat(each.min(axis=1), np.arange(0, 301, 2)) for each in (found, weights)
    )
    np.testing.assert_allclose(*lightest, rtol=1e-9)

    partition = Partition(device, device.upload(X), 100)
    radii = device.download(partition.ball_radii(metric, device.upload(X[:3])))
    order = device.download(partition.order)
    expected = distances[0].max(), distances[1, order[:150]].max(), distances[2, order[150:]].max()
    np.testing.assert_allclose(radii, expected, rtol=1e-9)


@checks("bound_ranges", "split_keys", "split_nodes")
def nodes_of_a_tree(backend, device):
    """Sorts split the first two levels, and thread blocks the others."""
    X = hard_data("heavy tails", 1301, 11).X
    with mock.patch.object(kd_tree, "MAX_BLOCK_NODE_VALUES", 400 * 11):
        boxes = Partition(device, device.upload(X), 39).boxes
    np.testing.assert_array_equal([*map(device.download, boxes)], KDTree(X, 39).get_arrays()[3])


@checks("split_nodes")
def nodes_of_tied_points(backend, device):
    X = np.random.default_rng(0).integers(-2, 3, (777, 1)).astype(float)
    order = device.download(Partition(device, device.upload(X), 150).order)
    for leaf, expected in zip(
        *(np.split(each, [194, 388, 582]) for each in (order, X[:, 0].argsort(kind="stable"))),
        strict=True,
    ):
        np.testing.assert_array_equal(leaf, np.sort(expected))


@checks(*_FOR_EVERY_METRIC, dtypes=PRECISIONS, variants=[METRICS.index(PRECOMPUTED.name)])
def searches_of_precomputed_distances(backend, device, dtype, variant):
    distances = hard_data("imbalance", 141, 141, dtype=dtype).X
    given = device.upload(distances)
    _check_kneighbors(device, search.Search(device, PRECOMPUTED, given, given[:37]), distances[:37])


@checks("scan_k_nearest", dtypes=PRECISIONS, variants=range(len(METRICS)))
def a_few_queries(backend, device, dtype, variant):
    """It finds the very neighbours that the filter does, among many that are equally near."""
    points, _, _, queries = hard_data("ties", 601, 2, dtype=dtype, held_out=2)
    if METRICS[variant] == PRECOMPUTED.name:
        queries = cdist(queries, points).astype(dtype)
    metric = _metric(variant)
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


def _metric(variant):
    return Metric(METRICS[variant], 3.0 if METRICS[variant] == "minkowski" else 2.0)


def _problem(variant, points, queries):
    """Return the metric, the matrices as it can take them, and their distances."""
    metric = _metric(variant)
    if metric.name == "haversine":
        points, queries = (
            np.ascontiguousarray(X[:, :2] / 4).clip(-1.5, 1.5) for X in (points, queries)
        )
        return (
            metric,
            (points, queries),
            haversine_distances(queries.astype(float), points.astype(float)),
        )
    options = {"p": 3} if metric.name == "minkowski" else {}
    name = metric.name.replace("manhattan", "cityblock")
    return metric, (points, queries), cdist(queries, points, name, **options)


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


@checks("sum_kernels", variants=range(6))
def densities(backend, device, variant):
    dtype, tolerance = (np.float32, 1e-6) if variant == 5 else (np.float64, 1e-9)
    points, _, _, queries = hard_data("imbalance", 141, 2, dtype=dtype, held_out=301)
    metric = TREE_METRICS[variant % 5]
    parameters = {"p": 3} if metric == "minkowski" else None
    for kernel in ("gaussian", "exponential", "epanechnikov"):
        model = KernelDensity(bandwidth=2, kernel=kernel, metric=metric, metric_params=parameters)
        pair = Pair(model, backend, tolerance)
        pair.call("fit", points / 3)
        with mock.patch.object(kernel_sums, "MIN_FLOAT32_PAIRS", 0):
            pair.call("score_samples", queries / 3)


@checks("join_log_sums")
def densities_in_many_slices(backend, device):
    points, _, _, queries = hard_data("imbalance", 2301, 2, held_out=19)
    queries[:2] += 1e3
    for kernel in ("gaussian", "tophat"):
        pair = Pair(KernelDensity(bandwidth=9, kernel=kernel, leaf_size=3000), backend, 1e-9)
        pair.call("fit", points)
        pair.call("score_samples", queries)


@checks("normals_to_ball")
def uniform_draws_in_a_ball(backend, device):
    for n_columns in (1, 2, 45):
        pair = Pair(KernelDensity(kernel="tophat"), backend, 1e-12)
        pair.call("fit", np.zeros((1, n_columns)))
        pair.call("sample", 301, 0)
