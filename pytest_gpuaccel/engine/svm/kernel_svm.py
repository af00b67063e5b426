"""SVC and SVR: their arguments, attributes and predictions. See dual_problems.py next."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from sklearn.svm import SVC, SVR, OneClassSVM

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.job import FLOATS, Features, Job, Output, UserInput
from pytest_gpuaccel.engine.labels import output_labels
from pytest_gpuaccel.engine.metrics import accuracy, r2
from pytest_gpuaccel.engine.parameters import CLASS_WEIGHT, NUMBER, SEED, Parameters
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.primitives.sparse import Matrix
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec, FallbackRule
from pytest_gpuaccel.engine.svm import _sklearn, dual_problems, smo, verification
from pytest_gpuaccel.engine.svm._sklearn import KernelSvm
from pytest_gpuaccel.engine.svm.kernel_function import KernelFunction
from pytest_gpuaccel.engine.svm.prediction import Predictor
from pytest_gpuaccel.engine.verification.comparison import Verifier

_UNLIMITED = np.iinfo(np.int64).max


def fit(job: Job[SVC | SVR], X: UserInput, y: UserInput, sample_weight: UserInput = None) -> None:
    """Run scikit-learn's `fit`, with the GPU's solver in place of libsvm."""
    features, checked_y = job.validate_with_target(
        X, y, dtype=FLOATS, accept_sparse="csr", accept_large_sparse=False
    )
    fit_validated(job, features, checked_y, sample_weight)


def fit_validated(
    job: Job[KernelSvm], features: Features, checked_y: HostArray, sample_weight: UserInput
) -> tuple[Matrix, HostArray]:
    """As `fit`. Return the rows on the device, and which of them are the support vectors."""
    model, supports = job.model, []
    data = job.load(features, np.float64)
    if model.kernel == "precomputed" and (features.is_sparse or data.shape[0] != data.shape[1]):
        raise RefusedInput
    function = KernelFunction(model.kernel, _gamma(job, data), model.coef0, model.degree)

    def train(y: HostArray, weights: HostArray, seed: int | None) -> _sklearn.LibsvmFit:
        if weights.ndim != 1 or not weights.flags.c_contiguous:
            raise RefusedInput
        weights = weights if len(weights) else np.ones(len(y))
        rows = np.flatnonzero(weights > 0)
        max_iter = _UNLIMITED if model.max_iter == -1 else int(model.max_iter)
        solver = smo.SmoSolver(
            job.device,
            function,
            data,
            was_float32=features.dtype == np.float32,
            cache_megabytes=model.cache_size,
            tol=model.tol,
            max_iter=max_iter,
        )
        with np.errstate(all="ignore"):
            svm = _train(model, solver.solve, rows, y, weights, seed)
        if not all(np.isfinite(each).all() for each in (svm.coefficients, svm.intercepts)):
            raise RefusedInput
        supports.append(svm.support)
        return _sklearn.LibsvmFit(
            # libsvm numbers them among the rows that have a weight.
            np.searchsorted(rows, svm.support).astype(np.int32),
            _support_vectors(job, features, data, svm.support),
            svm.n_support.astype(np.int32),
            svm.coefficients,
            svm.intercepts,
            svm.sigmoids,
            svm.n_iter.astype(np.intc),
            timed_out=svm.max_n_iter >= max_iter,
        )

    with job.features_kept():
        arguments = data.shape, checked_y, sample_weight, function.gamma, job.generator()
        _sklearn.fit_libsvm_with(train, model, *arguments)
    return data, supports[0]


def decision_function(job: Job[SVC], X: UserInput) -> Output:
    """Return the decisions for each pair of classes, or for each class against the rest."""
    model, predictor = job.model, Predictor(job, X)
    if len(model.classes_) == 2:
        return predictor.map_decisions(lambda decisions: -decisions.reshape(-1))
    if model.decision_function_shape != "ovr":
        return predictor.map_decisions(lambda decisions: decisions)
    if predictor.n_classes != len(model.classes_):
        raise RefusedInput
    return predictor.map_decisions(predictor.one_vs_rest_scores)


def predict_labels(job: Job[SVC], X: UserInput) -> Output:
    """Return the class that wins each row's one-versus-one vote."""
    return output_labels(job, _predicted_labels(job, X))


def predict_proba(job: Job[SVC], X: UserInput) -> Output:
    """Return each class's probability, for a model that was fitted with `probability`."""
    predictor = Predictor(job, X)
    return predictor.map_decisions(predictor.probabilities)


def predict_log_proba(job: Job[SVC], X: UserInput) -> Output:
    """Return the logarithm of each class's probability."""
    predictor = Predictor(job, X)
    return predictor.map_decisions(
        lambda decisions: job.device.xp.log(predictor.probabilities(decisions))
    )


def score_labels(
    job: Job[SVC], X: UserInput, y: UserInput, sample_weight: UserInput = None
) -> float:
    """Return the accuracy of the predicted classes."""
    return accuracy(y, _predicted_labels(job, X), sample_weight)


def predict_values(job: Job[SVR], X: UserInput) -> Output:
    """Return the regression's value for each row."""
    predictor = Predictor(job, X, has_classes=False)
    return predictor.map_decisions(lambda decisions: decisions.reshape(-1))


def score_values(
    job: Job[SVR], X: UserInput, y: UserInput, sample_weight: UserInput = None
) -> float:
    """Return the R^2 of the predicted values."""
    return r2(job, predict_values(job.on_device, X), y, sample_weight)


def _gamma(job: Job[KernelSvm], X: Matrix) -> float:
    """Return `gamma` as a number, where it may be "scale" or "auto"."""
    model, (n_samples, n_features) = job.model, X.shape
    if model.kernel == "precomputed":
        return 0.0
    if model.gamma != "scale":
        return 1.0 / n_features if model.gamma == "auto" else model.gamma
    with np.errstate(all="ignore"):
        moments = columns.mean_and_squares(job.device, X)
        variance = moments.squares.mean() / n_samples + np.var(moments.mean - moments.mean[0])
        return 1.0 / (n_features * variance) if variance else 1.0


def _train(
    model: KernelSvm,
    solve: dual_problems.Solver,
    rows: HostArray,
    y: HostArray,
    weights: HostArray,
    seed: int | None,
) -> dual_problems.FittedSvm:
    if not len(rows):
        raise RefusedInput
    if isinstance(model, OneClassSVM):
        return dual_problems.fit_one_class(solve, rows, weights, float(model.nu))
    if isinstance(model, SVR):
        return dual_problems.fit_regression(
            solve, rows, y, weights * float(model.C), float(model.epsilon)
        )
    labels = y.astype(np.intp)
    if not np.ptp(labels[rows]):
        raise RefusedInput
    class_costs = np.maximum(float(model.C) * model.class_weight_, 0)
    return dual_problems.fit_one_vs_one(solve, rows, labels, weights * class_costs[labels], seed)


def _support_vectors(job: Job[KernelSvm], features: Features, X: Matrix, rows: HostArray) -> Any:
    """Return `support_vectors_`, which is a sparse matrix if the input was."""
    if job.model.kernel == "precomputed":
        return np.empty((0, 0))
    if not features.is_sparse:
        return job.device.download(job.device.xp.take(X, job.put(rows, np.int64), axis=0))
    vectors = features.array[rows].astype(np.float64)
    vectors.sum_duplicates()
    return sklearn_private.csr((vectors.data, vectors.indices, vectors.indptr), vectors.shape)


def _predicted_labels(job: Job[SVC], X: UserInput) -> HostArray:
    model, predictor = job.model, Predictor(job.to_host, X)
    shape = model.decision_function_shape
    break_ties = bool(model.break_ties) and shape == "ovr" and len(model.classes_) > 2
    if model.break_ties and shape == "ovo":
        raise RefusedInput
    if break_ties and predictor.n_classes != len(model.classes_):
        raise RefusedInput
    winners = predictor.map_decisions(partial(predictor.vote, break_ties=break_ties))
    return model.classes_.take(winners)


RULES = (
    FallbackRule(
        "kernel", callable, "a callable", "compute its matrix, and use kernel='precomputed'"
    ),
)
VERIFIER = Verifier(
    tolerances={"float64": 1e-6, "float32": 1e-6},
    judged=_sklearn.LIBSVM_SOLUTION,
    resized=_sklearn.LIBSVM_SUPPORT,
    judge_fit=verification.kernel_fit,
    judge_output=verification.kernel_output,
)

PARAMETERS = Parameters(
    *("cache_size", "coef0", "degree", "max_iter", "shrinking", "tol", "verbose"),
    gamma=(NUMBER, "auto", "scale"),
    kernel=("linear", "poly", "precomputed", "rbf", "sigmoid"),
)
SPECS = (
    EstimatorSpec(
        "SVC",
        {
            "fit": fit,
            "decision_function": decision_function,
            "predict": predict_labels,
            "predict_proba": predict_proba,
            "predict_log_proba": predict_log_proba,
            "score": score_labels,
        },
        RULES,
        verifier=VERIFIER,
        parameters=PARAMETERS.plus(
            "C",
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
        RULES,
        verifier=VERIFIER,
        parameters=PARAMETERS.plus("C", "epsilon"),
    ),
)
