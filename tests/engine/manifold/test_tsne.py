"""Rounding separates two descents within tens of steps, so most of these take only a few."""

import copy

import numpy as np
import pytest
from parity import Pair, assert_same, outcome, records
from releases import since
from scipy import sparse
from sklearn.datasets import load_digits, make_blobs
from sklearn.manifold import TSNE, trustworthiness
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import kneighbors_graph
from verified import agreeing_on_the_gpu, judged

from pytest_gpuaccel import explain, profile
from pytest_gpuaccel.engine.manifold import gradient_descent


def blobs(n_rows=40, n_columns=5):
    return make_blobs(n_rows, n_columns, cluster_std=3, random_state=0)[0]


def short_fit_pair(backend, n_iter_check=3, **parameters):
    """Each stage ends at its first check. With no angle, scikit-learn's forces are exact too."""
    usual = {"perplexity": 5, "angle": 0.0, "min_grad_norm": 1e9, "random_state": 0}
    pair = Pair(TSNE(**usual | parameters), backend, 2e-3)
    for model in (pair.gpu, pair.cpu):
        model._N_ITER_CHECK = n_iter_check
    return pair


def wide_init(n_rows, dimensions=2):
    """scikit-learn's tree merges points within 1e-6 of each other, as its own inits have them."""
    return np.random.default_rng(0).normal(size=(n_rows, dimensions)).astype(np.float32)


@pytest.mark.parametrize("method", ["barnes_hut", "exact"])
@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_the_first_steps_are_sklearns(method, dimensions, backend):
    start = wide_init(40, dimensions)
    pair = short_fit_pair(
        backend, method=method, n_components=dimensions, init=start, learning_rate=5
    )
    assert abs(pair.call("fit_transform", blobs()) - start).max() > 0.5


@pytest.mark.parametrize("resident", [128, 1 << 18], ids=["one partial", "two partials"])
def test_the_first_steps_are_sklearns_over_several_tiles(resident, backend, monkeypatch):
    monkeypatch.setattr(gradient_descent, "RESIDENT_THREADS", resident)
    short_fit_pair(backend, 2, init=wide_init(290)).call("fit", blobs(290).astype(np.float32))


@pytest.mark.parametrize("init", ["pca", "random", wide_init(40).astype(float)], ids=type)
def test_it_starts_where_sklearn_does_and_leaves_a_generator_there(init, backend):
    pair = short_fit_pair(backend, init=init, method="exact", random_state=np.random.RandomState(0))
    assert abs(pair.call("fit_transform", blobs())).max() > 0.01


@pytest.mark.parametrize("method", ["barnes_hut", "exact"])
@pytest.mark.parametrize("metric", ["cosine", "precomputed"])
def test_other_metrics_give_sklearns_joint_probabilities(method, metric, backend):
    X = pairwise_distances(blobs()) if metric == "precomputed" else blobs()
    pair = short_fit_pair(
        backend, method=method, metric=metric, init=wide_init(40), learning_rate=5
    )
    pair.call("fit", X)


def test_a_graph_of_neighbors_can_stand_for_the_distances(backend):
    graph = kneighbors_graph(blobs(), 20, mode="distance", include_self=True).sorted_indices()
    short_fit_pair(backend, metric="precomputed", init=wide_init(40), learning_rate=5).call(
        "fit", graph
    )


STOPS = {
    "no steps left": ({"max_iter": 250, "min_grad_norm": 0}, 250),
    "between checks": ({"max_iter": 253, "min_grad_norm": 0}, 252),
    "small gradient": ({}, 99),
    "no progress": ({"min_grad_norm": 0, "n_iter_without_progress": 60}, 399),
}


@pytest.mark.parametrize("case", STOPS)
def test_it_stops_when_sklearn_does(case, backend):
    parameters, last = STOPS[case]
    pair = short_fit_pair(backend, 50, init=wide_init(8), learning_rate=1e-30, **parameters)
    pair.call("fit", blobs(8))
    assert pair.gpu.n_iter_ == last


def test_verbose_reports_each_check(backend, capsys):
    with profile(mode="gpu", backend=backend):
        model = short_fit_pair(backend, verbose=2).gpu.fit(blobs())
    assert f"[t-SNE] Iteration 6: error = {model.kl_divergence_:.7f}" in capsys.readouterr().out


REFUSED = {
    "perplexity": ({"perplexity": 40}, blobs()),
    "a start of another size": ({"init": np.zeros((3, 2))}, blobs()),
    "pca of distances": ({"metric": "precomputed"}, np.ones((40, 40))),
    "too few neighbours": ({"metric": "precomputed", "init": "random"}, sparse.eye(40).tocsr()),
    "sparse chebyshev": (
        {"metric": "chebyshev", "method": "exact", "init": "random"},
        sparse.csr_array(blobs()),
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_sklearn_refuses_gets_its_exception(case, backend):
    parameters, X = REFUSED[case]
    expected, _ = outcome(lambda: TSNE(**parameters).fit(X))
    with profile(mode="gpu", backend=backend):
        actual, _ = outcome(lambda: TSNE(**parameters).fit(X))
    assert isinstance(expected, Exception)
    assert repr(actual) == repr(expected)


def test_the_planner_predicts_the_fallbacks():
    wide = sparse.csr_array((50, 5000))
    assert explain(TSNE(init="random"), wide).on_gpu
    assert not explain(TSNE(), wide).on_gpu
    assert not explain(TSNE(4, method="exact")).on_gpu
    assert not explain(TSNE(init=np.zeros((50, 2), np.float16))).on_gpu


def test_verify_accepts_a_reflected_embedding_but_not_a_shuffled_or_shrunken_one():
    X = blobs()
    theirs = TSNE(perplexity=5, learning_rate=5, min_grad_norm=1e9, random_state=0).fit(X)

    def outcome_of(embedding):
        ours = copy.copy(theirs)
        ours.embedding_ = embedding
        return judged(ours, theirs, X).outcome

    assert outcome_of(theirs.embedding_[:, ::-1]) == "as-good"
    assert outcome_of(theirs.embedding_[::-1]) == "differs"
    assert outcome_of(theirs.embedding_ / 100) == "differs"


@pytest.mark.gpu
@pytest.mark.parametrize("method", ["barnes_hut", "exact"])
def test_a_whole_fit_of_the_digits_is_as_good_as_sklearns(method):
    X = load_digits().data[:400]
    with agreeing_on_the_gpu("cupy"):
        embedding = TSNE(method=method, random_state=0).fit_transform(X)
    assert trustworthiness(X, embedding) > 0.99


@pytest.mark.gpu
def test_the_first_steps_are_sklearns_on_6_000_rows():
    short_fit_pair("cupy", 2, perplexity=30, init=wide_init(6000)).call("fit", blobs(6000))


@pytest.mark.gpu
def test_50_000_rows_fit_in_a_small_pool_and_repeat_exactly():
    import cupy

    X, pool = blobs(50_000, 16), cupy.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(size=pool.total_bytes() + (1 << 30))
    try:
        with profile(mode="gpu") as result:
            first, second = (TSNE(max_iter=260, random_state=0).fit_transform(X) for _ in range(2))
    finally:
        pool.set_limit(size=0)
    assert records(result) == {"TSNE.fit_transform gpu": 2}
    assert_same(first, second, 0)


@since("1.10")
def test_constant_input_starts_at_random_with_scikit_learns_warning(backend):
    pair, X = short_fit_pair(backend), np.ones((20, 3))
    _, expected = outcome(lambda: pair.cpu.fit(X))
    with profile(mode="gpu", backend=backend) as result:
        _, found = outcome(lambda: pair.gpu.fit(X))
    assert records(result) == {"TSNE.fit gpu": 1}
    [ours], [theirs] = ([w for w in each if "constant" in w[1]] for each in (found, expected))
    assert ours == theirs
    assert np.isfinite(pair.gpu.embedding_).all()
    assert pair.gpu.embedding_.std() > 0


@pytest.mark.parametrize("init", ["pca", "random"])
def test_fit_transform_uploads_its_input_once(init, backend):
    X = blobs(40, 200)
    with profile(mode="gpu", backend=backend) as result:
        short_fit_pair(backend, init=init).gpu.fit_transform(X)
    assert records(result) == {"TSNE.fit_transform gpu": 1}
    assert X.nbytes <= result.transfers.bytes_to_gpu < 1.5 * X.nbytes


@since("1.8")
def test_a_pca_of_sparse_input_shares_its_upload(backend):
    X = sparse.csr_array(blobs(60, 40))
    pair = short_fit_pair(backend, method="exact")
    with profile(mode="gpu", backend=backend) as result:
        copy.copy(pair.gpu).fit_transform(X)
    assert records(result) == {"TSNE.fit_transform gpu": 1}
    assert result.transfers.bytes_to_gpu < 1.5 * (X.data.nbytes + X.indices.nbytes)
    pair.call("fit_transform", X)
