"""LinearSVC and LinearSVR: their arguments and their attributes. See primal.py next."""

from __future__ import annotations

from numbers import Real

import numpy as np
from sklearn.svm import LinearSVC, LinearSVR

from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.device.arrays import DeviceArray, HostArray
from pytest_gpuaccel.device.interface import Device
from pytest_gpuaccel.device.kernels import WARP_SIZE, Kernel
from pytest_gpuaccel.engine.job import FLOATS, Job, UserInput
from pytest_gpuaccel.engine.labels import read_labels
from pytest_gpuaccel.engine.linear_model import prediction
from pytest_gpuaccel.engine.parameters import CLASS_WEIGHT, NUMBER, SEED, Parameters, parameter
from pytest_gpuaccel.engine.primitives.blocks import row_blocks
from pytest_gpuaccel.engine.primitives.host_blas import one_blas_thread
from pytest_gpuaccel.engine.primitives.sparse import CsrMatrix, Matrix, csr_arrays
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec, FallbackRule
from pytest_gpuaccel.engine.svm import _sklearn, primal, verification
from pytest_gpuaccel.engine.svm.hinge_loss import LossSpec
from pytest_gpuaccel.engine.verification import outputs
from pytest_gpuaccel.engine.verification.comparison import Verifier

_APPEND_COLUMN = Kernel.for_module(__file__, "append_column")


def fit_classifier(
    job: Job[LinearSVC], X: UserInput, y: UserInput, sample_weight: UserInput = None
) -> None:
    """Fit one problem for two classes, or one for each class against the rest."""
    model = job.model
    rows, checked_y, weights = _load(job, X, y, sample_weight)
    classes, labels = read_labels(model, checked_y)
    # liblinear never sees a row with no weight, nor so a class that has only such rows.
    seen = np.arange(len(classes)) if weights is None else np.unique(labels[weights > 0])
    if len(classes) < 2 or not len(seen):
        raise RefusedInput
    costs = np.full(len(classes), float(model.C))
    if model.class_weight is not None:
        costs *= sklearn_private.class_weights(model.class_weight, classes, checked_y, weights)
    if len(seen) == 2:
        negative, positive = map(int, seen)
        problems = np.array([[positive, float(costs[positive]), float(costs[negative])]])
    else:  # against the rest, which are not weighed by class
        problems = np.column_stack([seen, costs[seen], np.full(len(seen), float(model.C))])
    by_row = job.put(labels), _non_negative_weights(job, weights)
    _solve(job, rows, LossSpec(*by_row, None, model.loss == "squared_hinge", problems, 1.0))
    model.classes_ = classes


def fit_regressor(
    job: Job[LinearSVR], X: UserInput, y: UserInput, sample_weight: UserInput = None
) -> None:
    """Fit one problem, whose intervals lie `epsilon` to each side of the targets."""
    model = job.model
    rows, checked_y, weights = _load(job, X, y, sample_weight)
    if not model.epsilon >= 0:
        raise RefusedInput
    targets = np.asarray(checked_y, np.float64)
    scale = float(abs(targets - targets.mean()).mean() + abs(targets.mean()) / 100) or 1.0
    is_squared, problems = model.loss.startswith("squared"), np.array([[0.0, model.C, model.C]])
    by_row = job.put(targets), _non_negative_weights(job, weights)
    _solve(job, rows, LossSpec(*by_row, float(model.epsilon), is_squared, problems, scale))
    model.coef_ = model.coef_.ravel()


def _load(
    job: Job[LinearSVC | LinearSVR], X: UserInput, y: UserInput, sample_weight: UserInput
) -> tuple[Matrix, HostArray, HostArray | None]:
    """Return the rows, `y` and the weights.

    To liblinear the intercept is one more feature, and is penalised like the others.
    """
    model = job.model
    features, checked_y = job.validate_with_target(
        X, y, dtype=FLOATS, accept_sparse="csr", accept_large_sparse=False
    )
    _sklearn.check_liblinear_settings(model, features.array)
    # A dense matrix becomes float64 as it gains its column.
    is_copied = model.fit_intercept and not features.is_sparse
    rows = job.load(features, None if is_copied else np.float64)
    if model.fit_intercept:
        rows = _with_constant_column(job.device, rows, float(model.intercept_scaling))
    return rows, checked_y, job.weights(sample_weight, rows)


def _with_constant_column(device: Device, X: Matrix, value: float) -> Matrix:
    """Return a copy with one more column, in float64, which sparse rows must be already."""
    xp, (n_samples, n_features) = device.xp, X.shape
    if not isinstance(X, CsrMatrix):
        wider = xp.empty((n_samples, n_features + 1))
        wider[:, :n_features], wider[:, n_features] = X, value
        return wider
    nnz = len(X.values) + n_samples
    arrays = xp.empty(nnz), xp.empty(nnz, np.int32), xp.empty(n_samples + 1, np.int64)
    arguments = *csr_arrays(X), n_samples, n_features, value, *arrays
    device.launch(_APPEND_COLUMN, None, (n_samples + 1) * WARP_SIZE, *arguments)
    return CsrMatrix(device, *arrays, (n_samples, n_features + 1), X.longest_row + 1)


def _non_negative_weights(
    job: Job[LinearSVC | LinearSVR], weights: HostArray | None
) -> DeviceArray | None:
    return None if weights is None else job.put(np.maximum(weights, 0))


def _solve(job: Job[LinearSVC | LinearSVR], X: Matrix, spec: LossSpec) -> None:
    """Solve the problems, in batches that fit in memory, and set the model's attributes."""
    model, n_problems = job.model, len(spec.problems)
    job.skip_seeds(1)
    solver, batches = primal.solve_l2, row_blocks(n_problems, 8 * sum(X.shape))
    if parameter(model, "penalty", "l2") == "l1":
        solver, batches = primal.solve_l1, (slice(i, i + 1) for i in range(n_problems))
    limits = model.tol, int(model.max_iter)
    with one_blas_thread(), np.errstate(all="ignore"):
        solutions = [
            solver(job.device, X, spec._replace(problems=spec.problems[batch]), *limits)
            for batch in batches
        ]
    weights = np.vstack([each.weights for each in solutions])
    model.coef_, model.intercept_ = weights, 0.0
    if model.fit_intercept:
        model.coef_, model.intercept_ = weights[:, :-1], model.intercept_scaling * weights[:, -1]
    model.n_iter_ = max(each.n_iter for each in solutions)
    if model.n_iter_ >= model.max_iter:
        _warn_unconverged()


def _warn_unconverged() -> None:
    """Have scikit-learn give its own ConvergenceWarning."""
    LinearSVR(max_iter=0, random_state=0).fit([[0.0]], [0.0])


def _has_negative_value(class_weight: object) -> bool:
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
