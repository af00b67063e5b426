"""Asking a backend or an extension, and trusting nothing that it answers."""

from __future__ import annotations

import re
from collections.abc import Callable
from types import GeneratorType
from typing import Any, TypeVar

from pytest_gpuaccel.backends.built_in import BuiltInBackend, BuiltInExtension, ForeignBackend
from pytest_gpuaccel.backends.contract import ON_GPU, Backend, CallHandler, Watch
from pytest_gpuaccel.engine import reasons
from pytest_gpuaccel.errors import BackendError, GpuAccelError
from pytest_gpuaccel.method_call import Fallback, MethodCall
from pytest_gpuaccel.results.records import Reason

T = TypeVar("T")

# Patterns and baselines hold it.
_CODE = re.compile(r"[a-z][a-z0-9-]*")


def ask(
    handler: CallHandler, question: str, function: Callable[..., T], *args: Any, **kwargs: Any
) -> T:
    try:
        return function(*args, **kwargs)
    except Warning:
        raise  # the user's filter made it an error
    except Exception as error:
        if isinstance(error, GpuAccelError) and question in ("start", "prepare", "estimators"):
            raise  # it says what is missing
        if question in ("plan", "watch") and _is_ours(handler, error):
            raise Fallback(reasons.internal_error(error)) from None
        raise _fault(handler, f"raised {error!r:.200} in {question}") from error


def start(backend: Backend, turn: int) -> str:
    description = ask(backend, "start", backend.start, turn)
    if not (isinstance(description, str) and description):
        raise _fault(backend, f"returned {description!r:.60} from start, and not the GPU's name")
    return description


def plan(handler: CallHandler, call: MethodCall) -> Reason | None:
    """None for the GPU."""
    try:
        verdict = ask(handler, "plan", handler.plan, call)
        return None if verdict is ON_GPU else _reason(handler, "plan", verdict)
    except Fallback as fallback:
        return fallback.reason


def run(handler: CallHandler, call: MethodCall) -> Any:
    try:
        result = handler.run(call)
    except Fallback as fallback:
        if _reason(handler, "run", fallback.reason) is None:
            raise _fault(handler, "raised Fallback with no reason") from None
        raise
    except Warning:
        raise
    except Exception as error:
        raise _fault(handler, f"raised {error!r:.200} in run") from error
    gives_itself = call.method in ("fit", "partial_fit") and call.estimator is not None
    if (
        result is None
        or result is NotImplemented
        or (gives_itself and result is not call.estimator)
    ):
        raise _fault(handler, f"returned {result!r:.60} as the result of {call.name}")
    return result


def begin_watch(handler: CallHandler, call: MethodCall) -> Watch | None:
    try:
        return _begin_watch(handler, call)
    except Fallback as fallback:
        watch = _ending_in(fallback.reason)
        next(watch)
        return watch


def _ending_in(reason: Reason) -> Watch:
    yield
    return reason


def _begin_watch(handler: CallHandler, call: MethodCall) -> Watch | None:
    watch = ask(handler, "watch", handler.watch, call)
    if watch is None:
        return None
    if type(watch) is not GeneratorType:
        raise _fault(handler, f"returned {watch!r:.60} from watch, and not a generator")
    if ask(handler, "watch", next, watch, _CODE) is _CODE:
        raise _fault(handler, "did not yield in watch, so it never saw the call run")
    return watch


def end_watch(handler: CallHandler, watch: Watch, result: Any) -> Reason | None:
    def verdict() -> Any:
        try:
            watch.send(result)
        except StopIteration as end:
            return end.value
        raise RuntimeError("it yielded twice")

    try:
        return _reason(handler, "watch", ask(handler, "watch", verdict))
    except Fallback as fallback:
        return fallback.reason


def is_built_in(handler: CallHandler) -> bool:
    is_foreign = isinstance(handler, ForeignBackend)
    return isinstance(handler, BuiltInBackend | BuiltInExtension) and not is_foreign


def _is_ours(handler: CallHandler, error: Exception) -> bool:
    """Whether it is a bug in this package, which must not cost the user a result."""
    return is_built_in(handler) and not isinstance(error, GpuAccelError)


def _reason(handler: CallHandler, question: str, verdict: Any) -> Reason | None:
    if verdict is ON_GPU:
        return None
    if type(verdict) is Reason and {str}.issuperset(map(type, verdict)):
        if _CODE.fullmatch(verdict.code) and verdict.message:
            return verdict
        problem = "a Reason needs a message, and a code such as 'too-wide'"
    else:
        problem = "a verdict is ON_GPU or a Reason of strings"
    raise _fault(handler, f"gave {verdict!r:.80} in {question}: {problem}")


def _fault(handler: CallHandler, what: str) -> BackendError:
    kind = "backend" if isinstance(handler, Backend) else "extension"
    return BackendError(f"the {kind} {handler.name!r} {' '.join(what.split())}")
