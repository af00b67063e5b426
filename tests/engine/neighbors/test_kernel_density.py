import pickle

import numpy as np
import pytest
from hard_data import hard_data
from parity import Pair, assert_same, records
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from size_cases import on_gpu
from sklearn.neighbors import KernelDensity
from verified import agreeing_on_the_gpu, outcomes, verifying

from pytest_gpuaccel import profile
from pytest_gpuaccel.engine.neighbors import fitted_trees, kernel_sums

X, _, _, ROWS = hard_data("imbalance", 141, 3, held_out=9)
WEIGHTS = np.random.default_rng(0).uniform(0.1, 3, len(X))


def exact_gaussian(points, rows, bandwidth):
    exponents = -cdist(rows, points, "sqeuclidean") / (2 * bandwidth**2)
    scale = len(points) * (2 * np.pi * bandwidth**2) ** (points.shape[1] / 2)
    return logsumexp(exponents, axis=1) - np.log(scale)


@pytest.mark.parametrize("kernel", kernel_sums.SHAPES)
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_each_kernel_gives_sklearns_densities(kernel, weights, backend):
    pair = Pair(KernelDensity(kernel=kernel, bandwidth=2.5), backend, 1e-10)
    pair.call("fit", X, sample_weight=weights)
    pair.call("score_samples", ROWS)


@pytest.mark.parametrize("bandwidth", ["scott", "silverman"])
def test_a_rule_gives_sklearns_bandwidth(bandwidth, backend):
    Pair(KernelDensity(bandwidth=bandwidth), backend, 0).call("fit", X)


@pytest.mark.parametrize("kernel", ["gaussian", "tophat"])
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_a_sample_takes_sklearns_draws_and_leaves_the_generator_alike(kernel, weights, backend):
    model = KernelDensity(kernel=kernel, bandwidth=0.3).fit(X, sample_weight=weights)
    ours, theirs = np.random.RandomState(0), np.random.RandomState(0)
    assert_same(on_gpu(backend, lambda: model.sample(33, ours)), model.sample(33, theirs), 1e-12)
    assert_same(ours, theirs, 1e-12)


def test_a_sample_from_the_global_generator_is_verified(backend):
    model = KernelDensity().fit(X)
    with verifying(backend) as ledger:
        model.sample()
        model.sample(3, None)
    assert outcomes(ledger) == ["same"] * 2


def test_a_far_row_keeps_its_digits_and_one_out_of_reach_has_no_density(backend):
    far = ROWS + np.geomspace(1, 1e6, len(ROWS))[:, None]
    with agreeing_on_the_gpu(backend):
        found = KernelDensity(bandwidth=0.1).fit(X).score_samples(far)
        outside = KernelDensity(kernel="linear").fit(X).score_samples(far[2:])
    np.testing.assert_allclose(found, exact_gaussian(X, far, 0.1), rtol=1e-12)
    assert (outside == -np.inf).all()


def test_a_point_on_the_edge_falls_as_in_sklearn(backend):
    grid = np.random.default_rng(0).integers(9, size=(141, 2)) / 10
    pair = Pair(KernelDensity(kernel="tophat", bandwidth=0.5, leaf_size=200), backend, 1e-10)
    pair.call("fit", grid)
    pair.call("score_samples", grid[:40])


def test_a_point_of_no_weight_counts_for_nothing(backend):
    model = KernelDensity(bandwidth=0.01).fit(X, sample_weight=np.arange(len(X)) >= 40)
    found = on_gpu(backend, lambda: model.score_samples(X[:9]))
    np.testing.assert_allclose(found, exact_gaussian(X[40:], X[:9], 0.01), rtol=1e-12)


def test_a_tolerance_changes_nothing_and_is_as_good(backend):
    model = KernelDensity(rtol=0.5, leaf_size=2).fit(X)
    with verifying(backend) as ledger:
        assert_same(model.score_samples(ROWS), exact_gaussian(X, ROWS, 1), 1e-12)
        model.score(ROWS)
    assert outcomes(ledger) == ["as-good"] * 2


@pytest.mark.parametrize("algorithm", ["kd_tree", "ball_tree"])
def test_sklearn_scores_with_the_tree_that_the_gpu_built(algorithm, backend, monkeypatch):
    monkeypatch.setattr(fitted_trees, "MAX_HOST_TREE_POINTS", 0)
    ours, theirs = (KernelDensity(algorithm=algorithm, leaf_size=9) for _ in range(2))
    with agreeing_on_the_gpu(backend):
        ours.fit(X.astype(np.float32), sample_weight=WEIGHTS)
    expected = theirs.fit(X.astype(np.float32), sample_weight=WEIGHTS).score_samples(ROWS)
    assert_same(pickle.loads(pickle.dumps(ours)).score_samples(ROWS), expected, 1e-10)


def test_scores_go_by_the_metric_of_the_fit(backend):
    model = KernelDensity(metric="manhattan").fit(X).set_params(metric="euclidean")
    assert_same(on_gpu(backend, lambda: model.score(ROWS)), model.score(ROWS), 1e-10)
    model = KernelDensity(metric="canberra").fit(X).set_params(metric="euclidean")
    with profile(mode="gpu", backend=backend) as result:
        model.score(ROWS)
    assert records(result) == {"KernelDensity.score cpu:unsupported-parameter": 1}


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-6), ("float64", 1e-12)])
def test_float32_serves_only_where_it_holds_the_points(dtype, tolerance, backend, monkeypatch):
    monkeypatch.setattr(kernel_sums, "MIN_FLOAT32_PAIRS", 0)
    monkeypatch.setattr(kernel_sums, "_PAIRS_BETWEEN_WAITS", 10_000)
    points, rows = (X + 1e4).astype(dtype), (ROWS + 1e4).astype(np.float32)
    found = on_gpu(backend, lambda: KernelDensity().fit(points).score_samples(rows))
    assert_same(found, exact_gaussian(points, rows, 1), tolerance)


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-6), ("float64", 1e-11)])
@pytest.mark.parametrize("n_rows", [1, 70_001])
def test_many_points(dtype, tolerance, n_rows):
    points = np.random.default_rng(0).normal(size=(200_003, 3)).astype(dtype)
    model = on_gpu("cupy", lambda: KernelDensity(bandwidth=0.5).fit(points))
    found = on_gpu("cupy", lambda: model.score_samples(points[:n_rows]))
    assert_same(found[::3500], exact_gaussian(points, points[:n_rows:3500], 0.5), tolerance)
    assert_same(found[:3], model.score_samples(points[:n_rows][:3]), 1e-6)
