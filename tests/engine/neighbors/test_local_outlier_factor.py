import copy

import numpy as np
import pandas as pd
import pytest
from hard_data import hard_data
from parity import Pair, assert_same, outcome, records
from scipy import sparse
from size_cases import on_gpu
from sklearn.neighbors import LocalOutlierFactor
from spatial import tree_at_any_size
from verified import judged, outcomes, verifying

from pytest_gpuaccel import profile

X, _, _, ROWS = hard_data("heavy tails", 50, 3, held_out=9)


@pytest.mark.parametrize("contamination", ["auto", 0.1, np.float64(0.3)])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-10), ("float32", 1e-5)])
def test_scores_and_labels_are_sklearns(contamination, dtype, tolerance, backend):
    model = LocalOutlierFactor(7, contamination=contamination)
    labels = Pair(model, backend, tolerance).call("fit_predict", X.astype(dtype))
    assert set(labels) == {-1, 1}
    pair = Pair(model.set_params(novelty=True), backend, tolerance)
    pair.call("fit", X.astype(dtype))
    assert_same(pair.call("predict"), labels, 0)
    for rows in (ROWS, ROWS.astype(np.float32)):
        pair.call("decision_function", rows)


@pytest.mark.parametrize("metric", ["cosine", "manhattan"])
def test_sparse_rows_and_other_metrics(metric, backend):
    pair = Pair(LocalOutlierFactor(7, metric=metric), backend, 1e-8)
    pair.call("fit_predict", sparse.csr_array(X))


def test_a_search_with_a_tree_gives_the_same(backend):
    with tree_at_any_size():
        Pair(LocalOutlierFactor(), backend, 1e-10).call("fit_predict", X)


def test_fit_predict_uploads_the_rows_once(backend):
    with profile(mode="gpu", backend=backend) as result:
        LocalOutlierFactor().fit_predict(X)
    assert X.nbytes <= result.transfers.bytes_to_gpu < 1.5 * X.nbytes


@pytest.mark.parametrize(
    ("rows", "words"), [(X[:3], "n_neighbors"), (np.r_[np.ones((9, 1)), [[2]]], "Duplicate")]
)
def test_the_warnings_are_sklearns(rows, words, backend):
    pair = Pair(LocalOutlierFactor(5), backend, 1e-10)
    pair.call("fit", rows)
    assert words in outcome(lambda: pair.cpu.fit(rows))[1][0][1]


def test_scoring_a_frame_warns_as_sklearn_does(backend):
    pair = Pair(LocalOutlierFactor(novelty=True), backend, 1e-10)
    pair.call("fit", pd.DataFrame(X, columns=[*"abc"]))
    pair.call("score_samples", pd.DataFrame(ROWS, columns=[*"abc"]))


def test_another_choice_among_tied_points_is_as_good(backend):
    grid = np.random.default_rng(0).integers(6, size=(70, 3))
    model = LocalOutlierFactor(4, algorithm="kd_tree", leaf_size=2, contamination=0.3)
    with verifying(backend) as ledger:
        model.fit_predict(grid)
        model.set_params(novelty=True).score_samples(grid + 0.5)
        model.predict(grid + 0.5)
    assert outcomes(ledger) == ["as-good"] * 3


@pytest.mark.parametrize("name", ["_distances_fit_X_", "_lrd", "negative_outlier_factor_"])
def test_one_wrong_value_in_a_fit_is_a_difference(name):
    theirs = LocalOutlierFactor().fit(X)
    ours = copy.deepcopy(theirs)
    getattr(ours, name)[7] *= 1.01
    assert judged(ours, theirs, X).outcome == "differs"


def test_densities_of_another_length_get_sklearns_error(backend):
    model = LocalOutlierFactor(novelty=True).fit(X)
    model._lrd = model._lrd[:5]
    with profile(mode="gpu", backend=backend) as result, pytest.raises(IndexError):
        model.predict(ROWS)
    assert records(result) == {}


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(60_000, 2), (12_000, 20)])
def test_many_rows(shape):
    rows = np.random.default_rng(0).normal(size=shape)
    ours, theirs = (LocalOutlierFactor(contamination=0.01) for _ in range(2))
    assert_same(on_gpu("cupy", lambda: ours.fit_predict(rows)), theirs.fit_predict(rows), 0)
    assert_same(ours.negative_outlier_factor_, theirs.negative_outlier_factor_, 1e-9)
