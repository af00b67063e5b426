"""MiniBatchKMeans takes scikit-learn's steps, with its draws, reassignments and stopping."""

import copy
import re
from functools import partial

import numpy as np
import pytest
from memory_limit import memory_limit
from parity import Pair, outcome
from scipy import sparse
from size_cases import on_gpu
from sklearn.base import clone
from sklearn.cluster import MiniBatchKMeans, kmeans_plusplus
from verified import agreeing_on_the_gpu, judged

from pytest_gpuaccel import profile
from pytest_gpuaccel.compat.sklearn_private import RELEASE

RNG = np.random.default_rng(0)
X = RNG.standard_t(3, size=(300, 4)) * (RNG.random((300, 4)) < 0.8)
WEIGHTS = RNG.integers(0, 4, len(X))


def model_with(**parameters):
    """Its generator is compared too, so each fit must leave that where scikit-learn does."""
    model = MiniBatchKMeans(6, batch_size=40, max_iter=6, random_state=np.random.RandomState(0))
    return model.set_params(**parameters)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array], ids=["dense", "sparse"])
@pytest.mark.parametrize(
    "parameters",
    [
        {"max_no_improvement": 2},
        {"max_no_improvement": None, "reassignment_ratio": 0, "max_iter": 2},
        {"reassignment_ratio": 0.4, "tol": 1e-2},
        {"init": "random", "init_size": 3, "compute_labels": False, "max_iter": 1},
        {"init": X[:6] + 50, "n_init": 2, "batch_size": 999},
    ],
    ids=["stopping", "all steps", "tolerance", "three starts", "empty clusters"],
)
def test_a_fit_takes_sklearns_steps(parameters, form, backend):
    Pair(model_with(**parameters), backend, 1e-9).call("fit", form(X), sample_weight=WEIGHTS)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array], ids=["dense", "sparse"])
def test_partial_fits_go_on_from_each_other_and_from_a_fit(form, backend):
    pair = Pair(model_with(reassignment_ratio=0.5, max_iter=1, tol=0.1), backend, 1e-9)
    for method in ("partial_fit", "partial_fit", "fit", "partial_fit"):
        for rows in (slice(0, 170), slice(170, None)):
            pair.call(method, form(X[rows]), sample_weight=WEIGHTS[rows])


def test_a_partial_fit_in_another_precision_gets_sklearns_error(backend):
    model = model_with().partial_fit(X)
    expected, _ = outcome(lambda: copy.deepcopy(model).partial_fit(X.astype(np.float32)))
    with profile(mode="gpu", backend=backend):
        actual, _ = outcome(lambda: model.partial_fit(X.astype(np.float32)))
    assert isinstance(expected, Exception)
    assert (type(actual), str(actual)) == (type(expected), str(expected))


def test_at_most_half_a_batch_of_centres_moves_in_a_step(backend):
    """On so many rows that none is drawn twice, which would make two centres tie."""
    rows = np.random.default_rng(0).normal(size=(50_000, 3))
    model = model_with(n_clusters=30, batch_size=9, max_no_improvement=2, reassignment_ratio=0.9)
    Pair(model, backend, 1e-9).call("fit", rows)


def test_a_sparse_batch_that_stores_nothing_takes_its_step(backend):
    rows = sparse.csr_array(X * (np.arange(len(X)) % 9 == 0)[:, None])
    Pair(model_with(n_clusters=2, batch_size=3, max_iter=1), backend, 1e-9).call("fit", rows)


def test_rows_that_do_not_fit_on_the_device_are_streamed(backend, device, never_alone):
    rows = np.random.default_rng(0).normal(size=(4000 if backend == "standin" else 400_000, 24))
    pair = Pair(model_with(max_iter=1, tol=0.01, reassignment_ratio=0.5), backend, 1e-9)
    with memory_limit(device, rows.nbytes // 4):
        pair.call("fit_transform", rows, sample_weight=np.arange(len(rows)) % 3)


def test_many_steps_share_one_wait(backend, device, monkeypatch):
    waits, download = [], device.download
    monkeypatch.setattr(device, "download", lambda array: waits.append(1) or download(array))
    model = model_with(init=X[:6], max_iter=30, max_no_improvement=None, reassignment_ratio=0)
    with profile(mode="gpu", backend=backend):
        model.fit(X)
    assert 0 < len(waits) < model.n_steps_ / 10


def test_verbose_prints_sklearns_lines(backend, capsys):
    model, lines = model_with(verbose=1, n_init=2, reassignment_ratio=0.5), []
    clone(model).fit(X)
    lines.append(capsys.readouterr().out)
    with profile(mode="gpu", backend=backend):
        model.fit(X)
    lines.append(capsys.readouterr().out)
    expected, actual = (re.sub(r"(\.\d{5})\d+", r"\1", each) for each in lines)
    assert actual == expected
    assert "Reassigning" in actual


@pytest.mark.parametrize("attribute", ["n_steps_", "_counts", "inertia_", "cluster_centers_"])
def test_verification_notices_wrong_state_without_labels(attribute):
    theirs = model_with(compute_labels=False, random_state=0).fit(X)
    ours = copy.deepcopy(theirs)
    assert judged(ours, theirs, X).outcome == "same"
    setattr(ours, attribute, getattr(ours, attribute) * 2)
    assert judged(ours, theirs, X).outcome == "differs"


@pytest.mark.gpu
def test_many_rows_and_clusters_take_sklearns_steps():
    rows = np.random.default_rng(0).normal(size=(30_000, 20))
    pair = Pair(MiniBatchKMeans(200, random_state=0), "cupy", 1e-9)
    pair.call("fit", rows)
    pair.call("partial_fit", rows)
    with agreeing_on_the_gpu("cupy"):
        MiniBatchKMeans(8, random_state=0).fit(rows.astype(np.float32))


@pytest.mark.skipif(RELEASE < (1, 10), reason="before, rounding decides scikit-learn's ties too")
@pytest.mark.parametrize("form", [np.array, sparse.csr_array], ids=["dense", "sparse"])
@pytest.mark.parametrize("n_distinct", [3, 7])
def test_of_candidates_that_tie_the_first_is_a_centre(form, n_distinct, backend):
    """The last two rows left tie, and so do all once every distinct row is a centre."""
    for seed in range(12):
        rows = np.random.default_rng(seed).normal(size=(n_distinct, 40))[np.arange(7) % n_distinct]
        draw = partial(kmeans_plusplus, form(rows), 6, random_state=seed, n_local_trials=4)
        np.testing.assert_array_equal(on_gpu(backend, draw)[1], draw()[1])


def test_what_float32_decides_for_sklearn_far_from_zero_is_no_difference(backend):
    rows = np.float32([[2000, 0.2], [2000, 0.6], [2000, 0.9], [0, 0], [3000, 0]] * 9)
    model = MiniBatchKMeans(3, reassignment_ratio=0, random_state=0).partial_fit(rows)
    model.cluster_centers_, model._counts[:] = np.float32([[0, 0], [2000, 0], [2000, 1]]), 1
    with agreeing_on_the_gpu(backend):
        model.partial_fit(rows).score(sparse.csr_array(rows))
