import copy

import numpy as np
import pytest
from parity import Pair, outcome
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.decomposition import PCA, TruncatedSVD
from traits import TOLERANCE
from verified import agreeing_on_the_gpu, judged, outcomes, verifying

from pytest_gpuaccel import profile

SOLVERS = ["auto", "full", "covariance_eigh", "arpack", "randomized"]


def data(n_rows, n_columns, dtype="float64"):
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.normal(size=(n_columns, n_columns)))[0]
    spread = np.maximum(8 * 0.7 ** np.arange(n_columns), 0.5)
    return (rng.normal(size=(n_rows, n_columns)) * spread @ rotation + 1).astype(dtype)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(300, 12), (60, 20), (15, 40), (520, 60), (30, 520)])
@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("dtype", TOLERANCE)
def test_every_solver_gives_sklearns_components_and_signs(solver, shape, whiten, dtype, backend):
    X = data(*shape, dtype)
    pair = Pair(PCA(4, svd_solver=solver, whiten=whiten, random_state=0), backend, TOLERANCE[dtype])
    if dtype == "float32" and solver == "covariance_eigh" and shape[1] > 500:
        # scikit-learn's is the mean of 490 rounding errors and 26 values.
        pair.ignore = ("noise_variance_",)
    reduced = pair.call("fit_transform", X)
    pair.call("transform", X)
    pair.call("inverse_transform", reduced)
    if shape[1] < 500:
        pair.call("score_samples", X)
        pair.call("score", X)


@pytest.mark.parametrize("n_components", [None, 0, 0.5, 0.95, "mle", 12, np.int64(2)])
@pytest.mark.parametrize("solver", ["auto", "full", "covariance_eigh"])
def test_every_way_to_choose_the_number_of_components(n_components, solver, backend):
    pair = Pair(PCA(n_components, svd_solver=solver), backend, 1e-8)
    pair.call("fit_transform", data(200, 12))
    pair.call("score_samples", data(200, 12))


def test_arpack_keeps_all_but_one_component_by_default(backend):
    Pair(PCA(svd_solver="arpack"), backend, 1e-8).call("fit", data(50, 6))


@pytest.mark.parametrize("normalizer", ["auto", "QR", "LU", "none"])
@pytest.mark.parametrize("n_iter", [0, 2])
def test_the_randomized_solver_repeats_sklearns_approximation(normalizer, n_iter, backend):
    X = np.random.default_rng(0).normal(size=(200, 50))  # a flat spectrum, approximated badly
    options = {
        "iterated_power": n_iter,
        "power_iteration_normalizer": normalizer,
        "n_oversamples": 3,
    }
    Pair(PCA(5, svd_solver="randomized", random_state=3, **options), backend, 1e-8).call("fit", X)


@pytest.mark.parametrize("load", [load_digits, load_breast_cancer])
@pytest.mark.parametrize("solver", ["auto", "full"])
def test_bundled_data_sets(load, solver, backend):
    Pair(PCA(10, svd_solver=solver), backend, 1e-8).call("fit_transform", load().data)


def test_the_full_solver_resolves_tiny_singular_values(backend):
    X = np.random.default_rng(0).normal(size=(300, 5)) * np.logspace(0, -11, 5)
    with profile(mode="gpu", backend=backend):
        ours = PCA(svd_solver="full").fit(X)
    theirs = PCA(svd_solver="full").fit(X)
    np.testing.assert_allclose(ours.singular_values_, theirs.singular_values_, rtol=1e-4)


@pytest.mark.parametrize(
    ("n_components", "solver", "shape"),
    [
        (9, "full", (20, 5)),
        ("mle", "auto", (4, 9)),
        (0.5, "randomized", (20, 5)),
        (5, "arpack", (20, 5)),
    ],
)
def test_an_impossible_number_of_components_gets_the_sklearn_exception(
    n_components, solver, shape, backend
):
    model = PCA(n_components, svd_solver=solver)
    expected, _ = outcome(lambda: model.fit(data(*shape)))
    with profile(mode="gpu", backend=backend):
        actual, _ = outcome(lambda: model.fit(data(*shape)))
    assert isinstance(expected, ValueError)
    assert repr(actual) == repr(expected)


@pytest.mark.parametrize(
    "model",
    [
        *(PCA(2, svd_solver=solver) for solver in SOLVERS),
        *(TruncatedSVD(2, algorithm=name) for name in ("arpack", "randomized")),
    ],
    ids=repr,
)
def test_fit_transform_uploads_its_input_once(model, backend):
    X = data(300, 20)
    with profile(mode="gpu", backend=backend) as result:
        clone(model).fit_transform(X)
    assert result.pct == 100
    assert X.nbytes <= result.transfers.bytes_to_gpu < 1.5 * X.nbytes


@pytest.mark.parametrize("n_components", [None, 3])
def test_the_digits_that_sklearn_loses_far_from_zero_are_no_difference(n_components, backend):
    rows = data(200, 5) / 8 + [1e5, 0, 0, 0, 0]
    with agreeing_on_the_gpu(backend):
        ours = PCA(n_components).fit(rows)
    theirs = clone(ours).fit(rows)
    for name in ("explained_variance_", "explained_variance_ratio_", "singular_values_"):
        wrong = copy.copy(ours)
        setattr(wrong, name, getattr(ours, name) * 1.001)
        assert judged(wrong, theirs, rows).outcome == "differs"


@pytest.mark.parametrize(
    "model",
    [TruncatedSVD(3, n_iter=2), PCA(3, svd_solver="randomized", iterated_power=2)],
    ids=["TruncatedSVD", "PCA"],
)
def test_the_digits_that_sklearn_loses_with_no_normaliser_are_no_difference(model, backend):
    rows = data(100, 20) * [1e4, *[1] * 19]
    with verifying(backend) as ledger:
        model.set_params(random_state=0, n_oversamples=3).fit(rows)
    assert outcomes(ledger) == ["as-good"]
