"""Names the step of a pipeline, a union or a column transformer that a call was made on."""

from __future__ import annotations

from typing import Any

from pytest_gpuaccel.dispatch.context import CallState, StepInfo

# The attributes in which containers keep tuples that begin with a name and an estimator.
_NAMED_STEPS = ("steps", "transformer_list", "transformers", "transformers_", "estimators")
_MAX_DEPTH = 8


def step_of(call: CallState) -> str:
    """Return the names of the steps around it, outermost first, joined as in `set_params`."""
    if call.step_info:
        return call.step_info.step
    if call.outer is None:
        return ""
    around, own = step_of(call.outer), name_in(call.outer, call.estimator)
    return f"{around}__{own}" if around and own else around or own


def step_info_of(call: CallState) -> StepInfo:
    """Return what a worker needs in order to name the steps inside this call."""
    return call.step_info or StepInfo(step_of(call), _described(_steps(call.estimator)))


def name_in(container: CallState, estimator: object) -> str:
    """Return the estimator's name in the container, or the possible names joined by `|`."""
    steps = _steps(container.estimator)
    for name, step in steps:
        if step is estimator:
            return name
    # A clone, or a copy in a worker, is known by its class and then by its parameters.
    kind = type(estimator).__name__
    alike = [(name, step) for name, step in steps if type(step).__name__ == kind]
    if len(alike) == 1:
        return alike[0][0]
    described = container.step_info.steps if container.step_info else _described(alike)
    candidates = [(name, parameters) for name, cls, parameters in described if cls == kind]
    own = candidates and _parameters(estimator)
    names = [name for name, each in candidates if each == own] or [name for name, _ in candidates]
    return "|".join(dict.fromkeys(names))


def _steps(container: object) -> list[tuple[str, object]]:
    attributes = getattr(container, "__dict__", {})
    found = [
        (item[0], item[1])
        for items in map(attributes.get, _NAMED_STEPS)
        if isinstance(items, list | tuple)
        for item in items
        if type(item) in (list, tuple) and len(item) > 1 and type(item[0]) is str
    ]
    if found and "remainder" in attributes:
        found.append(("remainder", attributes["remainder"]))
    return found


def _described(steps: list[tuple[str, object]]) -> list[tuple[str, str, str]]:
    return [(name, type(step).__name__, _parameters(step)) for name, step in steps]


def _parameters(value: Any, depth: int = _MAX_DEPTH) -> str:
    """Return text that is the same for an estimator and for its clone, fitted or not."""
    if value is None or type(value) in (str, int, float, bool):
        return repr(value)[:80]
    inner: Any = ()
    if type(value) in (list, tuple):
        inner = value[:50]
    elif hasattr(type(value), "get_params"):
        attributes = getattr(value, "__dict__", {})
        inner = [v for k, v in sorted(attributes.items()) if k[0] != "_" != k[-1]]
    parts = (_parameters(each, depth - 1) for each in inner if depth)
    return f"{type(value).__name__}({','.join(parts)})"
