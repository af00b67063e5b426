"""The silhouettes, and the scores of Calinski and Harabasz and of Davies and Bouldin."""

import numpy as np
import pandas as pd
import pytest
from function_parity import (
    TOLERANCES,
    fallback_of,
    random_rows,
    same_error,
    same_on_gpu,
    use_small_blocks,
    verified_on_gpu,
)
from parity import peak_bytes
from scipy import sparse
from sklearn.metrics import (
    calinski_harabasz_score,
    davies_bouldin_score,
    pairwise_distances,
    silhouette_samples,
    silhouette_score,
)

from pytest_gpuaccel import profile
from pytest_gpuaccel.engine.primitives import blocks

SCORES = silhouette_score, calinski_harabasz_score, davies_bouldin_score
RNG = np.random.default_rng(0)
X, LABELS = random_rows(RNG, 30, 4, np.float64), RNG.integers(3, size=30)
DISTANCES = pairwise_distances(X)


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("form", ["dense", "csr", "csc"])
def test_random_clusterings_get_scikit_learns_scores(form, dtype, backend, monkeypatch):
    use_small_blocks(monkeypatch, 9000)
    rng, tolerance = np.random.default_rng([len(form), dtype == "float32"]), TOLERANCES[dtype]
    X = random_rows(rng, rng.integers(40, 60), rng.integers(9, 20), dtype, form)
    labels = rng.integers(-1, 4, size=X.shape[0]) * 7
    labels[3] = 99  # alone in its cluster
    options = [{}, {"metric": "cosine"}, {"metric": "cosine", "working_memory": 0.005}]
    options += [{"metric": "l1"}]
    if form == "dense":
        options += [{"metric": "minkowski", "p": 3}, {"metric": "sqeuclidean", "n_jobs": 2}]
    for each in options:
        same_on_gpu(backend, tolerance, silhouette_samples, X, labels, **each)
    same_on_gpu(backend, tolerance, silhouette_score, X, labels, sample_size=30, random_state=1)
    for function in SCORES if form == "dense" else ():
        same_on_gpu(backend, tolerance, function, X, labels)


@pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csr_array])
def test_precomputed_distances_need_not_be_symmetric(form, backend, monkeypatch):
    use_small_blocks(monkeypatch, 2000)
    given = form(DISTANCES * np.random.default_rng(0).integers(3, size=DISTANCES.shape))
    same_on_gpu(backend, 1e-5, silhouette_samples, given, LABELS, metric="precomputed")
    options = {"metric": "precomputed", "sample_size": 20, "random_state": 0}
    same_on_gpu(backend, 1e-5, silhouette_score, given, LABELS, **options)


@pytest.mark.parametrize("function", SCORES)
def test_labels_of_any_kind_and_clusters_with_no_spread(function, backend):
    words = np.array(["a", "b", None], object)[LABELS]
    for labels in words, pd.Series(words.astype(str)), list(LABELS > 0), LABELS[:, None] / 2:
        same_on_gpu(backend, 1e-9, function, X.round().astype(int), labels)
    same_on_gpu(backend, 0, function, np.ones((30, 2)), LABELS)
    same_on_gpu(backend, 0, function, np.c_[LABELS, LABELS], LABELS)


def test_a_sample_takes_scikit_learns_draws_from_a_shared_generator(backend):
    ours, theirs = np.random.RandomState(0), np.random.RandomState(0)
    expected = silhouette_score(X, LABELS, sample_size=12, random_state=theirs)
    with profile(mode="gpu", backend=backend) as result:
        found = silhouette_score(X, LABELS, sample_size=12, random_state=ours)
        with pytest.raises(ValueError, match="Number of labels"):
            silhouette_score(X, LABELS, sample_size=1, random_state=ours)
    theirs.permutation(len(X))
    assert (found, ours.rand(), result.gpu_calls) == (pytest.approx(expected), theirs.rand(), 1)
    assert verified_on_gpu(backend, silhouette_score, X, LABELS, sample_size=20)[1] == "same"


@pytest.mark.parametrize("function", SCORES)
@pytest.mark.parametrize(("dtype", "offset"), [("float32", 1e5), ("float64", 1e11)])
def test_rows_far_from_zero_lose_no_digits(function, dtype, offset, backend):
    far = (X + offset).astype(dtype)
    found, verdict = verified_on_gpu(backend, function, far, LABELS)
    assert found == pytest.approx(function(far.astype(float) - offset, LABELS), rel=1e-5)
    assert verdict in ("same", "as-good")


def test_the_silhouettes_never_hold_all_the_distances(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1 << 17)
    rows = np.random.default_rng(0).normal(size=(600, 2))
    assert peak_bytes(lambda: silhouette_score(rows, rows[:, 0] > 0), "standin") < 8 * 600**2 / 4


@pytest.mark.parametrize("function", SCORES)
def test_bad_input_gets_scikit_learns_error(function):
    for labels in LABELS * 0, np.arange(30), LABELS[1:], LABELS * np.nan:
        same_error("standin", function, X, labels)
    same_error("standin", function, X + np.inf, LABELS)


def test_bad_distances_get_scikit_learns_error():
    for given in DISTANCES + np.eye(30), -DISTANCES, DISTANCES[:, 1:]:
        same_error("standin", silhouette_score, given, LABELS, metric="precomputed")


def test_another_metric_is_a_foreseen_fallback():
    assert "'cosine'" in fallback_of(silhouette_score, X, LABELS, metric="canberra")["hint"]


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_several_real_blocks_repeat_exactly(dtype):
    rng = np.random.default_rng(0)
    labels = rng.integers(7, size=6001)
    X = (rng.normal(size=(6001, 32)) + labels[:, None]).astype(dtype)
    found = same_on_gpu("cupy", TOLERANCES[dtype], silhouette_samples, X, labels)
    with profile(mode="gpu", backend="cupy"):
        np.testing.assert_array_equal(silhouette_samples(X, labels), found)
    for function in SCORES[1:]:
        same_on_gpu("cupy", TOLERANCES[dtype], function, X, labels)
