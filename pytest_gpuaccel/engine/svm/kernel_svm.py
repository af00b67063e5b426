"""SVC and SVR: their arguments, their attributes and their predictions."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.job import FLOATS, Features, Job
from pytest_gpuaccel.engine.labels import output_labels
from pytest_gpuaccel.engine.metrics import r2
from pytest_gpuaccel.engine.parameters import CLASS_WEIGHT, NUMBER, SEED, Parameters
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.primitives.sparse import Matrix
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec, FallbackRule
from pytest_gpuaccel.engine.svm import _sklearn, dual, training, verification
from pytest_gpuaccel.engine.svm.decisions import Decider
from pytest_gpuaccel.engine.svm.similarity import KernelFunction, RowCache
from pytest_gpuaccel.engine.verification.comparison import Verifier

_UNLIMITED = np.iinfo(np.int64).max


def fit(job: Job, X: Any, y: Any, sample_weight: Any = None) -> None:
    model = job.model
    features, y = job.validate_with_target(
        X, y, dtype=FLOATS, accept_sparse="csr", accept_large_sparse=False
    )
    X = job.load(features, np.float64)
    if model.kernel == "precomputed" and (features.is_sparse or X.shape[0] != X.shape[1]):
        raise RefusedInput
    function = KernelFunction(model.kernel, _gamma(job, X), model.coef0, model.degree)

    def train(y: HostArray, weights: HostArray, seed: int | None) -> _sklearn.LibsvmFit:
        if weights.ndim != 1 or not weights.flags.c_contiguous:
            raise RefusedInput
        weights = weights if len(weights) else np.ones(len(y))
        rows = np.flatnonzero(weights > 0)
        most_steps = _UNLIMITED if model.max_iter == -1 else int(model.max_iter)
        cache = RowCache(job.device, function, X, model.cache_size)
        solve = partial(dual.solve, cache, tolerance=model.tol, most_steps=most_steps)
        with np.errstate(all="ignore"):
            machine = _train(model, solve, rows, y, weights, seed)
        if not all(np.isfinite(each).all() for each in (machine.coefficients, machine.intercepts)):
            raise RefusedInput
        return _sklearn.LibsvmFit(
            # libsvm numbers them among the rows that have a weight.
            np.searchsorted(rows, machine.support).astype(np.int32),
            _support_vectors(job, features, X, machine.support),
            machine.counts.astype(np.int32),
            machine.coefficients,
            machine.intercepts,
            machine.sigmoids,
            machine.steps.astype(np.intc),
            timed_out=machine.most_steps >= most_steps,
        )

    with job.features_kept():
        arguments = X.shape, y, sample_weight, function.gamma, job.generator()
        _sklearn.fit_libsvm_with(train, model, *arguments)


def decision_function(job: Job, X: Any) -> Any:
    model, decider = job.model, Decider(job, X)
    if len(model.classes_) == 2:
        return decider.map(lambda decisions: -decisions.reshape(-1))
    if model.decision_function_shape != "ovr":
        return decider.map(lambda decisions: decisions)
    if decider.classes != len(model.classes_):
        raise RefusedInput
    return decider.map(lambda decisions: decider.tally(decisions, scored=True)[1])


def predict(job: Job, X: Any) -> Any:
    return output_labels(job, _predicted_labels(job, X))


def predict_proba(job: Job, X: Any) -> Any:
    decider = Decider(job, X)
    return decider.map(decider.chances)


def predict_log_proba(job: Job, X: Any) -> Any:
    decider = Decider(job, X)
    return decider.map(lambda decisions: job.device.xp.log(decider.chances(decisions)))


def accuracy(job: Job, X: Any, y: Any, sample_weight: Any = None) -> float:
    return accuracy_score(y, _predicted_labels(job, X), sample_weight=sample_weight)


def predict_values(job: Job, X: Any) -> Any:
    return Decider(job, X, regresses=True).map(lambda decisions: decisions.reshape(-1))


def score_values(job: Job, X: Any, y: Any, sample_weight: Any = None) -> float:
    return r2(job, predict_values(job.on_device, X), y, sample_weight)


def _gamma(job: Job, X: Matrix) -> Any:
    model, (rows, width) = job.model, X.shape
    if model.kernel == "precomputed":
        return 0.0
    if model.gamma != "scale":
        return 1.0 / width if model.gamma == "auto" else model.gamma
    with np.errstate(all="ignore"):
        spread = columns.mean_and_squares(job.device, X)
        variance = spread.squares.mean() / rows + np.var(spread.mean - spread.mean[0])
        return 1.0 / (width * variance) if variance else 1.0


def _train(
    model: Any,
    solve: training.Solver,
    rows: HostArray,
    y: HostArray,
    weights: HostArray,
    seed: int | None,
) -> training.Machine:
    if not len(rows):
        raise RefusedInput
    if not is_classifier(model):
        return training.regress(solve, rows, y, weights * float(model.C), float(model.epsilon))
    labels = y.astype(np.intp)
    if not np.ptp(labels[rows]):
        raise RefusedInput
    by_class = np.maximum(float(model.C) * model.class_weight_, 0)
    return training.classify(solve, rows, labels, weights * by_class[labels], seed)


def _support_vectors(job: Job, features: Features, X: Matrix, rows: HostArray) -> Any:
    if job.model.kernel == "precomputed":
        return np.empty((0, 0))
    if not features.is_sparse:
        return job.device.download(job.device.xp.take(X, job.put(rows, np.int64), axis=0))
    kept: Any = features.array[rows].astype(np.float64)
    kept.sum_duplicates()
    return sklearn_private.csr((kept.data, kept.indices, kept.indptr), kept.shape)


def _predicted_labels(job: Job, X: Any) -> HostArray:
    model, decider = job.model, Decider(job.to_host, X)
    shape = model.decision_function_shape
    scored = bool(model.break_ties) and shape == "ovr" and len(model.classes_) > 2
    if (model.break_ties and shape == "ovo") or (scored and decider.classes != len(model.classes_)):
        raise RefusedInput
    return model.classes_.take(decider.map(lambda found: decider.tally(found, scored=scored)[0]))


_RULES = (
    FallbackRule(
        "kernel", callable, "a callable", "compute its matrix, and use kernel='precomputed'"
    ),
)
_VERIFIER = Verifier(
    tolerances={"float64": 1e-6, "float32": 1e-6},
    judged=_sklearn.LIBSVM_SOLUTION,
    resized=_sklearn.LIBSVM_SUPPORT,
    judge_fit=verification.kernel_fit,
    judge_output=verification.kernel_output,
)

_PARAMETERS = Parameters(
    *("C", "cache_size", "coef0", "degree", "max_iter", "shrinking", "tol", "verbose"),
    gamma=(NUMBER, "auto", "scale"),
    kernel=("linear", "poly", "precomputed", "rbf", "sigmoid"),
)
SPECS = (
    EstimatorSpec(
        "SVC",
        {
            "fit": fit,
            "decision_function": decision_function,
            "predict": predict,
            "predict_proba": predict_proba,
            "predict_log_proba": predict_log_proba,
            "score": accuracy,
        },
        _RULES,
        verifier=_VERIFIER,
        parameters=_PARAMETERS.plus(
            "break_ties",
            class_weight=CLASS_WEIGHT,
            decision_function_shape=("ovo", "ovr"),
            probability=(NUMBER, "deprecated"),
            random_state=SEED,
        ),
    ),
    EstimatorSpec(
        "SVR",
        {"fit": fit, "predict": predict_values, "score": score_values},
        _RULES,
        verifier=_VERIFIER,
        parameters=_PARAMETERS.plus("epsilon"),
    ),
)
