"""Running scikit-learn's own cross-validated fits around our steps, which needs private names.

Their checks, their warnings and the layout of their attributes change with almost every release,
and the functions that read the data hardly do. So a copy of the fit gets ours in their place.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.utils.fixes import parse_version

from pytest_gpuaccel.compat.sklearn_private import RELEASE, check_sample_weight
from pytest_gpuaccel.compat.swapping import swapped, with_globals
from pytest_gpuaccel.device.arrays import HostArray
from pytest_gpuaccel.engine.linear_model.cv.folds import Fold
from pytest_gpuaccel.engine.linear_model.cv.logistic_paths import Path
from pytest_gpuaccel.engine.linear_model.cv.scoring import HeldOut
from pytest_gpuaccel.engine.linear_model.logistic_solvers import Settings
from pytest_gpuaccel.engine.parameters import parameter
from pytest_gpuaccel.engine.refusals import RefusedInput

if TYPE_CHECKING:
    from sklearn.linear_model import ElasticNet, ElasticNetCV, LassoCV

DESCENT_CONVERGES_WITHOUT_L1 = RELEASE >= (1, 9)
LOGISTIC_CV_KEEPS_FLOAT32 = RELEASE >= (1, 10)
# Where a LogisticRegressionCV keeps `C_`, before 1.10 and from then on.
CHOSEN_C = "C_", "_C_"

# The arguments of one call by name, with the defaults.
Arguments: TypeAlias = dict[str, Any]


def _by_name(function: Callable[..., Any], *args: object, **kwargs: object) -> Arguments:
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    return dict(bound.arguments)


def _all_at_once(run: Callable[[list[Arguments]], object]) -> dict[str, object]:
    """Return joblib's two names, such that `run` gets all of a `Parallel` loop's calls."""

    def parallel(**_: object) -> Callable[[Iterable[Arguments]], object]:
        return lambda calls: run(list(calls))

    def delayed(function: Callable[..., Any]) -> Callable[..., Arguments]:
        return lambda *args, **kwargs: _by_name(function, *args, **kwargs)

    return {"Parallel": parallel, "delayed": delayed}


def descent_screening(model: ElasticNetCV | LassoCV, *, is_sparse: bool, is_tall: bool) -> int:
    """Return this release's `Screening` in kernels/descend_paths.cu, for a fold of that kind."""
    none, of_all, of_active = range(3)
    if RELEASE < (1, 8):
        return none
    uses_gram = not is_sparse and (is_tall if model.precompute == "auto" else model.precompute)
    return of_all if RELEASE < (1, 9) and uses_gram else of_active


class LinearSearch(Protocol):
    """What reads the data in the fit of a LassoCV or an ElasticNetCV."""

    def correlations(self, weights: HostArray | None) -> HostArray: ...

    def errors(
        self,
        splits: Sequence[Fold],
        ratios: HostArray,
        alphas: HostArray,
        weights: HostArray | None,
    ) -> HostArray: ...

    def refit(self, model: ElasticNet, weights: HostArray | None) -> None: ...


def fit_linear_cv(
    model: ElasticNetCV | LassoCV,
    arguments: tuple[object, HostArray, object],
    metadata: Mapping[str, object],
    check_cv: Callable[..., object],
    search: LinearSearch,
) -> None:
    """Run the model's fit on a placeholder for `X`, the validated `y` and the sample weights."""
    from sklearn.linear_model._coordinate_descent import LinearModelCV, _alpha_grid

    def alpha_grid(X: object, y: HostArray, **options: Any) -> HostArray:
        return _alpha_grid(X, y, Xy=search.correlations(options["sample_weight"]), **options)

    def errors(calls: list[Arguments]) -> HostArray:
        n_folds = len(calls) // np.size(getattr(model, "l1_ratio", 1))
        splits = [Fold(call["train"], call["test"]) for call in calls[:n_folds]]
        ratios, alphas = (
            np.array([call[name] for call in calls[::n_folds]], np.float64)
            for name in ("l1_ratio", "alphas")
        )
        return search.errors(splits, ratios, alphas, calls[0]["sample_weight"])

    last = model._get_estimator()
    last.fit = lambda X, y, sample_weight=None: search.refit(last, sample_weight)
    steps = {
        "validate_data": lambda *_, **__: arguments[:2],
        "check_cv": check_cv,
        "_alpha_grid": alpha_grid,
        **_all_at_once(errors),
    }
    try:
        with swapped(model, {"_get_estimator": lambda: last}):
            with_globals(LinearModelCV.fit, steps)(model, *arguments, **metadata)
    finally:
        del last.fit  # a reference cycle, which would keep the data on the device


class PathRequest(NamedTuple):
    """One of the paths that the fit of a LogisticRegressionCV asks for."""

    # For each point of the path.
    settings: list[Settings]
    # None for the last fit, which takes all the rows.
    fold: Fold | None
    start: HostArray | None
    # For each of all the rows, and for each class.
    weights: HostArray | None
    class_weights: HostArray | None
    # Before 1.8, the number of the class that is fitted against the rest, if any.
    positive_class: int | None


class LogisticSearch(Protocol):
    """What reads the data in the fit of a LogisticRegressionCV."""

    def paths(self, requests: Sequence[PathRequest]) -> Iterator[Path]: ...

    def held_out(self, request: PathRequest, path: Path, weights: HostArray | None) -> HeldOut: ...


def fit_logistic_cv(
    model: LogisticRegressionCV,
    arguments: tuple[Any, HostArray, object],
    metadata: Mapping[str, object],
    check_cv: Callable[..., object],
    search: LogisticSearch,
    *,
    is_sparse: bool,
) -> None:
    """Run the model's fit on a placeholder for `X`, the validated `y` and the sample weights."""
    from sklearn.linear_model import _logistic

    def scored_paths(calls: list[Arguments]) -> list[tuple[Any, ...]]:
        requests = [_request(model, call) for call in calls]
        found = zip(calls, requests, search.paths(requests), strict=True)
        return [_scored(search, *each) for each in found]

    def last_fit(*args: object, **kwargs: object) -> tuple[Any, ...]:
        call = _by_name(_logistic._logistic_regression_path, *args, **kwargs)
        (path,) = search.paths([_request(model, call)])
        return _as_returned(call, path)

    steps: dict[str, object] = {
        "validate_data": lambda *_, **__: arguments[:2],
        "check_cv": check_cv,
        "_logistic_regression_path": last_fit,
        **_all_at_once(scored_paths),
    }
    if RELEASE >= (1, 10) and not is_sparse:  # it holds an old SciPy against the placeholder
        steps["sp_version"] = parse_version("1.17.0")
    with_globals(LogisticRegressionCV.fit, steps)(model, *arguments, **metadata)


def allows_missing_classes(request: PathRequest) -> bool:
    """Tell whether the GPU then takes scikit-learn's steps. There is no optimum to agree on."""
    return RELEASE >= (1, 8) and request.settings[0].solver == "lbfgs"


def _grid(call: Arguments) -> tuple[str, HostArray]:
    """Return the name of the argument that gives the path's points, and their values."""
    name = "alphas" if call["Cs"] is None else "Cs"
    if isinstance(values := call[name], Integral):
        values = np.logspace(4, -4, values) if name == "alphas" else np.logspace(-4, 4, values)
    return name, np.asarray(values)


def _request(model: LogisticRegressionCV, call: Arguments) -> PathRequest:
    """Read the arguments of `_log_reg_scoring_path` or of `_logistic_regression_path`."""
    name, values = _grid(call)
    if values.ndim != 1 or not values.size or values.dtype.kind not in "iuf":
        raise RefusedInput
    with np.errstate(divide="ignore"):
        strengths = values.astype(np.float64) ** (1 if name == "alphas" else -1)
    solver, weights, class_weights = call["solver"], call["sample_weight"], None
    is_allowed = strengths > 0 if solver == "liblinear" else strengths >= 0
    if not (is_allowed & np.isfinite(strengths)).all():
        raise RefusedInput
    ratio: Any = {"l1": 1.0, "l2": 0.0}.get(call.get("penalty", ""), call["l1_ratio"])
    options = bool(call["fit_intercept"]), call["intercept_scaling"], call["tol"], call["max_iter"]
    settings = [Settings(solver, each * ratio, each * (1 - ratio), *options) for each in strengths]
    if weights is not None:
        weights = check_sample_weight(weights, len(call["y"]), call["X"].dtype)
    if (by_label := call.get("class_weight")) is not None:
        labels = model.classes_ if RELEASE >= (1, 8) else range(len(model.classes_))
        class_weights = np.array([by_label.get(label, 1.0) for label in labels], np.float64)
    if RELEASE == (1, 7) and solver == "liblinear" and len(model.classes_) > 2:
        _warn_of_liblinear_for_many_classes(len(values))
    fold = Fold(call["train"], call["test"]) if "train" in call else None
    start, positive_class = call.get("coef"), call.get("pos_class")
    return PathRequest(settings, fold, start, weights, class_weights, positive_class)


def _warn_of_liblinear_for_many_classes(n_times: int) -> None:
    from sklearn.linear_model._logistic import _logistic_regression_path

    options: Arguments = {"pos_class": 0, "solver": "liblinear", "random_state": 0}
    _logistic_regression_path(np.eye(3), np.arange(3), Cs=[1] * n_times, **options)


def _as_returned(call: Arguments, path: Path) -> tuple[Any, ...]:
    """Return what `_logistic_regression_path` would."""
    (name, values), n_iter = _grid(call), np.array(path.n_iter, np.int32)
    coefs = path.parameters[:, 0] if path.parameters.shape[1] == 1 else path.parameters
    if RELEASE < (1, 10):
        return coefs, values.copy(), n_iter
    grid = values.astype(call["X"].dtype)
    return coefs, *((grid, None) if name == "alphas" else (None, grid)), n_iter


def _scored(
    search: LogisticSearch, call: Arguments, request: PathRequest, path: Path
) -> tuple[Any, ...]:
    """Return what `_log_reg_scoring_path` would."""
    from sklearn.linear_model._logistic import _log_reg_scoring_path

    scoring, weights = call["scoring"], request.weights
    if scoring is not None:  # which gets only the weights that are routed to it
        given = (call["score_params"] or {}).get("sample_weight")
        if np.isscalar(given):  # which no metric takes
            raise RefusedInput
        weights = None if given is None else np.asarray(given, np.float64)
    held_out, returned = search.held_out(request, path, weights), _as_returned(call, path)
    if (scores := held_out.score(scoring)) is not None:
        return *returned[:-1], scores.astype(call["X"].dtype), returned[-1]

    def scored_model(**parameters: Any) -> _OnPath:
        model = _OnPath(**parameters)
        model.remaining = iter(held_out.decisions())
        return model

    steps = {
        "_logistic_regression_path": lambda *_, **__: returned,
        "LogisticRegression": scored_model,
    }
    return with_globals(_log_reg_scoring_path, steps)(**call)


class _OnPath(LogisticRegression):
    """A model for scorers, whose decision function moves on whenever it is given a `coef_`."""

    remaining: Iterator[HostArray]

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name == "coef_":
            self.decisions = next(self.remaining)

    def decision_function(self, X: object) -> HostArray:
        return (self.decisions[:, 0] if self.decisions.shape[1] == 1 else self.decisions).copy()


class _Decided(LogisticRegression):
    """A model for scorers, whose `X` is its decision function already."""

    def decision_function(self, X: HostArray) -> HostArray:
        return X.copy()


def decided_like(model: LogisticRegressionCV) -> LogisticRegression:
    """Return what predicts as the model does, but from the values of its decision function."""
    decided = _Decided(solver=model.solver)
    decided.classes_ = model.classes_
    return decided


def chosen_penalties(model: LogisticRegressionCV) -> tuple[HostArray, HostArray]:
    """Return the strength and the `l1_ratio` that a fit chose, for each class or for all."""
    strengths = np.ravel(model.alpha_) if RELEASE >= (1, 10) else 1 / np.ravel(model.C_)
    ratios = np.array([each or 0.0 for each in np.ravel(model.l1_ratio_)])
    if (penalty := parameter(model, "penalty", "")) in ("l1", "l2"):
        ratios[:] = penalty == "l1"
    elif RELEASE < (1, 10) and np.all(np.asarray(model.l1_ratios, object) == 1):
        ratios[:] = 1  # which `refit=False` does not record
    return strengths, ratios


def with_only(model: LogisticRegressionCV, strength: float, ratio: float) -> dict[str, object]:
    """Return the parameters with which the model can choose nothing but this."""
    by_alphas = isinstance(model.Cs, str)
    grid = {"alphas": [strength]} if by_alphas else {"Cs": [1 / strength if strength else np.inf]}
    return {**grid, "l1_ratios": [ratio]} if np.size(model.l1_ratios) > 1 else {**grid}


def path_table(model: LogisticRegressionCV) -> tuple[HostArray, HostArray, HostArray]:
    """Return the path's strengths, and `scores_` and `coefs_paths_` by fold, ratio and strength.

    Where each class is fitted against the rest, the scores are the first class's.
    """
    with np.errstate(divide="ignore"):
        strengths = model.alphas_ if RELEASE >= (1, 10) else 1 / model.Cs_
    if not isinstance(model.scores_, dict):
        return strengths, model.scores_, model.coefs_paths_
    scores, coefs = next(iter(model.scores_.values())), np.stack([*model.coefs_paths_.values()], -2)
    shape = len(scores), len(strengths), -1
    by_strength = scores.reshape(shape), coefs.reshape(*shape, *coefs.shape[-2:])
    return strengths, by_strength[0].swapaxes(1, 2), by_strength[1].swapaxes(1, 2)
