import numpy as np
from hard_data import hard_data
from kernel_forms import PRECISIONS, checks
from parity import Pair, assert_same_on_new_rows
from scipy import sparse
from scipy.special import softmax
from sklearn.linear_model import ElasticNet, ElasticNetCV
from sklearn.metrics import log_loss

from pytest_gpuaccel.engine.linear_model.log_loss import LogLoss, StackedLogLoss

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
        loss, point = LogLoss(device, device.upload(X), y, weights), np.c_[coef, intercepts]
        on_device = map(device.download, loss.on_device(device.upload(point)))
        for value, gradient in (loss.of_flat(point.shape, point.ravel()), on_device):
            for ours, theirs in (
                (value, expected[0]),
                (gradient.ravel(), np.c_[expected[1:]].ravel()),
            ):
                np.testing.assert_allclose(ours, theirs, rtol=0, atol=TOLERANCE[dtype])
        # The same model, after one with other parameters and weights.
        shares = weights / weights.sum()
        stacked = StackedLogLoss(device, device.upload(X), y, np.stack([shares[::-1], shares]))
        values, gradients = stacked(np.stack([-point, point]))
        for ours, theirs in ((values[1], expected[0]), (gradients[1], np.c_[expected[1:]])):
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=TOLERANCE[dtype])


@checks("descend_paths")
def paths_of_more_columns_than_threads(backend, device):
    X, y, _, _ = hard_data("imbalance", 60, 270)
    for selection in ("cyclic", "random"):
        model = ElasticNetCV(l1_ratio=[0.7, 1], alphas=[2, 1], cv=2, tol=1e-2, random_state=0)
        Pair(model.set_params(selection=selection), backend, 1e-9).call("fit", X, y)


@checks("fista_step")
def fista_steps(backend, device):
    X, y, _, rows = hard_data("imbalance", 30, 1111)
    # Sparse rows are centred by sums over all the blocks.
    given = "predict", sparse.csr_array(X), y, rows
    fitted = assert_same_on_new_rows(ElasticNet(1.5, tol=1e-7), backend, 1e-4, *given)
    assert np.count_nonzero(fitted.coef_) > 3
    assert fitted.n_iter_ < 100
