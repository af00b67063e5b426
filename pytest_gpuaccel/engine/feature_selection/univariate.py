"""SelectKBest and SelectPercentile, with the score functions that run on the GPU."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from sklearn import feature_selection
from sklearn.utils.validation import check_X_y

from pytest_gpuaccel.compat.swapping import replaced
from pytest_gpuaccel.engine.feature_selection import by_class, correlation, selection, verification
from pytest_gpuaccel.engine.job import Features, Job, UserInput
from pytest_gpuaccel.engine.parameters import CALLABLE, NUMBER, Parameters
from pytest_gpuaccel.engine.spec import EstimatorSpec, unsupported_setting
from pytest_gpuaccel.engine.verification.comparison import Verifier
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.records import Reason, is_fit_method

if TYPE_CHECKING:
    from sklearn.feature_selection import SelectKBest, SelectPercentile

_Selector: TypeAlias = "SelectKBest | SelectPercentile"
_SCORES: dict[str, Callable[..., object]] = {
    "chi2": by_class.chi2_of,
    "f_classif": by_class.f_classif_of,
    "f_regression": correlation.f_regression_of,
    "r_regression": correlation.r_regression_of,
}


def _learn(job: Job[_Selector], features: Features, y: UserInput) -> None:
    """scikit-learn's fit runs on a row of zeros, and gets its scores from the GPU."""
    model, (n_rows, n_columns) = job.model, features.array.shape
    score = _SCORES[model.score_func.__name__]
    no_rows = np.broadcast_to(0.0, (n_rows, 1))
    _, targets = check_X_y(no_rows, y, ensure_all_finite=False, multi_output=True)
    on_gpu = replaced(model, score_func=lambda *_: score(job.to_host, features, targets))
    with job.features_kept(), on_gpu:
        model.fit(np.zeros((1, n_columns)), np.zeros(1))


def _check_call(call: MethodCall) -> Reason | None:
    function = call.estimator.score_func
    if is_fit_method(call.method):
        if not any(function is getattr(feature_selection, name) for name in _SCORES):
            hint = "use f_classif, chi2, f_regression or r_regression"
            unnamed = unsupported_setting("score_func", function, hint)
            name = getattr(function, "__name__", "<callable>")
            return unnamed._replace(message=unnamed.message.replace("<callable>", name))
        y = call.argument(1, "y")
        if reason := by_class.check_one_target({"y": y}):
            return reason
    return selection.check_input(call)


def _spec(name: str, parameters: Parameters) -> EstimatorSpec:
    return EstimatorSpec(
        name,
        selection.methods(_learn, allow_nan=False),
        parameters=parameters.plus(score_func=(CALLABLE,)),
        delegates=selection.DELEGATES,
        check_call=_check_call,
        verifier=Verifier(judged=("scores_", "pvalues_"), judge_fit=verification.judge_selector),
    )


SPECS = (
    _spec("SelectKBest", Parameters(k=(NUMBER, "all"))),
    _spec("SelectPercentile", Parameters("percentile")),
)
