"""Asks the handlers about an estimator and all that it holds, with no call made."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Sequence
from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import LabelEncoder

from pytest_gpuaccel.backends.contract import Backend
from pytest_gpuaccel.compat import sklearn_private
from pytest_gpuaccel.compat.lineage import lineage_of
from pytest_gpuaccel.dispatch import backend_calls, nesting
from pytest_gpuaccel.dispatch.containers import searches
from pytest_gpuaccel.dispatch.handlers import handler_of
from pytest_gpuaccel.dispatch.wrapping import is_compute_method
from pytest_gpuaccel.engine import reasons
from pytest_gpuaccel.errors import SettingError
from pytest_gpuaccel.explaining import data_flow
from pytest_gpuaccel.explaining.data_flow import Inputs
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.results.placements import Placement
from pytest_gpuaccel.results.records import is_fit_method

# The first that an estimator has is its everyday use.
_USES = ("predict", "transform", "kneighbors", "fit_predict", "fit_transform", "score_samples")


def forecast(
    backend: Backend, estimator: object, X: object, y: object, methods: Sequence[str] | None
) -> list[Placement]:
    """Return where each call of the estimator, or of those inside it, would run."""
    if isinstance(estimator, type):
        raise SettingError(f"explain: expected an instance, such as {estimator.__name__}()")
    if not callable(getattr(estimator, "fit", None)):
        raise SettingError(f"explain: expected an estimator, got {type(estimator).__name__}")
    for method in methods or ():
        known = isinstance(method, str) and is_compute_method(method)
        if not (known and hasattr(type(estimator), method)):
            raise SettingError(f"explain: {type(estimator).__name__} has no method {method!r}")
    if X is None and isinstance(estimator, LabelEncoder):
        X = y
    walk = _Walk(backend, y)
    walk.visit(estimator, "", [data_flow.DENSE if X is None else X], methods or None)
    return list(walk.found)


class _Walk:
    def __init__(self, backend: Backend, y: object) -> None:
        self._backend = backend
        self._y = y
        self.found: dict[Placement, None] = {}

    def visit(self, model: Any, step: str, inputs: Inputs, methods: Sequence[str] | None) -> Inputs:
        """Plan the model's calls, and return what its `transform` might give."""
        if model is None or isinstance(model, str):  # "passthrough" or "drop"
            return inputs
        held = nesting.held_estimators(model)
        is_container = nesting.is_container(model, "fit", held)
        if held and not is_container:
            self._plan(
                model,
                step,
                inputs,
                _default_methods(model) if methods is None else methods,
                wraps=True,
            )
        if isinstance(model, Pipeline):
            return self._pipeline(model, step, inputs, methods)
        if isinstance(model, ColumnTransformer | FeatureUnion):
            return self._union(model, step, inputs, methods)
        if type(model).__name__ == "FrozenEstimator":
            uses = [name for name in methods or _default_methods(model) if name != "fit"]
            return self.visit(model.estimator, step, inputs, uses)
        if held:
            for name, inner in _parts(model, held):
                # A selector's `transform`, say, calls nothing of that name on what it holds.
                passes_on = methods and _methods_of(inner, methods) == list(methods)
                self.visit(inner, _joined(step, name), inputs, methods if passes_on else None)
            for inner in data_flow.built_inside(model):
                self._plan(
                    inner, step, [data_flow.DENSE], _default_methods(inner), is_built_inside=True
                )
        else:
            self._plan(model, step, inputs, _default_methods(model) if methods is None else methods)
        return data_flow.outputs(model, inputs)

    def _pipeline(
        self, pipeline: Any, step: str, inputs: Inputs, methods: Sequence[str] | None
    ) -> Inputs:
        for position, (name, model) in enumerate(pipeline.steps, 1):
            own = methods if position == len(pipeline.steps) else _as_transformer(model, methods)
            inputs = self.visit(model, _joined(step, name), inputs, own)
        return inputs

    def _union(
        self, union: Any, step: str, inputs: Inputs, methods: Sequence[str] | None
    ) -> Inputs:
        if isinstance(union, FeatureUnion):
            parts = [(name, model, inputs) for name, model in union.transformer_list]
        else:
            parts = [(n, m, data_flow.columns(inputs, key)) for n, m, key in union.transformers]
            rest = data_flow.other_columns(inputs, [key for *_, key in union.transformers])
            parts.append(("remainder", union.remainder, rest))
        results = [
            self.visit(model, _joined(step, name), given, _as_transformer(model, methods))
            for name, model, given in parts
            if model != "drop"
        ]
        return data_flow.joined(union, results)

    def _plan(
        self,
        model: object,
        step: str,
        inputs: Inputs,
        methods: Sequence[str],
        *,
        is_built_inside: bool = False,
        wraps: bool = False,
    ) -> None:
        host_only = None
        for method in methods:
            if nesting.computes_nothing(model, method):
                continue
            original = _original_function(model, method)
            call = MethodCall(
                model, method, (), {}, original, is_built_inside=is_built_inside, is_forecast=True
            )
            targets = [self._y] if is_fit_method(method) or method == "score" else []
            handler = handler_of(self._backend, call) or self._backend
            verdicts = [
                backend_calls.plan(handler, call._replace(args=(X, *targets)))
                for X in data_flow.possible(model, inputs)
            ]
            # An encoder learns only in `fit` that its work is on Python objects.
            reason = host_only or next(filter(None, verdicts), None)
            if wraps and reason and handler is self._backend and _is_own_code(model):
                reason = reasons.own_code(type(model).__name__)
            host_only = reason if reason and reason.code == "host-only" else None
            placement = Placement(type(model).__name__, method, "gpu", reason, step)
            if reason:
                placement = placement._replace(target="cpu" if all(verdicts) else "either")
            self.found[placement] = None


def _is_own_code(model: Any) -> bool:
    """Return False for a plain estimator's subclass, which is taken to reach its computation."""
    return lineage_of(model.__class__).base is object or nesting.descends_from_container(model)


def _default_methods(model: object) -> list[str]:
    return ["fit", *_methods_of(model, _USES)[:1]]


def _methods_of(model: object, methods: Sequence[str]) -> list[str]:
    return [name for name in methods if hasattr(model, name)]


def _as_transformer(model: object, methods: Sequence[str] | None) -> list[str]:
    """Return what a container calls on a step that is not its last."""
    fits = methods is None or any(name.startswith("fit") for name in methods)
    uses = methods is None or not all(name.startswith("fit") for name in methods)
    fitting = _methods_of(model, ("fit_resample", "fit_transform", "fit"))[:1]
    return fitting * fits + _methods_of(model, ["transform"]) * uses


def _parts(container: Any, held: list[Any]) -> Iterator[tuple[str, Any]]:
    if grid := searches.grid_of(container):
        yield from (("estimator", each) for each in _candidates(container.estimator, grid))
        return
    parameters = container.get_params() if hasattr(container, "get_params") else {}
    names = {id(value): name for name, value in parameters.items() if "__" not in name}
    yield from ((names.get(id(model), ""), model) for model in held)


def _candidates(model: object, grid: Any) -> Iterator[Any]:
    try:
        yield from searches.candidates(model, grid)
    except (ValueError, TypeError) as error:
        raise SettingError(f"explain: {' '.join(str(error).split())}") from None


def _original_function(model: object, method: str) -> Any:
    attribute = inspect.getattr_static(model, method, None)
    return sklearn_private.conditional_function(attribute) or attribute


def _joined(step: str, name: str) -> str:
    return "__".join(filter(None, (step, name)))
