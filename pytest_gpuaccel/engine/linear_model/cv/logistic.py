"""LogisticRegressionCV.

scikit-learn's own fit runs on a placeholder, for its checks, its choice and its attributes. The
paths that it asks for come from logistic_paths.py, and their scores from scoring.py.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np
import sklearn
from sklearn.metrics import get_scorer

from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.job import COMPRESSED, FLOATS, Features, Job, UserInput
from pytest_gpuaccel.engine.labels import encode_labels
from pytest_gpuaccel.engine.linear_model import logistic, prediction
from pytest_gpuaccel.engine.linear_model._sklearn import is_scorer_of_predictions
from pytest_gpuaccel.engine.linear_model.cv import _sklearn, folds, logistic_paths, verification
from pytest_gpuaccel.engine.linear_model.cv._sklearn import PathRequest
from pytest_gpuaccel.engine.linear_model.cv.logistic_paths import Path, Problem
from pytest_gpuaccel.engine.linear_model.cv.scoring import HeldOut
from pytest_gpuaccel.engine.linear_model.logistic_solvers import chosen_solver
from pytest_gpuaccel.engine.metrics import accuracy
from pytest_gpuaccel.engine.parameters import ANYTHING, ARRAY, ARRAY_OR_NONE, NUMBER, Parameters
from pytest_gpuaccel.engine.primitives.streamed import Rows
from pytest_gpuaccel.engine.refusals import RefusedInput
from pytest_gpuaccel.engine.spec import EstimatorSpec, unsupported_setting
from pytest_gpuaccel.engine.verification import outputs
from pytest_gpuaccel.engine.verification.comparison import Verifier
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason

if TYPE_CHECKING:
    from sklearn.linear_model import LogisticRegressionCV

_MISSING_CLASS = Reason(
    "unsupported-input",
    "the training rows of a fold lack one of the classes",
    "use a stratified splitter, with at least two rows of each class",
    "missing-class",
)
_ROUTED_WEIGHTS = Reason(
    "unsupported-input",
    "routing sample_weight to the scorer of score is not supported on the GPU",
    "call the metric on the model's predictions",
    "metadata",
)
_SEEDED_SOLVERS = "liblinear", "sag", "saga"


def fit(
    job: Job[LogisticRegressionCV],
    X: UserInput,
    y: UserInput,
    sample_weight: UserInput = None,
    *,
    groups: UserInput = folds.NO_GROUPS,
) -> None:
    """Choose the penalties with the best score over the folds, and fit with them."""
    job.check_n_jobs()
    takes_large = job.model.solver not in (*_SEEDED_SOLVERS, "newton-cd")
    features, labels = job.validate_with_target(
        X, y, dtype=FLOATS, accept_sparse=COMPRESSED, accept_large_sparse=takes_large
    )
    dtype = features.dtype if _sklearn.LOGISTIC_CV_KEEPS_FLOAT32 else np.dtype(np.float64)
    search = _Search(job, features, labels, dtype)
    _sklearn.fit_logistic_cv(
        job.model,
        (folds.placeholder_for(features, dtype), labels, sample_weight),
        folds.routed(groups),
        search.check_cv,
        search,
        is_sparse=features.is_sparse,
    )


class _Search:
    """The data on the device, and the steps of a fit that read it."""

    def __init__(
        self, job: Job[LogisticRegressionCV], features: Features, y: HostArray, dtype: np.dtype[Any]
    ) -> None:
        self._job, self._features, self._dtype = job, features, dtype
        classes, self._labels = encode_labels(y)
        self._n_classes = len(classes)

    def check_cv(self, *args: object, **kwargs: object) -> object:
        """Load the data, now that the fit has chosen its solver and has not used up an iterator."""
        solver = chosen_solver(self._job.model)
        self._X: Rows = self._job.load_or_stream(
            self._features, self._dtype if solver == "lbfgs" else float
        )
        if solver == "liblinear":
            logistic.check_liblinear_range(self._job, self._X)
        return folds.splitter_of(self._job, self._features)(*args, **kwargs)

    def paths(self, requests: Sequence[PathRequest]) -> Iterator[Path]:
        """Yield the solutions of each, in the dtype that scikit-learn gives them."""
        for _, group in groupby(requests, lambda request: request.positive_class):
            first, *_ = alike = list(group)
            solver, labels = first.settings[0].solver, self._labels_for(first)
            n_scores = self._n_classes if labels.max() > 1 else 1
            if solver == "liblinear" and n_scores > 1:
                raise RefusedInput
            width = self._X.shape[1] + first.settings[0].fit_intercept
            start = np.zeros((n_scores, width), self._dtype)
            if first.start is not None:
                start[:] = first.start
            problems = [Problem(partial(self._weights, each), each.settings) for each in alike]
            dtype = np.float64 if solver == "liblinear" else self._dtype
            for path in logistic_paths.solve(self._job.device, self._X, labels, problems, start):
                if solver in _SEEDED_SOLVERS:
                    self._job.skip_seeds(len(path.n_iter), least=int(solver != "liblinear"))
                yield path._replace(parameters=path.parameters.astype(dtype))

    def held_out(self, request: PathRequest, path: Path, weights: HostArray | None) -> HeldOut:
        """Return the test rows of the request's fold. `weights` are those of all the rows."""
        assert request.fold is not None
        rows = request.fold.test
        labels, own_weights = self._labels_for(request)[rows], None
        if weights is not None:
            own_weights = weights[rows]
        return HeldOut(self._job.device, self._X, rows, labels, own_weights, path.parameters)

    def _labels_for(self, request: PathRequest) -> HostArray:
        if request.positive_class is None or self._n_classes == 2:
            return self._labels
        return (self._labels == request.positive_class).astype(np.int64)

    def _weights(self, request: PathRequest) -> HostArray:
        n_rows, weights = len(self._labels), request.weights
        if request.fold is not None:
            is_present = np.bincount(self._labels[request.fold.train], None, self._n_classes) > 0
            if not (is_present.all() or _sklearn.allows_missing_classes(request)):
                raise RefusedInput(_MISSING_CLASS)
            weights = request.fold.training_weights(n_rows, weights)
        weights = np.ones(n_rows) if weights is None else weights.astype(np.float64, copy=False)
        if request.class_weights is not None:
            weights = weights * request.class_weights[self._labels]
        if not weights.sum() > 0:
            raise RefusedInput(folds.EMPTY_FOLD)
        return weights


def score(
    job: Job[LogisticRegressionCV], X: UserInput, y: UserInput, sample_weight: UserInput = None
) -> float:
    """Return the model's own `scoring` of its predictions."""
    model = job.model
    if model.scoring in (None, "warn", "accuracy"):
        return accuracy(y, prediction.labels_on_host(job, X), sample_weight)
    decisions = prediction.decision_function(job.to_host, X)
    weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
    decided = _sklearn.decided_like(model)
    return get_scorer(model.scoring)(decided, decisions, y, **weighted)


def _check_scoring(call: MethodCall) -> Reason | None:
    if call.method not in ("fit", "score"):
        return None
    scoring = getattr(call.estimator, "scoring", None)
    # A subclass of a scorer could read the rows or the coefficients.
    is_plain = is_scorer_of_predictions(scoring) and type(scoring).__module__.startswith("sklearn.")
    if callable(scoring) and not is_plain:
        return unsupported_setting(
            "scoring", scoring, "name the metric, or wrap it with make_scorer"
        )
    has_weights = len(call.args) > 2 or call.kwargs.get("sample_weight") is not None
    is_routed = call.method == "score" and sklearn.get_config()["enable_metadata_routing"]
    return _ROUTED_WEIGHTS if is_routed and has_weights else None


_PARAMETERS: Parameters = logistic.PARAMETERS.plus(
    "refit",
    alphas=(NUMBER, ARRAY),
    Cs=(NUMBER, ARRAY, "deprecated"),
    cv=(ANYTHING,),
    l1_ratios=(*ARRAY_OR_NONE, "warn"),
    scoring=(ANYTHING,),
    use_legacy_attributes=(NUMBER, "deprecated", "warn"),
)
SPECS = (
    EstimatorSpec(
        "LogisticRegressionCV",
        {"fit": fit, **logistic.PREDICTING_METHODS, "score": score},
        logistic.RULES,
        delegates={"score": ("predict_proba",)},
        check_call=lambda call: folds.check_metadata(call) or _check_scoring(call),
        verifier=Verifier(
            tolerances=logistic.TOLERANCES,
            judged=(
                *("coef_", "intercept_", "n_iter_", "coefs_paths_", "scores_"),
                *("alpha_", "l1_ratio_", *_sklearn.CHOSEN_C),
            ),
            judge_fit=verification.logistic_cv,
            judge_output=outputs.linear_classifier,
        ),
        parameters=_PARAMETERS,
    ),
)
