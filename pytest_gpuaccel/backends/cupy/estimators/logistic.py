"""LogisticRegression: scikit-learn's L-BFGS steps, with the loss and its gradient on the GPU."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import optimize
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import check_classification_targets

from pytest_gpuaccel import sklearn_private
from pytest_gpuaccel.backends.cupy import linear
from pytest_gpuaccel.backends.cupy.job import FLOATS, Job, RefusedInput
from pytest_gpuaccel.backends.cupy.labels import label_sample, labels_out, number_labels
from pytest_gpuaccel.backends.cupy.numerics.host_blas import one_blas_thread
from pytest_gpuaccel.backends.cupy.numerics.log_loss import LogLoss
from pytest_gpuaccel.backends.cupy.numerics.scores import best_option
from pytest_gpuaccel.backends.cupy.support import Rule, Support
from pytest_gpuaccel.device.interface import DeviceArray, HostArray

# With these, the same data takes the same steps as in scikit-learn.
_LBFGS_OPTIONS = {"maxls": 50, "ftol": 64 * np.finfo(float).eps}
# Parameters whose other values are deprecated or clash, in ways that change with each release.
_DELICATE = ("penalty", "l1_ratio", "dual", "n_jobs", "multi_class")


def fit(job: Job, X: Any, y: Any, sample_weight: Any = None) -> None:
    model = job.model
    features, y = job.validate_with_target(X, y, dtype=FLOATS)
    classes, labels = _read_labels(y)
    X = job.load(features, None if sklearn_private.LBFGS_KEEPS_FLOAT32 else np.float64)
    weights = job.weights(sample_weight, X)
    if model.class_weight is not None:
        by_class = sklearn_private.class_weights(model.class_weight, classes, y, weights)
        weights = by_class[labels] * (1 if weights is None else weights)
    start = _starting_point(model, len(classes), X)
    _rehearse_parameters(model)

    loss = LogLoss(job.device, X, labels, weights)
    try:
        with one_blas_thread():
            solution, iterations = _minimise(model, loss, start)
    finally:
        loss.release()
    columns = X.shape[1]
    model.classes_ = classes
    model.n_iter_ = np.array([iterations], np.int32)
    model.coef_ = solution[:, :columns].astype(X.dtype, order="C")
    model.intercept_ = _intercepts(solution, columns).astype(X.dtype)


def decision_function(job: Job, X: Any) -> Any:
    scores = linear.map_rows(job, X, linear.linear_scores)
    return scores.reshape(-1) if scores.size == len(scores) else scores


def predict(job: Job, X: Any) -> Any:
    return labels_out(job, _predicted_labels(job, X))


def predict_proba(job: Job, X: Any) -> Any:
    return linear.map_rows(job, X, _probabilities)


def predict_log_proba(job: Job, X: Any) -> Any:
    return linear.map_rows(job, X, lambda job, X: job.device.xp.log(_probabilities(job, X)))


def score(job: Job, X: Any, y: Any, sample_weight: Any = None) -> float:
    return accuracy_score(y, _predicted_labels(job, X), sample_weight=sample_weight)


def _read_labels(y: HostArray) -> tuple[HostArray, HostArray]:
    classes, numbers = number_labels(y)
    sample = label_sample(y, classes)
    sklearn_private.call_from(LogisticRegression, check_classification_targets, sample)
    if len(classes) < 2:
        raise RefusedInput
    return classes, numbers


def _rehearse_parameters(model: Any) -> None:
    """Have scikit-learn give its own warnings and errors, on two rows that need no solving."""
    twin = LogisticRegression(C=model.C)
    delicate = {name: getattr(model, name) for name in _DELICATE if hasattr(twin, name)}
    if np.inf == model.C or any(value != getattr(twin, name) for name, value in delicate.items()):
        vars(twin).update(delicate)
        twin.fit(np.zeros((2, 1)), [0, 1])


def _starting_point(model: Any, classes: int, X: DeviceArray) -> HostArray:
    """One row for each score, with the intercept last."""
    shape = (1 if classes == 2 else classes, X.shape[1] + int(model.fit_intercept))
    if not (model.warm_start and hasattr(model, "coef_")):
        return np.zeros(shape, X.dtype)
    start = np.column_stack([model.coef_, model.intercept_]) if model.fit_intercept else model.coef_
    if start.shape != shape:
        raise RefusedInput
    return start.astype(X.dtype)


def _intercepts(parameters: HostArray, columns: int) -> HostArray:
    return parameters[:, columns] if parameters.shape[1] > columns else np.zeros(len(parameters))


def _minimise(model: Any, loss: LogLoss, start: HostArray) -> tuple[HostArray, int]:
    columns = start.shape[1] - int(model.fit_intercept)
    if not loss.total_weight:
        raise RefusedInput
    unpenalised = getattr(model, "penalty", "l2") is None
    strength = 0.0 if unpenalised else 1 / (model.C * loss.total_weight)

    def objective(flat: HostArray) -> tuple[float, HostArray]:
        parameters = flat.reshape(start.shape).astype(np.float64)
        slopes = parameters[:, :columns]
        value, by_slope, by_intercept = loss(slopes, _intercepts(parameters, columns))
        gradient = np.column_stack([by_slope + strength * slopes, by_intercept])
        penalty = strength / 2 * np.square(slopes).sum()
        return value + penalty, gradient[:, : start.shape[1]].ravel()

    options = {**_LBFGS_OPTIONS, "maxiter": model.max_iter, "gtol": model.tol}
    result = optimize.minimize(
        objective, start.ravel(), method="L-BFGS-B", jac=True, options=options
    )
    return result.x.reshape(start.shape), sklearn_private.lbfgs_iterations(result, model.max_iter)


def _predicted_labels(job: Job, X: Any) -> HostArray:
    model = job.model
    slopes = np.atleast_2d(model.coef_)
    bias = np.broadcast_to(model.intercept_, len(slopes))
    if len(slopes) == 1:  # the first class scores 0, and wins a tie
        slopes, bias = np.vstack([np.zeros_like(slopes), slopes]), np.append(0, bias)
    best = linear.map_rows(job.to_host, X, lambda job, X: best_option(job.device, X, slopes, bias))
    return np.take(model.classes_, best, axis=0)


def _probabilities(job: Job, X: DeviceArray) -> DeviceArray:
    xp = job.device.xp
    scores = linear.linear_scores(job, X)
    if scores.size == len(scores):
        positive = xp.exp(-xp.logaddexp(0, -scores.reshape(-1)))
        return xp.stack([1 - positive, positive], axis=1)
    # Classes down the first axis, where CuPy's reductions read adjacent values.
    scores = xp.ascontiguousarray(scores.T)
    scores -= scores.max(axis=0)
    xp.exp(scores, out=scores)
    scores /= scores.sum(axis=0)
    return xp.ascontiguousarray(scores.T)


_L2_HINT = "use an L2 penalty, the default, with solver='lbfgs'"

SUPPORTED = (
    Support(
        "LogisticRegression",
        {
            "fit": fit,
            "decision_function": decision_function,
            "predict": predict,
            "predict_proba": predict_proba,
            "predict_log_proba": predict_log_proba,
            "score": score,
        },
        (
            Rule(
                "penalty", lambda p: p in ("l1", "elasticnet"), "`'l1'`, `'elasticnet'`", _L2_HINT
            ),
            Rule(
                "l1_ratio",
                bool,
                "above 0",
                _L2_HINT,
                when=lambda model: (
                    getattr(model, "penalty", "deprecated") == "deprecated" and np.inf != model.C
                ),
            ),
            Rule("solver", lambda s: s != "lbfgs", "other than `'lbfgs'`", "use solver='lbfgs'"),
            Rule(
                "multi_class",
                lambda scheme: scheme in ("ovr", "multinomial"),
                "`'ovr'`, `'multinomial'`",
                "leave multi_class out; for one-versus-rest, use OneVsRestClassifier",
            ),
            linear.DENSE_COEFFICIENTS,
        ),
    ),
)
