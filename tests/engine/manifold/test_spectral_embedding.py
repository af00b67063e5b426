"""SpectralEmbedding's graphs, its three eigensolvers, its warnings and its verification."""

import copy

import numpy as np
import pytest
from parity import Pair, assert_same, records
from scipy import sparse
from sklearn.base import clone
from sklearn.manifold import SpectralEmbedding
from sklearn.metrics.pairwise import rbf_kernel
from verified import agreeing_on_the_gpu, judged

from pytest_gpuaccel import profile
from pytest_gpuaccel.engine.manifold import eigensolvers

pytestmark = pytest.mark.filterwarnings("ignore:Graph is not fully connected")

X = np.random.default_rng(0).normal(size=(104, 3)) * [2, 1.5, 1]
KERNEL = rbf_kernel(X, gamma=0.3)
PRECOMPUTED = SpectralEmbedding(affinity="precomputed", random_state=np.random.RandomState(0))


@pytest.fixture
def iterating(monkeypatch):
    monkeypatch.setattr(eigensolvers, "WHOLE_SPECTRUM_ROWS", 0)


def test_the_default_graph_has_sklearns_edges_and_embedding(backend):
    pair = Pair(SpectralEmbedding(random_state=0), backend, 1e-9, ignore=("affinity_matrix_",))
    pair.call("fit_transform", X)
    assert_same(pair.gpu.affinity_matrix_, pair.cpu.affinity_matrix_.sorted_indices(), 0)


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix], ids=["dense", "sparse"])
def test_each_iterative_solver_gives_sklearns_embedding_and_draws(form, backend, iterating):
    Pair(PRECOMPUTED, backend, 1e-8).call("fit", form(KERNEL * (KERNEL > 0.01)))


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix], ids=["dense", "sparse"])
@pytest.mark.parametrize("n_pieces", [2, 13])
def test_a_graph_in_pieces_gets_every_repeated_eigenvalue(n_pieces, form, backend, iterating):
    pieces = np.arange(len(X)) % n_pieces
    with agreeing_on_the_gpu(backend), pytest.warns(UserWarning, match="not fully connected"):
        clone(PRECOMPUTED).fit(form(KERNEL * (pieces == pieces[:, None])))


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix], ids=["dense", "sparse"])
def test_asymmetry_and_a_row_with_no_edges_get_sklearns_warnings(form, backend):
    given = np.triu(KERNEL[:30, :30])
    given[:, -1] = 0
    Pair(PRECOMPUTED, backend, 1e-8).call("fit", form(given))


def test_an_outlier_is_placed_beside_its_neighbours(backend, iterating):
    rows = np.r_[X, [[20, 0, 0]]]
    model = SpectralEmbedding(affinity="rbf", gamma=0.3, random_state=0)
    with profile(mode="gpu", backend=backend):
        embedding = model.fit_transform(rows)
    nearest = model.affinity_matrix_[-1, :-1].argmax()
    assert model.affinity_matrix_[-1, nearest] < 1e-25
    np.testing.assert_allclose(embedding[-1, 0], embedding[nearest, 0], rtol=0.5)


def test_lanczos_that_stalls_gives_way_to_the_whole_spectrum(backend, iterating, monkeypatch):
    monkeypatch.setattr(eigensolvers, "_MAX_RESTARTS", 0)
    Pair(PRECOMPUTED, backend, 1e-9).call("fit", KERNEL)


@pytest.mark.parametrize(
    ("given", "n_components"),
    [(KERNEL - 0.001, 2), (KERNEL[:4, :4], 3), (sparse.csr_matrix(KERNEL), 2)],
    ids=["negative", "too few rows", "no convergence"],
)
@pytest.mark.filterwarnings("ignore:k >= N")
def test_what_the_solvers_cannot_take_falls_back(
    given, n_components, backend, iterating, monkeypatch
):
    monkeypatch.setattr(eigensolvers, "_MAX_FILTERS", 1)
    ours, theirs = (clone(PRECOMPUTED).set_params(n_components=n_components) for _ in range(2))
    with profile(mode="gpu", backend=backend) as result:
        ours.fit(given)
    assert records(result) == {"SpectralEmbedding.fit cpu:unsupported-input": 1}
    assert_same(ours, theirs.fit(given), 1e-9)


@pytest.mark.parametrize(
    "spoil",
    [lambda E: -E, lambda E: E[:, ::-1], lambda E: E * 1.01, lambda E: E[:, [0, 0]]],
    ids=["signs", "order", "scale", "repeated"],
)
def test_verification_notices_a_wrong_embedding(spoil):
    theirs = SpectralEmbedding(random_state=0).fit(X)
    ours = copy.deepcopy(theirs)
    ours.embedding_ = spoil(ours.embedding_)
    assert judged(ours, theirs, X).outcome == "differs"


def test_verification_accepts_only_tied_neighbours():
    model, grid = SpectralEmbedding(random_state=0), X.round()
    theirs, tied, other = (clone(model).fit(grid + size * X[::-1]) for size in (0, 1e-9, 0.2))
    assert [judged(each, theirs, grid).outcome for each in (tied, other)] == ["as-good", "differs"]


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("parameters", "shape"),
    [({}, (1500, 10)), ({"affinity": "rbf"}, (1500, 10)), ({"n_neighbors": 10}, (20_000, 2))],
    ids=["default", "rbf", "plane"],
)
def test_many_rows_give_sklearns_embedding(parameters, shape):
    rows = np.random.default_rng(0).random(shape) * np.linspace(3, 2, shape[1])
    model = SpectralEmbedding(random_state=0, **parameters)
    Pair(model, "cupy", 1e-6, ignore=("affinity_matrix_",)).call("fit", rows)
