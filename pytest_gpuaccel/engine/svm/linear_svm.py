"""LinearSVC and LinearSVR: their arguments and their attributes."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.job import FLOATS, Job
from pytest_gpuaccel.engine.labels import read_labels
from pytest_gpuaccel.engine.linear_model import prediction
from pytest_gpuaccel.engine.parameters import CLASS_WEIGHT, NUMBER, SEED, Parameters, parameter
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.host_blas import one_blas_thread
from pytest_gpuaccel.engine.primitives.sparse import Matrix
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec, FallbackRule
from pytest_gpuaccel.engine.svm import _sklearn, primal, verification
from pytest_gpuaccel.engine.svm.margin_loss import Goals, with_constant_column
from pytest_gpuaccel.engine.verification import outputs
from pytest_gpuaccel.engine.verification.comparison import Verifier


def fit_classifier(job: Job, X: Any, y: Any, sample_weight: Any = None) -> None:
    model = job.model
    X, y, weights = _load(job, X, y, sample_weight)
    classes, labels = read_labels(model, y)
    # liblinear never sees a row with no weight, nor so a class that has only such rows.
    seen = np.arange(len(classes)) if weights is None else np.unique(labels[weights > 0])
    if len(classes) < 2 or not len(seen):
        raise RefusedInput
    costs = np.full(len(classes), float(model.C))
    if model.class_weight is not None:
        costs *= sklearn_private.class_weights(model.class_weight, classes, y, weights)
    if len(seen) == 2:
        problems = np.array([[seen[1], costs[seen[1]], costs[seen[0]]]])
    else:  # against the rest, which are not weighed by class
        problems = np.column_stack([seen, costs[seen], np.full(len(seen), float(model.C))])
    by_row = job.put(labels), _positive(job, weights)
    _solve(job, X, Goals(*by_row, None, model.loss == "squared_hinge", problems, 1.0))
    model.classes_ = classes


def fit_regressor(job: Job, X: Any, y: Any, sample_weight: Any = None) -> None:
    model = job.model
    X, y, weights = _load(job, X, y, sample_weight)
    if not model.epsilon >= 0:
        raise RefusedInput
    y = np.asarray(y, np.float64)
    scale = float(abs(y - y.mean()).mean() + abs(y.mean()) / 100) or 1.0
    is_squared, problems = model.loss.startswith("squared"), np.array([[0.0, model.C, model.C]])
    by_row = job.put(y), _positive(job, weights)
    _solve(job, X, Goals(*by_row, float(model.epsilon), is_squared, problems, scale))
    model.coef_ = model.coef_.ravel()


def _load(
    job: Job, X: Any, y: Any, sample_weight: Any
) -> tuple[Matrix, HostArray, HostArray | None]:
    """To liblinear the intercept is one more feature, and is penalised like the others."""
    model = job.model
    features, y = job.validate_with_target(
        X, y, dtype=FLOATS, accept_sparse="csr", accept_large_sparse=False
    )
    _sklearn.check_liblinear_settings(model, features.array)
    X = job.load(features, None if model.fit_intercept and not features.is_sparse else np.float64)
    if model.fit_intercept:
        X = with_constant_column(job.device, X, float(model.intercept_scaling))
    return X, y, job.weights(sample_weight, X)


def _positive(job: Job, weights: HostArray | None) -> Any:
    return None if weights is None else job.put(np.maximum(weights, 0))


def _solve(job: Job, X: Matrix, goals: Goals) -> None:
    model, problems = job.model, len(goals.problems)
    job.skip_seeds(1)
    solver, together = primal.with_l2, row_blocks(problems, 8 * sum(X.shape))
    if parameter(model, "penalty", "l2") == "l1":
        solver, together = primal.with_l1, (slice(i, i + 1) for i in range(problems))
    limits = model.tol, int(model.max_iter)
    with one_blas_thread(), np.errstate(all="ignore"):
        fits = [
            solver(job.device, X, goals._replace(problems=goals.problems[part]), *limits)
            for part in together
        ]
    weights = np.vstack([each.weights for each in fits])
    model.coef_, model.intercept_ = weights, 0.0
    if model.fit_intercept:
        model.coef_, model.intercept_ = weights[:, :-1], model.intercept_scaling * weights[:, -1]
    model.n_iter_ = max(each.steps for each in fits)
    if model.n_iter_ >= model.max_iter:
        _warn_unconverged()


def _warn_unconverged() -> None:
    from sklearn.svm import LinearSVR

    LinearSVR(max_iter=0, random_state=0).fit([[0.0]], [0.0])


def _has_negative_value(class_weight: Any) -> bool:
    weights = class_weight.values() if isinstance(class_weight, dict) else ()
    return any(isinstance(weight, Real) and weight < 0 for weight in weights)


_JUDGED = ("coef_", "intercept_", "n_iter_")

_PARAMETERS = Parameters(
    *("C", "fit_intercept", "intercept_scaling", "max_iter", "tol", "verbose"),
    dual=(NUMBER, "auto"),
    random_state=SEED,
)
SPECS = (
    EstimatorSpec(
        "LinearSVC",
        {"fit": fit_classifier, **prediction.CLASSIFIER_METHODS},
        (
            FallbackRule(
                "multi_class",
                lambda scheme: isinstance(scheme, str) and scheme == "crammer_singer",
                "`'crammer_singer'`",
                "use multi_class='ovr'",
            ),
            FallbackRule("class_weight", _has_negative_value, "a negative weight", "use 0 instead"),
            prediction.DENSE_COEFFICIENTS,
        ),
        verifier=Verifier(
            judged=_JUDGED,
            judge_fit=verification.linear_fit,
            judge_output=outputs.linear_classifier,
        ),
        parameters=_PARAMETERS.plus(
            class_weight=CLASS_WEIGHT,
            loss=("hinge", "squared_hinge"),
            multi_class=("ovr",),
            penalty=("l1", "l2"),
        ),
    ),
    EstimatorSpec(
        "LinearSVR",
        {"fit": fit_regressor, **prediction.REGRESSOR_METHODS},
        (prediction.DENSE_COEFFICIENTS,),
        verifier=Verifier(judged=_JUDGED, judge_fit=verification.linear_fit),
        parameters=_PARAMETERS.plus(
            "epsilon", loss=("epsilon_insensitive", "squared_epsilon_insensitive")
        ),
    ),
)
