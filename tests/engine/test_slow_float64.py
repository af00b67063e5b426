"""Where float64 is slow, float32 input is worked on in float32, and keeps the same tolerances.

The reference is scikit-learn on the same values in float64, since in float32 it is farther off.
"""

import numpy as np
import pytest
from parity import assert_same
from size_cases import on_gpu
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Lasso, LinearRegression, Ridge, RidgeClassifier, RidgeCV
from sklearn.mixture import GaussianMixture
from sklearn.svm import SVC, SVR

import pytest_gpuaccel
from pytest_gpuaccel.engine.primitives import centered, gaussians, gram
from pytest_gpuaccel.engine.svm import smo
from pytest_gpuaccel.errors import SettingError


@pytest.fixture(autouse=True)
def slow_float64(request, monkeypatch):
    if "backend" in request.fixturenames:
        monkeypatch.setattr(request.getfixturevalue("device"), "has_slow_float64", True)


def noting(monkeypatch, module, name):
    """Return the list of what the function returns."""
    function, results = getattr(module, name), []
    monkeypatch.setattr(
        module, name, lambda *given: results.append(function(*given)) or results[-1]
    )
    return results


def conditioned(rng, shape, ratio):
    rotation = np.linalg.qr(rng.normal(size=(shape[1],) * 2))[0]
    return rng.normal(size=shape) * np.geomspace(1, 1 / ratio, shape[1]) @ rotation


DATA = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "far from zero": lambda rng, shape: rng.normal(1e4, 1, shape),
    "correlated": lambda rng, shape: conditioned(rng, shape, 8),
    "ill-conditioned": lambda rng, shape: conditioned(rng, shape, 500),
    "ill-conditioned, off centre": lambda rng, shape: conditioned(rng, shape, 300) + 50,
    "scales": lambda rng, shape: rng.normal(size=shape) * np.logspace(-2, 2, shape[1]),
    "one-hot": lambda rng, shape: np.eye(shape[1] + 1)[
        rng.integers(shape[1] + 1, size=shape[0]), 1:
    ],
    "heavy tails": lambda rng, shape: rng.standard_t(1.5, shape),
}


def problem(kind, backend):
    rng = np.random.default_rng(0)
    X = DATA[kind](rng, (300_001, 40) if backend == "cupy" else (2501, 7)).astype(np.float32)
    signal = (X - X.mean(axis=0)) / X.std(axis=0) @ rng.normal(size=X.shape[1])
    return X, (signal + rng.normal(0, 0.01, len(X))).astype(np.float32)


@pytest.mark.parametrize("kind", DATA)
@pytest.mark.parametrize(
    ("model", "name"),
    [
        (LinearRegression(), "coef_"),
        (Ridge(1e-3), "coef_"),
        (PCA(svd_solver="full"), "explained_variance_"),
    ],
    ids=lambda each: type(each).__name__,
)
def test_fits_from_a_gram_matrix(model, name, kind, backend, monkeypatch):
    X, y = problem(kind, backend)
    grams = noting(monkeypatch, centered, "float32_gram")
    ours = getattr(on_gpu(backend, lambda: clone(model).fit(X, y)), name)
    theirs = getattr(clone(model).fit(X.astype(float), y.astype(float)), name)
    assert len(grams) == 1
    assert grams[0] is not None
    assert_same(ours.astype(float), theirs, 2e-4)
    if name == "explained_variance_":
        np.testing.assert_allclose(ours, theirs, rtol=2e-4)


@pytest.mark.parametrize("backend", ["standin"])  # a GPU's many rows average the errors out
def test_without_its_second_pass_an_ill_conditioned_fit_would_be_wrong(backend, monkeypatch):
    X, y = problem("ill-conditioned", backend)
    monkeypatch.setattr(gram, "_MAX_FURTHER_INFLATION", np.inf)
    ours = on_gpu(backend, lambda: Ridge(1e-3).fit(X, y)).coef_
    theirs = Ridge(1e-3).fit(X.astype(float), y.astype(float)).coef_
    assert abs(ours - theirs).max() > 2e-4 * abs(theirs).max()


@pytest.mark.parametrize("scale", [0, 1e-30, 1e-15, 1e25])
def test_a_column_whose_squares_leave_float32(scale, device):
    X = np.random.default_rng(0).normal(size=(600, 3)).astype(np.float32)
    X[:, 1] *= np.float32(scale)
    found = device.download(
        centered.CenteredData(device, device.upload(X), center=False, allows_float32=True).gram()[0]
    )
    np.testing.assert_allclose(found, X.astype(float).T @ X.astype(float), rtol=1e-3, atol=0)


@pytest.mark.parametrize(
    ("model", "method"),
    [(Lasso(1e-3, tol=1e-8), "predict"), (LinearDiscriminantAnalysis(), "predict_proba")],
)
def test_a_repeated_and_a_constant_column(model, method, backend):
    X, y = problem("normal", backend)
    X, y = np.column_stack([X, X[:, 0], np.full(len(X), np.float32(3.3))]), y > 0
    ours = on_gpu(backend, lambda: getattr(clone(model).fit(X, y), method)(X[:99]))
    theirs = clone(model).fit(np.delete(X, -1, 1).astype(float), y)
    assert_same(ours.astype(float), getattr(theirs, method)(X[:99, :-1]).astype(float), 2e-4)


@pytest.mark.parametrize("scale", [1, 100, 1e4])
@pytest.mark.parametrize("last", ["a copy", "a total", "the last category"])
@pytest.mark.parametrize("model", [Ridge(), RidgeClassifier()], ids=str)
def test_columns_that_depend_on_each_other(model, last, scale, backend, device):
    rng = np.random.default_rng(0)
    A = (
        np.eye(4)[rng.integers(4, size=3000), 1:]
        if "category" in last
        else rng.integers(9, size=(3000, 3))
    )
    other = {"a copy": A[:, 0], "a total": A.sum(axis=1)}.get(last, 1 - A.sum(axis=1))
    X, y = (
        np.column_stack([A, other]).astype(np.float32) * np.float32(scale),
        A[:, 0] + rng.normal(size=3000) > 1,
    )
    ours = on_gpu(backend, lambda: clone(model).fit(X, y)).coef_
    device.has_slow_float64 = False
    np.testing.assert_array_equal(ours, on_gpu(backend, lambda: clone(model).fit(X, y)).coef_)


@pytest.mark.parametrize("sentinel", [9999, 1e5])
def test_leaving_out_a_row_of_high_leverage(sentinel, backend):
    rng = np.random.default_rng(1)
    X = np.vstack([rng.normal(size=(6000, 4)), np.full(4, sentinel)]).astype(np.float32)
    y = (X @ [1, 2, -1, 0.5] + rng.normal(size=len(X))).astype(np.float32)
    ours = on_gpu(backend, lambda: RidgeCV().fit(X, y))
    theirs = RidgeCV(gcv_mode="svd").fit(X.astype(float), y.astype(float))
    assert ours.alpha_ == theirs.alpha_
    np.testing.assert_allclose(ours.best_score_, theirs.best_score_, rtol=2e-4)


def test_a_tied_covariance_of_clusters_that_are_far_apart(backend):
    X = np.random.default_rng(0).normal(size=(6000, 3)).astype(np.float32)
    X[::2] += 1000
    model = GaussianMixture(2, covariance_type="tied", random_state=0)
    ours = on_gpu(backend, lambda: clone(model).fit(X)).covariances_
    assert_same(ours.astype(float), model.fit(X.astype(float)).covariances_, 5e-3)


@pytest.mark.filterwarnings("ignore:Best performing initialization")
@pytest.mark.parametrize("covariance_type", ["full", "tied"])
@pytest.mark.parametrize(("ratio", "offset"), [(1, 0), (1, 1e3), (300, 0)])
def test_mixtures(covariance_type, ratio, offset, backend, monkeypatch):
    rng = np.random.default_rng(0)
    centers = offset + np.array([[0, 0, 0], [30, 0, 5]])
    X = np.vstack([conditioned(rng, (700, 3), ratio) + each for each in centers]).astype(np.float32)
    model = GaussianMixture(2, covariance_type=covariance_type, max_iter=3, tol=0, random_state=0)
    grams = noting(monkeypatch, gaussians, "float32_gram")
    ours = on_gpu(backend, lambda: clone(model).fit(X))
    theirs = model.fit(X.astype(float))
    assert [each is not None for each in grams] == [True] * 4 * (covariance_type == "full")
    assert_same(ours.precisions_cholesky_.astype(float), theirs.precisions_cholesky_, 2e-4)
    scores = on_gpu(backend, lambda: ours.score_samples(X))
    assert_same(scores.astype(float), theirs.score_samples(X), 5e-3)


@pytest.mark.parametrize(
    ("model", "is_refined"),
    [(SVC(), False), (SVR(), False), (SVC(C=1000, gamma=0.01), True), (SVC(tol=1e-6), True)],
    ids=str,
)
def test_an_svm_meets_tol_by_gradients_in_float64(model, is_refined, backend, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(1000, 1, (3000 if backend == "cupy" else 70, 5)).astype(np.float32)
    y = np.sign(X[:, 0] - X[:, 1] + rng.normal(size=len(X)))
    if backend != "cupy":
        monkeypatch.setattr(smo, "WORKING_SET", 64)
    refinements = noting(monkeypatch, smo, "recompute_gradients")
    ours = on_gpu(backend, lambda: clone(model).fit(X, y))
    assert bool(refinements) == is_refined
    theirs = clone(model).set_params(tol=1e-7).fit(X, y)
    method = "predict" if isinstance(model, SVR) else "decision_function"
    gap = abs(getattr(ours, method)(X) - getattr(theirs, method)(X)).max()
    assert gap < 10 * model.tol


def test_kmeans_far_from_zero(backend):
    X, _ = problem("far from zero", backend)
    X[::2, 0] += 20
    model = KMeans(2, init=X[:2])
    ours = on_gpu(backend, lambda: clone(model).fit(X))
    theirs = model.fit(X.astype(float))
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, rtol=1e-7)


def test_a_bad_setting_is_named(monkeypatch):
    monkeypatch.setenv("GPUACCEL_FLOAT64", "yes")
    with pytest.raises(SettingError, match=r"GPUACCEL_FLOAT64.*slow"):
        pytest_gpuaccel.install(mode="predict")
