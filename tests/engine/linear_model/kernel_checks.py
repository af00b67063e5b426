import numpy as np
from hard_data import hard_data
from kernel_forms import PRECISIONS, checks
from parity import assert_same_on_new_rows
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import ElasticNet
from sklearn.metrics import log_loss

from pytest_gpuaccel.engine.linear_model.log_loss import LogLoss

TOLERANCE = {"float32": 2e-4, "float64": 1e-9}


@checks("logistic_residuals", dtypes=PRECISIONS)
def logistic_gradients(backend, device, dtype):
    for scores, classes in ((1, 2), (5, 5)):
        X, _, y, _ = hard_data("imbalance", 301, 4, classes=classes, dtype=dtype)
        rng, weights = np.random.default_rng(0), np.arange(len(X)) % 4 + 0.5
        coef, intercepts = rng.normal(size=(scores, 4)), rng.normal(size=scores)
        raw = np.c_[np.zeros((len(X), classes - scores)), X @ coef.T + intercepts]
        probabilities = softmax(raw, axis=1)
        residuals = (probabilities - np.eye(classes)[y]).T[-scores:] * weights / weights.sum()
        expected = (
            log_loss(y, probabilities, sample_weight=weights),
            residuals @ X,
            residuals.sum(axis=1),
        )
        found = LogLoss(device, device.upload(X), y, weights)(coef, intercepts)
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=TOLERANCE[dtype])


@checks("fista_step")
def fista_steps(backend, device):
    X, y, _, rows = hard_data("imbalance", 30, 1111)
    # Sparse rows are centred by sums over all the blocks.
    given = "predict", sparse.csr_array(X), y, rows
    fitted = assert_same_on_new_rows(ElasticNet(1.5, tol=1e-7), backend, 1e-4, *given)
    assert np.count_nonzero(fitted.coef_) > 3
    assert fitted.n_iter_ < 100
