"""The optimiser on the device takes the steps of SciPy's."""

from unittest import mock

import numpy as np
import pytest
from parity import Pair
from scipy import optimize, sparse
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.neural_network import MLPClassifier

from pytest_gpuaccel.engine.primitives import lbfgs


def rosenbrock(x):
    return optimize.rosen(x), optimize.rosen_der(x)


def wavy(x):
    return (x**2 / 50 + np.sin(3 * x)).sum(), x / 25 + 3 * np.cos(3 * x)


def kinked(x):
    return np.sqrt(1e-4 + x**2).sum(), x / np.sqrt(1e-4 + x**2)


def far_well(x):
    return np.log1p((x - 300) ** 2).sum(), 2 * (x - 300) / (1 + (x - 300) ** 2)


def steep(x):
    return np.cosh(9 * x).sum() / 1e6, 9 * np.sinh(9 * x) / 1e6


def both_results(device, function, start, options):
    def run(minimize):
        visited = []
        return minimize(lambda x: (visited.append(x.copy()), function(x))[1]), visited

    def ours(noting):
        def objective(x):
            value, gradient = noting(device.download(x))
            return device.upload(np.array([value]))[0], device.upload(gradient)

        return lbfgs.minimize(device, objective, start, options)

    def theirs(noting):
        given = options._asdict()
        return optimize.minimize(noting, start, method="L-BFGS-B", jac=True, options=given)

    return run(ours), run(theirs)


@pytest.mark.parametrize("function", [rosenbrock, wavy, kinked, far_well, steep])
@pytest.mark.parametrize("seed", range(8))
def test_it_tries_scipys_points(function, seed, device):
    start = np.random.default_rng(seed).normal(size=2 + seed) * 10.0 ** (seed % 3 - 2) + 1
    options = lbfgs.Options(maxiter=14, gtol=1e-5, ftol=1e-9, maxls=50)
    (ours, visited), (theirs, expected) = both_results(device, function, start, options)
    # SciPy remembers its last value, where a search returns to the same point.
    distinct = [x for x, last in zip(visited, [None, *visited], strict=False) if (x != last).any()]
    np.testing.assert_allclose(distinct, expected, rtol=1e-5, atol=1e-5)
    assert (ours.nit, ours.status, ours.success) == (theirs.nit, theirs.status, theirs.success)
    assert ours.fun == pytest.approx(theirs.fun, rel=1e-5, abs=1e-8)


@pytest.mark.parametrize(
    ("function", "limits", "status"),
    [
        (lambda x: (0.0, x * 0), {}, 0),
        (rosenbrock, {"maxiter": 0}, 1),
        (rosenbrock, {"maxiter": 3}, 1),
        (rosenbrock, {"maxfun": 3}, 1),
        (lambda x: (x @ x, -x), {}, 2),
        # Its gradient is wrong near the minimum, so it first tries again with no history.
        (lambda x: (((x - 9) ** 4).sum(), 4 * (x - 9) ** 3 * np.sign(7 - x[0])), {}, 2),
    ],
)
def test_it_ends_in_scipys_words(function, limits, status, device):
    options = lbfgs.Options(maxiter=50, gtol=1e-5, maxls=4)._replace(**limits)
    (ours, _), (theirs, _) = both_results(device, function, np.arange(3.0), options)
    assert (ours.status, ours.nit, ours.message) == (status, theirs.nit, theirs.message)
    np.testing.assert_allclose(ours.x, theirs.x)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(),
        LogisticRegression(fit_intercept=False, class_weight="balanced", max_iter=3),
        LogisticRegressionCV(Cs=[1, 30], cv=2, scoring="neg_log_loss", max_iter=5),
        MLPClassifier((5, 3), solver="lbfgs", max_iter=5, random_state=0),
        MLPClassifier(4, "tanh", solver="lbfgs", alpha=3, max_fun=3, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-6), ("float32", 5e-3)])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_estimators_get_sklearns_fits_and_warnings(
    model, form, dtype, tolerance, n_classes, backend, monkeypatch
):
    monkeypatch.setattr(lbfgs, "MAX_HOST_PARAMETERS", 0)
    X = np.random.default_rng(0).normal(size=(60, 5)).astype(dtype)
    y = (X[:, 0] > 0) + (X[:, 1] + X[:, 2] > 1) * (n_classes - 2)
    with mock.patch.object(lbfgs, "minimize", wraps=lbfgs.minimize) as minimize:
        Pair(model, backend, tolerance).call("fit", form(X), y)
    assert minimize.called
