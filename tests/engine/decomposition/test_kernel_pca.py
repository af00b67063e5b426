import numpy as np
import pytest
from hard_data import KINDS, hard_data
from parity import Pair, assert_same, outcome, records
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import KernelPCA
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from traits import TOLERANCE
from verified import agreeing_on_the_gpu, judged

from pytest_gpuaccel import profile
from pytest_gpuaccel.engine.decomposition import kernel_eigensolvers
from pytest_gpuaccel.engine.primitives import blocks

KERNELS = ["linear", "poly", "rbf", "sigmoid", "cosine"]


def data(n_rows, n_columns=5, dtype="float64"):
    spread = np.linspace(0.3, 1, n_columns)
    return (np.random.default_rng(0).normal(size=(n_rows, n_columns)) * spread).astype(dtype)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("dtype", TOLERANCE)
def test_every_kernel_gives_sklearns_results(kernel, dtype, backend):
    model = KernelPCA(3, kernel=kernel, fit_inverse_transform=True, alpha=4)
    pair, X = Pair(model, backend, TOLERANCE[dtype]), data(50, dtype=dtype)
    pair.call("inverse_transform", pair.call("fit_transform", X[:40])[:7])
    pair.call("transform", X[40:])
    pair.call("transform", X[40:].astype(np.float64))


@pytest.mark.parametrize("kernel", ["linear", "rbf", "cosine"])
def test_rows_that_stay_sparse_go_in_blocks(kernel, backend, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2000)
    X = sparse.random(30, 600, density=0.01, format="csr", random_state=0)
    pair = Pair(KernelPCA(3, kernel=kernel, gamma=0.3), backend, 1e-8)
    pair.call("fit_transform", X)
    pair.call("transform", X[::-1])
    pair.call("transform", X[:9].toarray())


@pytest.mark.parametrize("solver", ["auto", "dense", "arpack", "randomized"])
@pytest.mark.parametrize("whole_rows", [0, 1024])
def test_every_solver_gives_sklearns_vectors_and_draws(solver, whole_rows, backend, monkeypatch):
    monkeypatch.setattr(kernel_eigensolvers, "WHOLE_KERNEL_ROWS", whole_rows)
    generator = np.random.RandomState(0)
    model = KernelPCA(4, kernel="poly", eigen_solver=solver, random_state=generator)
    Pair(model, backend, 1e-8).call("fit_transform", data(210))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_lanczos_converges_on_hard_data(kind, kernel, backend, monkeypatch):
    """The linear kernel has fewer dimensions than are asked for."""
    monkeypatch.setattr(kernel_eigensolvers, "WHOLE_KERNEL_ROWS", 0)
    monkeypatch.setattr(kernel_eigensolvers, "all_eigenpairs", None)
    X, _, _, rows = hard_data(kind, 150, 3)
    with agreeing_on_the_gpu(backend):
        KernelPCA(5, kernel=kernel).fit(X).transform(rows)


@pytest.mark.parametrize("options", [{}, {"n_components": 9, "remove_zero_eig": True}])
def test_components_without_variance_are_left_out(options, backend):
    pair = Pair(KernelPCA(**options), backend, 1e-8)
    assert pair.call("fit_transform", data(30)).shape == (30, 5)
    assert pair.call("fit_transform", np.ones((4, 5))).shape == (4, 0)
    pair.call("transform", data(3))


def test_a_float32_component_that_rounding_could_save_is_kept(backend):
    """scikit-learn's cut-off is 2e-7 of the largest eigenvalue."""
    directions = np.linalg.qr(data(30, 3) - data(30, 3).mean(axis=0))[0]
    X = (directions * np.sqrt([1, 1.9e-7, 1e-8])).astype(np.float32)
    with agreeing_on_the_gpu(backend):
        model = KernelPCA().fit(X)
    np.testing.assert_allclose(model.eigenvalues_, [1, 1.9e-7], rtol=1e-3)


def test_float32_rows_far_from_the_origin_are_projected(backend):
    X = (data(40, 2) / 10 + [40.7, 74]).astype(np.float32)
    with profile(mode="gpu", backend=backend):
        found = KernelPCA(2).fit_transform(X)
    assert_same(found, KernelPCA(2).fit_transform(np.float64(X)).astype(np.float32), 1e-5)


def test_an_inverse_that_float32_cannot_bear_gets_sklearns_outcome(backend):
    model, X = KernelPCA(2, fit_inverse_transform=True), 700 * data(60, dtype="float32")
    expected = outcome(lambda: clone(model).fit(X))
    with profile(mode="gpu", backend=backend) as result:
        actual = outcome(lambda: model.fit(X))
    assert (repr(actual), result.gpu_calls) == (repr(expected), 0)


def test_a_precomputed_kernel_is_left_as_it_was(backend):
    K = rbf_kernel(data(40))
    pair = Pair(KernelPCA(3, kernel="precomputed"), backend, 1e-8)
    pair.call("fit_transform", K[:30, :30])
    pair.call("transform", K[30:, :30])
    np.testing.assert_array_equal(K, rbf_kernel(data(40)))


@pytest.mark.parametrize(
    ("model", "X"),
    [
        (KernelPCA(kernel="sigmoid", gamma=2), data(30)),
        (KernelPCA(kernel="poly", degree=0.5, gamma=5), data(30)),
        (KernelPCA(kernel="precomputed"), data(30)),
        (KernelPCA(kernel="precomputed", fit_inverse_transform=True), np.eye(4)),
        (KernelPCA(fit_inverse_transform=True), sparse.csr_array(data(9))),
        (KernelPCA(2, fit_inverse_transform=True, alpha=0), data(30)),
    ],
    ids=["indefinite", "NaN", "not square", "no rows", "sparse", "singular"],
)
def test_what_cannot_be_fitted_gets_sklearns_exception(model, X, backend):
    expected, _ = outcome(lambda: model.fit(X))
    with profile(mode="gpu", backend=backend):
        actual, _ = outcome(lambda: model.fit(X))
    assert isinstance(expected, Exception)
    assert repr(actual) == repr(expected)


def test_an_asymmetric_kernel_falls_back(backend):
    K = np.tril(rbf_kernel(data(9)))
    with profile(mode="gpu", backend=backend) as result:
        KernelPCA(2, kernel="precomputed").fit(K)
    assert records(result) == {"KernelPCA.fit cpu:unsupported-input": 1}


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("copies", [False, True])
def test_rows_from_an_earlier_step_are_stored_on_the_host(form, copies, backend):
    model, X = make_pipeline(MaxAbsScaler(), KernelPCA(3, copy_X=copies)), form(data(30))
    expected = clone(model).fit(X)
    with profile(mode="gpu", backend=backend) as result:
        model.fit(X)
    assert result.pct == 100
    assert_same(model[1].X_fit_, expected[1].X_fit_, 1e-12)


def test_swapped_eigenvectors_are_a_difference():
    ours, theirs = (KernelPCA(3, kernel="rbf").fit(data(30)) for _ in range(2))
    ours.eigenvectors_ = ours.eigenvectors_[:, [0, 2, 1]]
    assert judged(ours, theirs, data(30)).outcome == "differs"


@pytest.mark.gpu
@pytest.mark.parametrize("n_components", [5, 40])
def test_lanczos_converges_on_a_large_kernel(n_components, monkeypatch):
    monkeypatch.setattr(kernel_eigensolvers, "all_eigenpairs", None)
    pair = Pair(KernelPCA(n_components, kernel="rbf", random_state=0), "cupy", 1e-7)
    pair.call("fit_transform", data(1500, 16))
    pair.call("transform", data(20_000, 16))
