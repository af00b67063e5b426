"""The log loss's kernel against NumPy, at sizes that cross its strides."""

import numpy as np
import pytest
from scipy.special import expit, logsumexp
from standin import NumpyDevice

from pytest_gpuaccel.backends.registry import find_backend
from pytest_gpuaccel.engine.linear_model.log_loss import LogLoss

SHAPES = [(1, 1), (33, 7), (257, 129), (5, 3000), (400_003, 3)]


def logistic_residuals(
    scores,
    intercepts,
    labels,
    weights,
    n_models,
    n_scores,
    n_samples,
    total_weight,
    n_partials,
    partials,
):
    """Do the kernel's work in NumPy, for one model."""
    assert n_models == 1
    raw = (scores + intercepts[:, None]).astype(np.float64)
    weight = (np.ones(n_samples) if weights is None else weights) / total_weight
    if n_scores == 1:
        loss, residuals = np.logaddexp(0, np.where(labels, -raw[0], raw[0])), expit(raw) - labels
    else:
        log_probabilities = raw - logsumexp(raw, axis=0)
        loss = -log_probabilities[labels, np.arange(n_samples)]
        residuals = np.exp(log_probabilities) - (np.arange(n_scores)[:, None] == labels)
    scores[:] = weight * residuals
    partials[:] = 0
    partials[0, 0] = weight @ loss, *scores.sum(axis=1, dtype=np.float64)


@pytest.mark.parametrize("n_scores", [1, 5])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("where", "shape"),
    [
        ("emulator", (257, 11)),
        *(pytest.param("gpu", shape, marks=pytest.mark.gpu) for shape in SHAPES),
    ],
    ids=str,
)
def test_logistic_residuals(where, shape, dtype, n_scores):
    device = (
        find_backend("cupy")._started_device()
        if where == "gpu"
        else NumpyDevice(with_numpy_kernels=False)
    )
    reference = NumpyDevice()
    reference.numpy_kernels["logistic_residuals"] = logistic_residuals
    X = np.random.default_rng(0).normal(size=shape).astype(dtype)
    weights = np.random.default_rng(1).uniform(0.1, 2, len(X))
    rng = np.random.default_rng(2)
    labels = rng.integers(0, max(n_scores, 2), len(X))
    model = rng.normal(size=(n_scores, X.shape[1])) / X.shape[1] ** 0.5, rng.normal(size=n_scores)
    tolerance = 1e-4 if dtype == "float32" else 1e-11
    point = np.column_stack(model)
    losses = [LogLoss(d, d.upload(X), labels, weights) for d in (device, reference)]
    results = [loss.of_flat(point.shape, point.ravel()) for loss in losses]
    for actual, expected in zip(*results, strict=True):
        atol = tolerance * max(np.abs(expected).max(), 1)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=atol)
