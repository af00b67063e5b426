"""AgglomerativeClustering gives scikit-learn's tree, merge for merge."""

import copy

import numpy as np
import pytest
import sklearn
from parity import Pair, outcome, records
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.cluster import AgglomerativeClustering
from verified import agreeing_on_the_gpu, judged

from pytest_gpuaccel import profile
from pytest_gpuaccel.engine.cluster import linkage, mst

LINKAGES = (*linkage.LINKAGES, "single")
POINTS = np.random.default_rng(0).normal(size=(50, 3))
GRID = POINTS.round()


def model_with(name, **parameters):
    return AgglomerativeClustering(4, linkage=name, compute_distances=True).set_params(**parameters)


@pytest.fixture(autouse=True)
def rounds_on_few_rows(monkeypatch, request):
    if "backend" in request.fixturenames:  # the other tests have enough rows
        monkeypatch.setattr(linkage, "CHAIN_CLUSTERS", 6)


@pytest.fixture
def chained(monkeypatch):
    """How many clusters each run of the chain began with."""
    counts, follow = [], linkage._follow_chain

    def noting(*arguments):
        counts.append(np.count_nonzero(arguments[-1]))
        return follow(*arguments)

    monkeypatch.setattr(linkage, "_follow_chain", noting)
    return counts


@pytest.mark.parametrize("name", LINKAGES[1:])
@pytest.mark.parametrize("metric", ["l2", "manhattan", "chebyshev", "minkowski", "cosine"])
def test_each_metric_gives_sklearns_tree(name, metric, backend):
    Pair(model_with(name, metric=metric), backend, 1e-13).call("fit", POINTS.astype(np.float32))


@pytest.mark.parametrize("name", LINKAGES)
def test_ties_and_repeated_rows_merge_in_sklearns_order(name, backend):
    for X in (GRID, POINTS.round(1), np.r_[POINTS, POINTS[:2]], np.ones((9, 2))):
        Pair(model_with(name), backend, 0).call("fit", X)


@pytest.mark.parametrize("name", LINKAGES[1:])
def test_only_the_upper_triangle_of_precomputed_distances_counts(name, backend):
    distances = np.random.default_rng(0).normal(size=(30, 30))
    Pair(model_with(name, metric="precomputed"), backend, 1e-13).call("fit", distances)


def test_without_ties_the_rounds_leave_the_chain_only_the_last_clusters(backend, chained):
    Pair(model_with("ward"), backend, 1e-13).call("fit", POINTS)
    assert max(chained) <= 6


def test_rounds_that_merge_few_pairs_hand_over_to_the_chain(backend, chained, monkeypatch):
    monkeypatch.setattr(linkage, "_MIN_MERGED_SHARE", 0.1)
    Pair(model_with("average"), backend, 1e-13).call("fit", 3.0 ** np.arange(20)[:, None])
    assert chained == [20]


@pytest.mark.parametrize("threshold", [0, 1, 2.5, 99])
def test_a_threshold_cuts_as_in_sklearn(threshold, backend):
    model = AgglomerativeClustering(None, distance_threshold=threshold, linkage="complete")
    Pair(model, backend, 0).call("fit_predict", GRID)


def test_single_linkage_on_many_rows_goes_by_boruvkas_tree(backend, monkeypatch):
    monkeypatch.setattr(mst, "ALL_PAIRS_POINTS", 0)
    Pair(model_with("single"), backend, 1e-13).call("fit", POINTS)
    with agreeing_on_the_gpu(backend):
        model_with("single").fit(GRID)


@pytest.mark.parametrize(
    ("parameters", "X"),
    [
        ({"n_clusters": 51}, POINTS),
        ({"n_clusters": 1}, POINTS[:1]),
        ({"distance_threshold": 1}, POINTS),
        ({"linkage": "ward", "metric": "l1"}, POINTS),
        ({"metric": "precomputed"}, POINTS),
        ({"metric": "cosine"}, GRID * 0),
        ({}, POINTS * 1e200),
        ({}, POINTS * np.nan),
    ],
)
def test_invalid_input_gets_sklearns_error(parameters, X, backend):
    model = model_with("average", **parameters)
    with sklearn.config_context(assume_finite=True):
        expected, _ = outcome(lambda: clone(model).fit(X))
        with profile(mode="gpu", backend=backend):
            actual, _ = outcome(lambda: model.fit(X))
    assert (type(actual), str(actual)) == (ValueError, str(expected))


def test_distances_that_are_passed_as_points_get_scipys_warning(backend):
    distances = cdist(POINTS[:9], POINTS[:9])
    with pytest.warns(UserWarning, match="uncondensed"), profile(mode="gpu", backend=backend):
        AgglomerativeClustering().fit(distances)
    Pair(model_with("single"), backend, 1e-13).call("fit", distances)


def test_a_connectivity_falls_back(backend):
    with profile(mode="gpu", backend=backend) as result:
        AgglomerativeClustering(connectivity=cdist(POINTS, POINTS) < 3).fit(POINTS)
    assert records(result) == {"AgglomerativeClustering.fit cpu:unsupported-parameter": 1}


@pytest.mark.parametrize("name", LINKAGES)
def test_verification_accepts_another_order_of_ties_and_no_other_tree(name):
    theirs = model_with(name).fit(GRID)
    noise = np.random.default_rng(1).normal(size=GRID.shape)
    tied, other = (model_with(name).fit(GRID + size * noise) for size in (1e-13, 0.3))
    assert judged(other, theirs, GRID).outcome == "differs"
    # Repeated rows are now apart by the noise, but any order of them is right.
    assert judged(tied, theirs, GRID).outcome == "as-good"
    for attribute in ("labels_", "distances_", "children_"):
        wrong = copy.deepcopy(tied)
        setattr(wrong, attribute, np.roll(getattr(wrong, attribute), 1, axis=0))
        assert judged(wrong, theirs, GRID).outcome == "differs"


@pytest.mark.gpu
@pytest.mark.parametrize("name", LINKAGES)
@pytest.mark.parametrize("decimals", [1, 15])
def test_thousands_of_rows_give_sklearns_tree(name, decimals):
    n_rows = 4000 if (name, decimals) == ("single", 1) else 5000
    X = np.random.default_rng(0).normal(size=(n_rows, 10)).round(decimals)
    Pair(model_with(name), "cupy", 1e-12).call("fit", X)
