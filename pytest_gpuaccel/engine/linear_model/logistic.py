"""LogisticRegression: its arguments, attributes and predictions. See logistic_solvers.py next."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike
from sklearn.linear_model import LogisticRegression
from sklearn.utils.validation import check_array

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.engine.job import COMPRESSED, FLOATS, Features, Job, Output, UserInput
from pytest_gpuaccel.engine.labels import read_labels
from pytest_gpuaccel.engine.linear_model import _sklearn, logistic_solvers, prediction, verification
from pytest_gpuaccel.engine.linear_model.log_loss import LogLoss
from pytest_gpuaccel.engine.linear_model.newton import Solution
from pytest_gpuaccel.engine.parameters import CLASS_WEIGHT, NUMBER, NUMBER_OR_NONE, SEED, Parameters
from pytest_gpuaccel.engine.primitives import columns
from pytest_gpuaccel.engine.primitives.probabilities import log, warn_of_zeros
from pytest_gpuaccel.engine.primitives.sparse import Matrix
from pytest_gpuaccel.engine.primitives.streamed import Rows
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec, FallbackRule
from pytest_gpuaccel.engine.verification import outputs
from pytest_gpuaccel.engine.verification.comparison import Verifier

# Parameters whose other values are deprecated or clash, in ways that change with each release.
_RELEASE_DEPENDENT = (
    "penalty",
    "l1_ratio",
    "dual",
    "n_jobs",
    "multi_class",
    "solver",
    "intercept_scaling",
)
# The values of `C` and `alpha` that scikit-learn checks for, and one to stand for all the rest.
_SPECIAL_STRENGTHS = ("deprecated", 0, 1, np.inf)
_ORDINARY_STRENGTH = 2
# liblinear refuses larger values, on which it would never finish.
_LIBLINEAR_LARGEST = 1e30


def fit(
    job: Job[LogisticRegression], X: UserInput, y: UserInput, sample_weight: UserInput = None
) -> None:
    """Fit one multinomial or binary model, or with `liblinear` one for each class."""
    model = job.model
    takes_seed = model.solver in ("liblinear", "sag", "saga")
    features, checked_y = job.validate_with_target(
        X, y, dtype=FLOATS, accept_sparse=COMPRESSED, accept_large_sparse=not takes_seed
    )
    solver = _choose_solver(model, features)
    sklearn_private.check_routing(model, "fit", sample_weight)
    classes, labels = read_labels(job.model, checked_y)
    if len(classes) < 2:
        raise RefusedInput
    in_float64 = solver == "liblinear" or (solver == "lbfgs" and not _sklearn.LBFGS_KEEPS_FLOAT32)
    dtype = np.dtype(np.float64) if in_float64 else features.dtype
    # Newton's method tells its last steps apart only in float64.
    rows = job.load_or_stream(features, dtype if solver == "lbfgs" else np.float64)
    weights = job.weights(sample_weight, rows)
    class_weights = np.ones(len(classes))
    if model.class_weight is not None:
        class_weights = sklearn_private.class_weights(
            model.class_weight, classes, checked_y, weights
        )
    if solver == "liblinear":
        check_liblinear_range(job, rows)
    start = _starting_point(model, len(classes), rows.shape[1], dtype)
    _check_parameters_with_sklearn(model, len(classes))
    if takes_seed:
        job.skip_seeds(1, least=int(solver != "liblinear"))

    def solve(labels: HostArray, class_weights: HostArray, start: HostArray) -> Solution:
        scaled = weights
        if model.class_weight is not None:
            scaled = class_weights[labels] * (1 if weights is None else weights)
        return logistic_solvers.solve(model, LogLoss(job.device, rows, labels, scaled), start)

    if solver == "liblinear" and len(classes) > 2:  # before 1.8; it weighs only the one class
        solutions = [
            solve((labels == label).astype(int), np.array([1, class_weights[label]]), start[:1])
            for label in range(len(classes))
        ]
    else:
        solutions = [solve(labels, class_weights, start)]
    if solver != "lbfgs" and not all(each.converged for each in solutions):
        _sklearn.warn_unconverged(solver, model.max_iter, solutions[0].objective)
    parameters, n_features = np.vstack([each.point for each in solutions]), rows.shape[1]
    if _sklearn.LBFGS_CENTERS_INTERCEPTS and solver == "lbfgs" and len(parameters) > 1:
        parameters[:, n_features:] -= parameters[:, n_features:].mean(axis=0)
    model.classes_ = classes
    model.n_iter_ = np.array([each.n_iter for each in solutions], np.int32)
    model.coef_ = parameters[:, :n_features].astype(dtype, order="C")
    model.intercept_ = logistic_solvers.intercepts(parameters, n_features).astype(dtype)
    if solver == "liblinear" and not model.fit_intercept:
        is_array = _sklearn.LIBLINEAR_INTERCEPT_IS_ARRAY
        model.intercept_ = np.zeros(1, features.dtype) if is_array else 0.0


def check_liblinear_range(job: Job[LogisticRegression], X: Rows) -> None:
    """Hand the call back for values that liblinear refuses."""
    if columns.moments(job.device, X).high.max() > _LIBLINEAR_LARGEST:
        raise RefusedInput


def predict_proba(job: Job[LogisticRegression], X: UserInput) -> Output:
    """Return each class's probability."""
    return prediction.map_rows(job, X, _probabilities)


def predict_log_proba(job: Job[LogisticRegression], X: UserInput) -> Output:
    """Return the logarithm of each class's probability."""
    logs = prediction.map_rows(job, X, lambda job, X: log(job.device, _probabilities(job, X)))
    return warn_of_zeros(logs)


def _choose_solver(model: LogisticRegression, features: Features) -> str:
    """Resolve `solver="auto"`, and set `solver_` in the releases that have it."""
    solver, (n_samples, n_features) = model.solver, features.array.shape
    if solver == "auto":
        solver = "lbfgs"
        if logistic_solvers.penalty_strengths(model)[0]:
            solver = "newton-cd-gram" if n_samples >= n_features else "newton-cd"
    X = features.array
    if solver == "newton-cd" and features.is_sparse and X.indices.itemsize > 4:
        check_array(X, "csc", accept_large_sparse=False)
    if _sklearn.LOGISTIC_CHOOSES_SOLVER:
        model.solver_ = solver
    return solver


def _check_parameters_with_sklearn(model: LogisticRegression, n_classes: int) -> None:
    """Have scikit-learn give its own warnings and errors, on a few rows that need no solving."""
    probe = LogisticRegression(tol=1e9, random_state=0)
    settings = {name: getattr(model, name) for name in _RELEASE_DEPENDENT if hasattr(probe, name)}
    for name in ("C", "alpha"):
        if hasattr(probe, name):
            value = getattr(model, name)
            settings[name] = value if value in _SPECIAL_STRENGTHS else _ORDINARY_STRENGTH
            # An ordinary value is no cause for a fit by itself, unless the name is deprecated.
            if settings[name] == _ORDINARY_STRENGTH and getattr(probe, name) != "deprecated":
                setattr(probe, name, _ORDINARY_STRENGTH)
    if any(value != getattr(probe, name) for name, value in settings.items()):
        vars(probe).update(settings)
        labels = range(min(n_classes, 3))
        probe.fit([[x] for label in labels for x in (-1.0, 1.0, label)], np.repeat(labels, 3))


def _starting_point(
    model: LogisticRegression, n_classes: int, n_features: int, dtype: DTypeLike
) -> HostArray:
    """Return a row of parameters for each score, with any intercept last."""
    shape = (1 if n_classes == 2 else n_classes, n_features + int(model.fit_intercept))
    if not (model.warm_start and hasattr(model, "coef_")) or model.solver == "liblinear":
        return np.zeros(shape, dtype)
    start = np.column_stack([model.coef_, model.intercept_]) if model.fit_intercept else model.coef_
    if start.shape != shape:
        raise RefusedInput
    return start.astype(dtype)


def _probabilities(job: Job[LogisticRegression], X: Matrix) -> DeviceArray:
    one_vs_rest = job.model.solver == "liblinear" and _sklearn.LIBLINEAR_TAKES_MANY_CLASSES
    return prediction.probabilities(job, X, one_vs_rest=one_vs_rest)


PARAMETERS = Parameters(
    *("alpha", "fit_intercept", "max_iter", "tol", "verbose", "warm_start"),
    C=(NUMBER, "deprecated"),
    class_weight=CLASS_WEIGHT,
    dual=(NUMBER, "deprecated"),
    intercept_scaling=(NUMBER, "deprecated"),
    l1_ratio=NUMBER_OR_NONE,
    multi_class=("auto", "deprecated"),
    n_jobs=NUMBER_OR_NONE,
    penalty=("deprecated", "elasticnet", "l1", "l2", None),
    random_state=SEED,
    solver=(
        *("auto", "lbfgs", "liblinear", "sag", "saga"),
        *("newton-cd", "newton-cd-gram", "newton-cg", "newton-cholesky"),
    ),
)
RULES = (
    FallbackRule(
        "multi_class",
        lambda scheme: scheme in ("ovr", "multinomial"),
        "`'ovr'`, `'multinomial'`",
        "leave multi_class out; for one-versus-rest, use OneVsRestClassifier",
    ),
    prediction.DENSE_COEFFICIENTS,
)
PREDICTING_METHODS = prediction.CLASSIFIER_METHODS | {
    "predict_proba": predict_proba,
    "predict_log_proba": predict_log_proba,
}
TOLERANCES = {"float64": 1e-6, "float32": 5e-3}
SPECS = (
    EstimatorSpec(
        "LogisticRegression",
        {"fit": fit, **PREDICTING_METHODS},
        RULES,
        verifier=Verifier(
            tolerances=TOLERANCES,
            judged=("coef_", "intercept_", "n_iter_"),
            judge_fit=verification.logistic,
            judge_output=outputs.linear_classifier,
        ),
        parameters=PARAMETERS,
    ),
)
