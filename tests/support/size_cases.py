"""For each size at which an algorithm changes, a fit to compare with scikit-learn's.

docs/thresholds.md lists the sizes, and tests/engine/test_thresholds.py runs the cases.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
from parity import Pair, assert_same, assert_same_on_new_rows
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.cluster import DBSCAN, HDBSCAN, AgglomerativeClustering, KMeans, MiniBatchKMeans
from sklearn.decomposition import NMF, PCA, KernelPCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import (
    ElasticNet,
    ElasticNetCV,
    LogisticRegression,
    Ridge,
    RidgeClassifier,
    RidgeCV,
)
from sklearn.manifold import TSNE, SpectralEmbedding
from sklearn.metrics import euclidean_distances
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KernelDensity, NearestNeighbors
from sklearn.preprocessing import LabelEncoder, RobustScaler, StandardScaler
from sklearn.random_projection import SparseRandomProjection
from sklearn.svm import SVC, SVR, LinearSVC
from spatial import ANY_SIZE
from texts import rows_as_documents
from verified import agreeing_on_the_gpu

from pytest_gpuaccel import profile

CSR = sparse.csr_matrix


class Case(NamedTuple):
    constant: str
    check: Callable[..., None]
    # Of data under the real threshold; and a value of the constant that this data is past.
    shape: tuple[int, int] | None
    lowered: int = 0
    # Of data on each side of the real threshold, for a GPU.
    real_shapes: tuple[tuple[int, int], ...] = ()
    classes: int = 2


def term_weights(backend, data):
    pair = Pair(TfidfVectorizer(ngram_range=(1, 2)), backend, 0)
    pair.call("fit_transform", rows_as_documents(data.X))
    pair.call("transform", rows_as_documents(data.held_out[:9]))


def polars_labels(backend, data):
    labels = pytest.importorskip("polars").Series(rows_as_documents(data.X))
    Pair(LabelEncoder(), backend, 0).call("fit_transform", labels)


def outputs(model, method, tolerance=1e-7, form=np.asarray):
    def check(backend, data):
        y = data.labels if is_classifier(model) else data.values
        assert_same_on_new_rows(model, backend, tolerance, method, form(data.X), y, data.held_out)

    check.__name__ = type(model).__name__
    return check


_KERNEL_COMPONENTS = outputs(KernelPCA(2, eigen_solver="dense"), "transform")


def nonnegative_factors(backend, data):
    Pair(NMF(3, max_iter=3, tol=0, random_state=0), backend, 1e-7).call("fit", abs(data.X))


def scores(model, tolerance=1e-7, form=np.asarray):
    return outputs(
        model, "decision_function" if is_classifier(model) else "predict", tolerance, form
    )


def scored(scoring):
    def check(backend, data):
        rows = np.arange(len(data.X))
        job = partial(cross_val_score, GaussianNB(), data.X, data.labels, cv=[(rows, rows)])
        actual = on_gpu(backend, partial(job, scoring=scoring))
        np.testing.assert_allclose(actual, job(scoring=scoring), rtol=1e-12)

    check.__name__ = scoring
    return check


def on_gpu(backend, function):
    with profile(mode="gpu", backend=backend) as result:
        found = function()
    assert result.pct == 100
    return found


def neighbors(backend, data, form=np.asarray):
    """Which of equally near points it finds is open, and how far they are is not."""
    model = NearestNeighbors(metric="manhattan", algorithm="brute").fit(form(data.X))
    queries = form(data.held_out)
    distances, indices = on_gpu(backend, lambda: model.kneighbors(queries))
    assert_same(distances, model.kneighbors(queries)[0], 1e-12)
    assert_same(distances, abs(data.X[indices] - data.held_out[:, None]).sum(axis=2), 1e-12)


def sparse_neighbors(backend, data):
    neighbors(backend, data, CSR)


def rarely_stored_neighbors(backend, data):
    """It keeps one value in 40 at a width of 200, and one in 80 at twice that."""
    rng, width = np.random.default_rng(0), data.X.shape[1]
    X, held_out = (each * (rng.random(each.shape) < 5 / width) for each in (data.X, data.held_out))
    sparse_neighbors(backend, data._replace(X=X, held_out=held_out))


def narrow_distances(backend, data):
    X = data.X.astype(np.float32)
    assert_same(on_gpu(backend, lambda: euclidean_distances(X)), euclidean_distances(X), 1e-6)


def restarts(backend, data):
    with agreeing_on_the_gpu(backend):
        KMeans(2, n_init=2, max_iter=5, random_state=0).fit(data.X)


def narrow_densities(backend, data):
    X = data.X.astype(np.float32)
    with agreeing_on_the_gpu(backend):
        KernelDensity().fit(X).score_samples(X)


def many_queries(backend, data):
    neighbors(backend, data._replace(X=data.held_out, held_out=data.X))


def many_neighbors(backend, data):
    model = NearestNeighbors(algorithm="brute").fit(data.X)
    distances, _ = on_gpu(backend, lambda: model.kneighbors(data.X))
    expected = [np.sort(np.linalg.norm(data.X - row, axis=1))[:5] for row in data.X[-20:]]
    assert_same(distances[-20:], np.array(expected), 1e-12)


def fitted_tree(backend, data):
    ours, theirs = (
        on_gpu(backend, lambda: NearestNeighbors().fit(data.X)),
        NearestNeighbors().fit(data.X),
    )
    assert_same(*(each.kneighbors(data.held_out)[0] for each in (ours, theirs)), 0)


def few_queries(backend, data):
    neighbors(backend, data._replace(held_out=data.held_out[:3]))


def support_vector_sums(backend, data):
    model = SVR().fit(data.X, data.values)
    for rows in (data.held_out[:3], data.held_out):
        assert_same(on_gpu(backend, partial(model.predict, rows)), model.predict(rows), 1e-7)


def dbscan(backend, data):
    distances = NearestNeighbors(metric="manhattan").fit(data.X).kneighbors(data.X[:200])[0]
    model = DBSCAN(np.median(distances[:, -1]) * 1.01 + 1e-9, metric="manhattan")
    Pair(model, backend, 0).call("fit", data.X)


def hdbscan(backend, data, min_samples=5):
    """Equal distances allow several spanning trees, which all have the same heights and cuts."""
    model = HDBSCAN(min_samples=min_samples, copy=True)
    fits = on_gpu(backend, lambda: clone(model).fit(data.X)), model.fit(data.X)
    ours, theirs = (each._single_linkage_tree_["value"] for each in fits)
    assert_same(ours, theirs, 1e-12)
    for height in np.quantile(theirs, [0.3, 0.6, 0.9], method="lower") * (1 + 1e-9) + 1e-12:
        cuts = [each.dbscan_clustering(height, 1) for each in fits]
        assert len({*zip(*cuts, strict=True)}) == len({*cuts[0]}) == len({*cuts[1]})


def hdbscan_of_many_neighbors(backend, data):
    hdbscan(backend, data, min(len(data.X) // 10, 512))


def ward(backend, data):
    Pair(AgglomerativeClustering(3, compute_distances=True), backend, 1e-12).call("fit", data.X)


def eigenmap(backend, data):
    spread = np.square(data.X - data.X.mean(axis=0)).sum(axis=1).max()
    with agreeing_on_the_gpu(backend):
        SpectralEmbedding(affinity="rbf", gamma=1 / spread, random_state=0).fit(data.X)


def tsne(backend, data):
    start = np.random.default_rng(0).normal(size=(len(data.X), 2))
    # Over the number of empty rows, or the last bit of `exp` would decide the affinities to them.
    model = TSNE(perplexity=len(start) * 0.4, method="exact", init=start, min_grad_norm=1e9)
    pair = Pair(model, backend, 1e-3)
    pair.gpu._N_ITER_CHECK = pair.cpu._N_ITER_CHECK = 1  # so each stage takes one step
    pair.call("fit", data.X)


def boosted(kind=HistGradientBoostingRegressor, **parameters):
    usual = {"max_iter": 1, "max_leaf_nodes": 5, "min_samples_leaf": 7, "random_state": 0}
    return scores(kind(**usual | parameters), 1e-9)


_SQUARED = scores(LinearSVC(C=0.1, tol=1e-9, dual=False), 1e-4)
_SPARSE_SQUARED = scores(LinearSVC(C=0.1, tol=1e-9, dual=False), 1e-4, CSR)
# On wide data only liblinear's dual solver reaches the optimum.
_WIDE_SQUARED = scores(LinearSVC(C=0.1, tol=1e-9, dual=True, max_iter=100_000), 1e-4)
_NEWTON = scores(LogisticRegression(solver="newton-cholesky", tol=1e-10), 1e-5)
_LBFGS = scores(LogisticRegression(tol=1e-9, max_iter=1000), 1e-4)
_ELASTIC = scores(ElasticNet(0.1, tol=1e-10, max_iter=10_000), 1e-5)
_PATHS = scores(ElasticNetCV(alphas=[1, 0.1], cv=2, tol=1e-10, max_iter=10_000), 1e-5)
_SPARSE_RIDGE = scores(Ridge(solver="cholesky", fit_intercept=False), 1e-6, CSR)
_DISCRIMINANT = scores(LinearDiscriminantAnalysis())
_COMPONENTS = outputs(PCA(3, svd_solver="full"), "transform")
_SVC = scores(SVC(tol=1e-6), 1e-4)
_MIXTURE = outputs(
    GaussianMixture(2, max_iter=4, init_params="random", random_state=0), "score_samples"
)
_KMEANS = outputs(KMeans(4, max_iter=5, random_state=0), "transform")
_MANY_MEANS = outputs(KMeans(8, max_iter=2, random_state=0), "transform")
_MINI_BATCHES = outputs(
    MiniBatchKMeans(2, batch_size=4088, max_iter=3, random_state=0), "transform"
)
_SCALER = outputs(StandardScaler(), "transform")
_BAYES = outputs(GaussianNB(), "predict_proba")
_TALL = (150, 8)
# Each side of the branches on whether there are more columns than rows.
_SQUARE = (31, 30), (30, 30), (29, 30)

CASES = [
    Case("HOST_MATRIX_LIMIT", _COMPONENTS, _TALL, 0, ((300, 64), (300, 65))),
    Case("HOST_MATRIX_LIMIT", _DISCRIMINANT, (40, 30), 0, ((100, 64), (100, 65))),
    Case("HOST_SVD_LIMIT", _DISCRIMINANT, _TALL, 0, ((1100, 512), (1100, 513)), classes=3),
    Case("HOST_SOLVE_LIMIT", scores(Ridge()), _TALL, 0, ((900, 512), (900, 513))),
    Case("HOST_SOLVE_LIMIT", scores(Ridge()), (20, 30), 0, ((512, 900), (513, 900))),
    Case("SPARSE_GRAM_LIMIT", _SPARSE_RIDGE, (60, 8), 0, ((100, 4096), (100, 4097))),
    Case("PATH_GRAM_LIMIT", _PATHS, (60, 4), 0),
    Case("GRAM_LIMIT", _ELASTIC, _TALL, 0, ((2100, 2048), (2100, 2049), (99, 512), (99, 513))),
    Case("WHOLE_HESSIAN_LIMIT", _NEWTON, _TALL, 0, ((2000, 255), (2000, 256)), classes=3),
    Case("MAX_HOST_PARAMETERS", _LBFGS, _TALL, 0, ((90, 16_383), (90, 16_384))),
    Case("_HOST_LIMIT", _SQUARED, _TALL, 0, ((2000, 127), (2000, 128))),
    Case("_SMALL_VALUES", _SQUARED, _TALL, 0, ((65_536, 31), (65_537, 31))),
    Case("DENSE_LIMIT", _SQUARED, _TALL),
    Case("DENSE_LIMIT", _WIDE_SQUARED, None, 0, ((100, 2047), (100, 2048))),
    Case("SPARSE_LIMIT", _SPARSE_SQUARED, _TALL, 0, ((2000, 255), (2000, 256))),
    Case("WORKING_SET", _SVC, (70, 4), 64, ((1024, 8), (1025, 8))),
    Case("WORKING_SET", scores(SVR(tol=1e-6), 1e-4), (35, 4), 64, ((512, 8), (513, 8))),
    Case("MAX_TILED_COLUMNS", _SVC, (70, 4), 0, ((1500, 128), (1500, 129))),
    Case("_BATCH_BYTES", _SVC, (45, 4), 0, (), classes=3),
    Case("_BATCH_BYTES", _SVC, None, 0, ((5632, 4), (6144, 4)), classes=12),
    Case("_VALUES_PER_SET", scores(SVC(tol=1e-6, cache_size=0.01), 1e-4), (90, 4)),
    Case("_VALUES_PER_SET", scores(SVC(tol=1e-6, cache_size=9), 1e-4), None, 0, ((9000, 129),)),
    Case("ALL_PAIRS_POINTS", hdbscan, (70, 3), 0, ((4096, 3), (4097, 3))),
    Case("_LAUNCH_WORK", hdbscan, (70, 3), 1000, ((40_000, 2),)),
    Case("MAX_SERIAL_POINTS", hdbscan, (70, 3), 0, ((9000, 12),)),
    Case("_MAX_NEIGHBOR_EDGES", hdbscan_of_many_neighbors, (70, 3), 70, ((8193, 2),)),
    Case("MAX_RUN_PRODUCTS", restarts, (40, 3), 0, ((65_536, 3), (65_537, 3))),
    Case("CHAIN_CLUSTERS", ward, (40, 3), 8, ((256, 3), (257, 3))),
    Case("_CHAIN_WORK", ward, (40, 3), 1000, ((5000, 3),)),
    Case("WHOLE_SPECTRUM_ROWS", eigenmap, (110, 3), 0, ((512, 3), (513, 3))),
    Case("WHOLE_KERNEL_ROWS", _KERNEL_COMPONENTS, (110, 3), 0, ((1024, 3), (1025, 3))),
    Case("MAX_FUSED_STEP_WORK", _MINI_BATCHES, (40, 3), 0, ((9000, 128), (9000, 129))),
    Case("_SWEEP_WORK", nonnegative_factors, (40, 5), 4),
    Case("_COMPONENT_COST", outputs(SparseRandomProjection(3, random_state=0), "transform"), _TALL),
    Case("MIN_SCORED_ROWS", scored("accuracy"), _TALL, 0, ((10_000, 3), (10_001, 3))),
    Case("_MAX_LABELS", scored("f1_macro"), _TALL),
    Case("_FEW_POINTS", tsne, (40, 3), 0, ((128, 3), (129, 3))),
    Case("_FEW_PRODUCTS", outputs(RidgeClassifier(), "predict"), (70, 4)),
    Case("_FEW_PAIRS", support_vector_sums, (70, 4), 0, ((2000, 4),)),
    Case("_SLICE_POINTS", few_queries, (70, 4), 20, ((4095, 4), (4096, 4), (1_100_000, 4))),
    Case("MIN_HALF_PAIRS", many_neighbors, (40, 8), 0, ((5792, 20), (5793, 20))),
    Case("MAX_HALF_COLUMNS", many_neighbors, (40, 8)),
    Case("_PAIRS_PER_CANDIDATE", many_neighbors, None, 0, ((30_000, 20),)),
    Case("MIN_HALF_SCORES", _MANY_MEANS, (70, 8), 0, ((2_097_153, 8),)),
    Case("MIN_TREE_PAIRS", many_neighbors, (70, 2), 0, ((46_340, 2), (46_341, 2))),
    Case("_MIN_TREE_QUERIES", many_neighbors, (70, 2)),
    Case("_POINTS_PER_CORNER", many_neighbors, (70, 2), 0, ((131_072, 8), (131_073, 9))),
    Case("QUERIES_PER_LAUNCH", many_neighbors, (70, 2), 32, ((524_289, 2),)),
    Case("MAX_HOST_TREE_POINTS", fitted_tree, (70, 3), 0, ((4096, 3), (4097, 3), (300_000, 3))),
    Case("MAX_BLOCK_NODE_VALUES", fitted_tree, (70, 3), 0, ((16_384, 3), (16_385, 3))),
    Case("MIN_FLOAT32_PAIRS", narrow_densities, (40, 3)),
    Case("_MAX_QUERIES", many_queries, (70, 4), 32, ((32_768, 4), (32_769, 4))),
    Case("_SPARSE_VALUE_COST", sparse_neighbors, (70, 4)),
    Case("_SPARSE_VALUE_COST", rarely_stored_neighbors, None, 0, ((2000, 200), (2000, 400))),
    Case("DENSE_BUDGET_BYTES", rarely_stored_neighbors, (70, 60)),
    Case("_MAX_CHARACTERS", term_weights, (12, 3), 100),
    Case("_MAX_ENTRIES_PER_TERM", term_weights, (12, 3)),
    Case("_MAX_BYTES_PER_VIEW", polars_labels, (12, 3)),
    Case("_FLOAT32_TERMS", narrow_distances, (20, 4), 0, ((300, 128), (300, 129))),
    Case("_MAX_FRACTIONS", _MIXTURE, (150, 3), 100),
    Case("KEPT_HISTOGRAM_BYTES", boosted(max_leaf_nodes=7), (150, 4)),
    Case("_MAX_QUEUED_STEPS", boosted(), (150, 4), 1),
    Case("_MAX_QUEUED_STEPS", boosted(max_leaf_nodes=300), None, 0, ((9000, 4),)),
    Case("_MANY_ROWS", boosted(max_iter=9), None, 0, ((10_000, 4), (10_001, 4))),
    # Past 65,535 rows gradients lose bits, and past 200,000 the bins come from a sample.
    Case("RESIDENT_THREADS", boosted(max_iter=9), None, 0, ((72_000, 4), (300_000, 4))),
    Case("RESIDENT_THREADS", boosted(HistGradientBoostingClassifier), (300, 4), 64),
    Case("RESIDENT_THREADS", _NEWTON, (300, 4), 64, ((300_000, 4),), classes=3),
    Case("RESIDENT_THREADS", _SQUARED, (300, 4), 64, ((600_000, 4),)),
    Case("RESIDENT_THREADS", _SCALER, (300, 4), 64, ((300_000, 9),)),
    Case("RESIDENT_THREADS", _KMEANS, (600, 4), 64, ((1_100_000, 3),)),
    Case("_HOST_CHECK_LIMIT", _SCALER, _TALL, 0, ((16_384, 8), (16_385, 8))),
    Case("_SMALL_BYTES", _MIXTURE, (150, 3), 500, ((200_000, 3),)),
    Case("_SMALL_BYTES", _BAYES, _TALL, 500, ((200_000, 8),), classes=3),
    Case("_SMALL_BYTES", scores(RidgeCV(), 1e-6), _TALL, 500, ((200_000, 8),)),
    Case("BLOCK_BYTES", _COMPONENTS, _TALL, 2000),
    Case("BLOCK_BYTES", _NEWTON, _TALL, 20_000, ((400_000, 11),)),
    Case("BLOCK_BYTES", outputs(RobustScaler(), "transform"), _TALL, 20_000, ((400_000, 11),)),
    Case("BLOCK_BYTES", dbscan, (150, 3), 9000, ((30_000, 3),)),
    Case("BLOCK_BYTES", _SVC, (70, 4), 5000),
    Case("BLOCK_BYTES", boosted(), (150, 4), 2000),
]
# A case of a constant that acts only past another threshold lowers that one on both sides.
ALSO_LOWERED = {
    **{
        name: {other: 0 for other in ANY_SIZE if other != name}
        for name in [*ANY_SIZE, "QUERIES_PER_LAUNCH"]
    },
    "_MAX_NEIGHBOR_EDGES": {"ALL_PAIRS_POINTS": 0},
    "MAX_TILED_COLUMNS": {"WORKING_SET": 64},
    "MAX_HALF_COLUMNS": {"MIN_HALF_PAIRS": 0},
    "MAX_SERIAL_POINTS": {"ALL_PAIRS_POINTS": 0, "_FIRST_STEPS": 3},
    "MAX_BLOCK_NODE_VALUES": {"MAX_HOST_TREE_POINTS": 0},
    "_MAX_LABELS": {"MIN_SCORED_ROWS": 0},
    "_MAX_QUERIES": {"BLOCK_BYTES": 1 << 15},
}
BY_SHAPE = [
    (check, shape)
    for check in (scores(Ridge()), scores(RidgeCV(), 1e-6), _SPARSE_RIDGE, _COMPONENTS)
    for shape in _SQUARE
]
