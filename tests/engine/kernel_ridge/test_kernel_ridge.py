import copy

import numpy as np
import pytest
from hard_data import hard_data
from parity import Pair, assert_same, outcome, peak_bytes, records
from scipy import sparse
from size_cases import on_gpu
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel
from verified import agreeing_on_the_gpu, judged, outcomes, verifying

from pytest_gpuaccel import profile
from pytest_gpuaccel.engine.kernel_ridge import solvers
from pytest_gpuaccel.engine.metrics.expansion import KERNEL_NAMES
from pytest_gpuaccel.engine.primitives import cholesky

X, y, _, ROWS = hard_data("imbalance", 41, 4, held_out=9)
Y = np.column_stack([y, y**2, -y])
WEIGHTS = np.arange(len(X)) % 4 / 2


@pytest.mark.parametrize("kernel", KERNEL_NAMES)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-9), ("float32", 2e-3)])
def test_each_kernel_gives_sklearns_fit(kernel, dtype, tolerance, backend):
    """The sigmoid and additive kernels are not positive definite, which scikit-learn warns of."""
    pair = Pair(KernelRidge(0.1, kernel=kernel, gamma=0.3, degree=2), backend, tolerance)
    pair.call("fit", X.astype(dtype), y.astype(dtype))
    pair.call("predict", ROWS.astype(dtype))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("alpha", [0.5, [2, 0.5, 2]], ids=str)
@pytest.mark.parametrize("weights", [None, 2.5, WEIGHTS], ids=["none", "one", "each"])
def test_several_targets_with_their_alphas_and_weights(kernel, alpha, weights, backend):
    pair = Pair(KernelRidge(alpha, kernel=kernel), backend, 1e-9)
    pair.call("fit", X, Y, weights)
    pair.call("score", X, Y)


@pytest.mark.parametrize("alpha", [1.0, -0.0])
def test_a_precomputed_matrix_need_not_be_symmetric(alpha, backend):
    matrix = rbf_kernel(X, gamma=0.1) + np.tri(len(X), k=-1) - 0.1 * np.eye(len(X))
    pair = Pair(KernelRidge(alpha, kernel="precomputed"), backend, 1e-8)
    pair.call("fit", matrix, y)
    pair.call("predict", rbf_kernel(ROWS, X))


@pytest.mark.parametrize("kernel", ["cosine", "laplacian", "linear", "rbf"])
def test_rows_that_stay_sparse(kernel, backend):
    rows = sparse.random(41, 900, 0.01, "csr", random_state=0)
    pair = Pair(KernelRidge(kernel=kernel), backend, 1e-9)
    pair.call("fit", rows, y)
    for given in (rows[:9], rows[:9].toarray()):
        pair.call("predict", given)


def test_a_singular_system_gets_the_warning_and_the_least_squares_fit(backend):
    model = KernelRidge(0)
    _, warned = on_gpu(backend, lambda: outcome(lambda: model.fit(X, y)))
    assert [text.split()[0] for _, text in warned] == ["Singular"]
    assert_same(model.predict(ROWS), ROWS @ np.linalg.lstsq(X, y, rcond=None)[0], 1e-10)


@pytest.mark.parametrize(
    ("model", "weights"),
    [
        (KernelRidge([0, 1, 2], kernel="additive_chi2"), None),
        (KernelRidge([1, 2]), None),
        (KernelRidge(), -WEIGHTS),
        (KernelRidge(kernel="poly", coef0=-9, degree=1.5), None),
        (KernelRidge(kernel="precomputed"), None),
    ],
    ids=["singular", "alphas", "negative weights", "NaN", "not square"],
)
def test_what_cannot_be_solved_is_left_to_sklearn(model, weights, backend):
    expected, _ = outcome(lambda: copy.copy(model).fit(X, Y, weights))
    with profile(mode="gpu", backend=backend) as result:
        actual, _ = outcome(lambda: model.fit(X, Y, weights))
    assert (repr(actual), result.gpu_calls) == (repr(expected), 0)


@pytest.mark.parametrize("alpha", [1, 1e-7])
def test_a_linear_kernel_on_few_columns_needs_no_kernel_matrix(alpha, backend):
    rows, values, _, held_out = hard_data("imbalance", 2000, 4)
    model = KernelRidge(alpha)
    assert peak_bytes(lambda: model.fit(rows, values), backend) < 20 * rows.nbytes
    expected = Ridge(alpha, fit_intercept=False).fit(rows, values).predict(held_out)
    assert_same(model.predict(held_out), expected, 1e-12 / alpha)


def test_too_small_an_alpha_goes_through_the_kernel_matrix(backend, monkeypatch):
    monkeypatch.setattr(solvers, "_MAX_CONDITION", 1.0)
    Pair(KernelRidge(), backend, 1e-10).call("fit", X, y)


def test_where_float64_is_slow_float32_input_stays_so(backend, device, monkeypatch):
    monkeypatch.setattr(device, "has_slow_float64", True)
    for kernel in ("linear", "rbf"):
        pair = Pair(KernelRidge(kernel=kernel), backend, 2e-4)
        pair.call("fit", X.astype(np.float32), y.astype(np.float32))
        pair.call("predict", ROWS.astype(np.float32))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_rounding_that_the_system_magnifies_is_as_good(backend):
    rows, values = (X + 9).astype(np.float32), y.astype(np.float32)
    with verifying(backend) as ledger:
        KernelRidge(0.1).fit(rows, values).predict(rows)
    assert outcomes(ledger) == ["as-good"] * 2


@pytest.mark.parametrize("is_slow", [False, True], ids=["fast float64", "slow float64"])
@pytest.mark.parametrize("target_dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("load", "model"),
    [
        (load_wine, KernelRidge(kernel="poly")),
        (load_wine, KernelRidge(0)),
        (load_breast_cancer, KernelRidge()),
    ],
    ids=["kernel matrix", "least squares", "columns"],
)
def test_what_float32_cannot_bear_gets_sklearns_model_and_warning(
    load, model, target_dtype, is_slow, backend, device, monkeypatch
):
    monkeypatch.setattr(device, "has_slow_float64", is_slow)
    rows, values = load(return_X_y=True)
    given = rows[::4].astype(np.float32), values[::4].astype(target_dtype)
    expected, expected_warnings = outcome(lambda: copy.copy(model).fit(*given))
    with profile(mode="gpu", backend=backend) as result:
        actual, warned = outcome(lambda: copy.copy(model).fit(*given))
    assert records(result) == {"KernelRidge.fit cpu:unsupported-input": 1}
    assert warned == expected_warnings
    assert_same(actual.dual_coef_, expected.dual_coef_, 0)


@pytest.mark.filterwarnings("ignore:.*(ill-conditioned|Singular matrix)")
@pytest.mark.parametrize("load", [load_wine, load_breast_cancer])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_model_of_float32s_rounding_gets_sklearns_predictions(load, form, backend):
    rows, values = load(return_X_y=True)
    narrow = form(rows[:150].astype(np.float32))
    model = KernelRidge().fit(narrow, values[:150] * 1.0)
    with profile(mode="gpu", backend=backend) as result:
        found = model.predict(narrow)
    assert records(result) == {"KernelRidge.predict cpu:unsupported-input": 1}
    assert_same(found, model.predict(narrow), 0)
    assert_same(on_gpu(backend, lambda: model.predict(rows)), model.predict(rows), 1e-6)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_a_model_that_the_gpu_has_fitted_predicts_there(kernel, backend):
    rng, n_fitted = np.random.default_rng(0), 0
    rows, noise = rng.normal(1, size=(90, 3)).astype(np.float32), rng.normal(size=90)
    for alpha in np.geomspace(1e-7, 1e3, 31):
        with profile(mode="gpu", backend=backend) as result:
            model, _ = outcome(
                lambda alpha=alpha: KernelRidge(alpha, kernel=kernel).fit(rows, noise)
            )
        if result.gpu_calls:
            n_fitted += 1
            on_gpu(backend, lambda model=model: model.predict(rows))
    assert n_fitted > 9


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_small_alpha_alone_is_no_reason_to_fall_back(kernel, backend):
    rows = np.random.default_rng(0).normal(size=(20, 30)).astype(np.float32)
    Pair(KernelRidge(1e-9, kernel=kernel), backend, 1e-4).call("fit", rows, rows[:, 0])


def test_exact_coefficients_that_float32_ruins_are_a_difference():
    rows, values = (each[::2].astype(np.float32) for each in load_breast_cancer(return_X_y=True))
    theirs, _ = outcome(lambda: KernelRidge().fit(rows, values))
    ours = copy.copy(theirs)
    ours.dual_coef_ = KernelRidge().fit(np.float64(rows), values).dual_coef_.astype(np.float32)
    assert judged(ours, theirs, rows, values).outcome == "differs"


@pytest.mark.parametrize("kernel", ["rbf", "sigmoid"])
def test_several_targets_are_solved_together(kernel, backend):
    """The sigmoid kernel is not positive definite."""
    Pair(KernelRidge(0.1, kernel=kernel, gamma=0.3), backend, 1e-9).call("fit", X, Y)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_positive_definite_system_is_solved_from_its_upper_triangle(dtype, device):
    rng = np.random.default_rng(0)
    root, targets = rng.normal(size=(301, 600)), rng.normal(size=(2, 301))
    given = (device.upload(each.astype(dtype)) for each in (np.triu(root @ root.T), targets))
    found = device.download(cholesky.solve(device, *given).solution)
    expected = np.linalg.solve(root @ root.T, targets.T).T.astype(dtype)
    assert_same(600 * found, 600 * expected, 200 * np.finfo(dtype).eps)


def test_a_fit_with_another_alpha_is_a_difference():
    ours, theirs = (KernelRidge(alpha, kernel="rbf").fit(X, y) for alpha in (1.001, 1))
    assert judged(ours.set_params(alpha=1), theirs, X, y).outcome == "differs"


def test_a_callable_kernel_falls_back(backend):
    with profile(mode="gpu", backend=backend) as result:
        KernelRidge(kernel=np.dot).fit(X[:3], y[:3])
    assert records(result) == {"KernelRidge.fit cpu:unsupported-parameter": 1}


@pytest.mark.gpu
@pytest.mark.parametrize(("kernel", "dtype"), [("rbf", "f4"), ("rbf", "f8"), ("linear", "f8")])
def test_many_rows(kernel, dtype):
    rows, values, _, held_out = hard_data("imbalance", 2501, 9, dtype=dtype, held_out=9001)
    with agreeing_on_the_gpu("cupy"):
        KernelRidge(kernel=kernel).fit(rows, values.astype(dtype)).predict(held_out)


@pytest.mark.gpu
def test_a_failure_late_in_the_factorisation_is_noticed():
    diagonal = np.r_[np.ones(700), -3, np.ones(99)]
    Pair(KernelRidge(kernel="precomputed"), "cupy", 1e-10).call("fit", np.diag(diagonal), diagonal)
