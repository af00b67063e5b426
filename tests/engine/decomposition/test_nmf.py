import numpy as np
import pandas as pd
import pytest
from memory_limit import memory_limit
from parity import Pair, assert_same, outcome, records
from releases import RELEASE
from scipy import sparse
from sklearn.decomposition import NMF
from traits import ITERATIVE_TOLERANCE
from verified import agreeing_on_the_gpu, judged

from pytest_gpuaccel import profile
from pytest_gpuaccel.engine.decomposition.nmf import coordinate_descent, estimator
from pytest_gpuaccel.engine.primitives import blocks

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
SOLVERS = ["cd", "mu"]


def data(n_rows=30, n_columns=9, dtype="float64", stored=1.0):
    rng = np.random.default_rng(0)
    X = rng.exponential(size=(n_rows, 4)) @ rng.exponential(size=(4, n_columns))
    return ((X + rng.random(X.shape)) * (rng.random(X.shape) < stored)).astype(dtype)


def fit_and_transform(model, X, backend):
    pair = Pair(model, backend, ITERATIVE_TOLERANCE[X.dtype.name])
    pair.call("fit_transform", X)
    pair.call("transform", X[:7])
    return pair


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("init", [None, "random", "nndsvd", "nndsvdar"])
@pytest.mark.parametrize("shape", [(30, 9), (9, 30)])
@pytest.mark.parametrize("seed", [0, np.random.RandomState(0)], ids=["seed", "generator"])
def test_every_start_gives_sklearns_factors(solver, init, shape, seed, backend):
    if RELEASE in ((1, 7), (1, 8)) and shape[0] < shape[1] and solver == "cd" and init != "random":
        pytest.skip("this release raises for its own start, which is not C-ordered")
    model = NMF(3, init=init, solver=solver, max_iter=11, random_state=seed)
    fit_and_transform(model, data(*shape), backend)


@pytest.mark.parametrize("n_components", ["auto", None, 12])
def test_any_number_of_components(n_components, backend):
    fit_and_transform(NMF(n_components, max_iter=5, random_state=0), data(), backend)


@pytest.mark.parametrize("beta", [-0.5, "itakura-saito", 0.5, "kullback-leibler", 1.5, 2, 2.5])
@pytest.mark.parametrize("dtype", ITERATIVE_TOLERANCE)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_every_loss_with_penalties(beta, dtype, form, backend, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1000)
    monkeypatch.setattr(estimator, "_STORED_VALUE_COST", 0)
    X = form(data(dtype=dtype, stored=1 if beta in (-0.5, "itakura-saito") else 0.7))
    penalties = {"alpha_W": 1e-3, "alpha_H": 2e-3, "l1_ratio": 0.3}
    model = NMF(3, solver="mu", beta_loss=beta, max_iter=10, random_state=0, **penalties)
    fit_and_transform(model, X, backend)


@pytest.mark.parametrize("options", [{}, {"shuffle": True}, {"solver": "mu"}], ids=str)
@pytest.mark.parametrize("form", [np.asarray, sparse.csc_matrix])
def test_it_stops_at_sklearns_iteration_with_its_draws(options, form, backend, monkeypatch):
    monkeypatch.setattr(estimator, "_STORED_VALUE_COST", 0)
    monkeypatch.setattr(coordinate_descent, "_SWEEP_WORK", 7)
    model = NMF(3, tol=0.01, alpha_W=0.01, random_state=np.random.RandomState(0), **options)
    pair = fit_and_transform(model, form(data(stored=0.7)), backend)
    assert 8 < pair.gpu.n_iter_ < 200


@pytest.mark.parametrize("solver", SOLVERS)
def test_given_factors_are_the_start_and_stay_as_they_were(solver, backend):
    given = {"W": data(30, 2), "H": data(2, 9)}
    pair = Pair(NMF(init="custom", solver=solver, max_iter=5), backend, 1e-9)
    pair.call("fit", data(), **given)
    pair.call("fit_transform", data(), **given)
    assert_same([*given.values()], [data(30, 2), data(2, 9)], 0)


@pytest.mark.parametrize("form", [np.asarray, np.float32, np.int8, sparse.csr_array, list])
def test_inverse_transform_multiplies_any_matrix(form, backend):
    pair = Pair(NMF(3, max_iter=2, random_state=0), backend, 1e-4)
    pair.call("fit", data(dtype="float32"))
    pair.call("inverse_transform", form(data(5, 3) - 2))


def test_transform_streams_its_rows_for_coordinate_descent(backend, device):
    X = data(600 if backend == "standin" else 300_000, 120)
    model = NMF(2, init="random", max_iter=3, random_state=0).fit(X[:30])
    expected = model.transform(X)
    with memory_limit(device, X.nbytes // 3), profile(mode="gpu", backend=backend) as result:
        assert_same(model.transform(X), expected, 1e-9)
    assert records(result) == {"NMF.transform gpu": 1}


@pytest.mark.parametrize(
    "call",
    [
        lambda: NMF(2).fit(data() - 1),
        lambda: NMF(2).fit(sparse.csr_array(data() - 1)),
        lambda: NMF(2, max_iter=2).fit(data()).transform(data() - 1),
        lambda: NMF(2, max_iter=2).fit(data()).transform(data(dtype="float32")),
        lambda: NMF(2, max_iter=2).fit(data()).inverse_transform(data()),
        lambda: NMF(2, beta_loss=1).fit(data()),
        lambda: NMF(2, solver="mu", beta_loss=0).fit(sparse.csr_array(data(stored=0.5))),
        lambda: NMF(12, init="nndsvd").fit(data()),
        lambda: NMF(2, init="custom").fit(data()),
        lambda: NMF(2, init="custom").fit(data(), W=data(30, 3), H=data(2, 9)),
        lambda: NMF(2, init="custom").fit(data(), W=data(30, 2) * 0, H=data(2, 9)),
    ],
)
def test_what_cannot_be_factored_gets_sklearns_exception(call, backend):
    expected, _ = outcome(call)
    with profile(mode="gpu", backend=backend):
        actual, _ = outcome(call)
    assert isinstance(expected, ValueError | TypeError)
    assert repr(actual) == repr(expected)


@pytest.mark.filterwarnings("ignore:When init!='custom'")
@pytest.mark.parametrize("mode", ["gpu", "predict"])
def test_the_calls_that_fall_back_are_foreseen(mode, backend):
    model = NMF(2, solver="mu", beta_loss=1, max_iter=2, random_state=0)
    with profile(mode=mode, backend=backend) as result:
        model.fit(data(), W=data(30, 2))
        model.transform(sparse.csc_array(data()))
        model.inverse_transform(pd.DataFrame(data(4, 2)))
    assert records(result) == {
        "NMF.fit cpu:unsupported-parameter": 1,
        "NMF.transform cpu:unsupported-input": 1,
        "NMF.inverse_transform cpu:unsupported-input": 1,
    }


def test_more_components_than_the_rank_pass_verification(backend):
    """Their start comes of singular vectors that are nothing but rounding."""
    with agreeing_on_the_gpu(backend):
        NMF(4, max_iter=20, random_state=0).fit_transform(np.tile(data(30, 2), 3))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("n_iter", [0, 1, 201])
def test_a_wrong_count_of_iterations_is_a_difference(solver, n_iter):
    ours, theirs = (NMF(2, solver=solver, random_state=0).fit(data()) for _ in range(2))
    ours.n_iter_ = n_iter
    found = judged(ours, theirs, data())
    assert (found.outcome, "n_iter_" in found.cause) == ("differs", True)


def test_an_unfinished_fit_is_a_difference():
    ours, theirs = (NMF(3, max_iter=n, random_state=0).fit(data()) for n in (10, 30))
    assert judged(ours, theirs, data()).outcome == "differs"


@pytest.mark.gpu
@pytest.mark.parametrize("options", [{}, {"solver": "mu"}, {"solver": "mu", "beta_loss": 1}])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_large_fit(options, form):
    model = NMF(33, max_iter=12, random_state=0, **options)
    fit_and_transform(model, form(data(3000, 600, stored=0.03)), "cupy")
