"""Calls a backend or an extension, and checks everything that it returns or raises."""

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


def guarded(
    handler: CallHandler, method: str, function: Callable[..., T], *args: object, **kwargs: object
) -> T:
    """Call `function`, the handler's `method`, and turn its errors into ones that name it."""
    try:
        return function(*args, **kwargs)
    except Warning:
        raise  # the user's filter made it an error
    except Exception as error:
        if isinstance(error, GpuAccelError) and method in ("start", "prepare", "estimators"):
            raise  # it says what is missing
        if method in ("plan", "watch") and _is_internal_error(handler, error):
            raise Fallback(reasons.internal_error(error)) from None
        raise _backend_error(handler, f"raised {error!r:.200} in {method}") from error


def start(backend: Backend, worker_index: int) -> str:
    """Start the backend's GPU, and return its name."""
    description = guarded(backend, "start", backend.start, worker_index)
    if not (isinstance(description, str) and description):
        raise _backend_error(
            backend, f"returned {description!r:.60} from start, and not the GPU's name"
        )
    return description


def plan(handler: CallHandler, call: MethodCall) -> Reason | None:
    """Return why the call would run on the CPU, or None for the GPU."""
    try:
        verdict = guarded(handler, "plan", handler.plan, call)
        return None if verdict is ON_GPU else _reason(handler, "plan", verdict)
    except Fallback as fallback:
        return fallback.reason


def run(handler: CallHandler, call: MethodCall) -> Any:
    """Have the handler compute the call. Raise `Fallback` if it gives up."""
    try:
        result = handler.run(call)
    except Fallback as fallback:
        if _reason(handler, "run", fallback.reason) is None:
            raise _backend_error(handler, "raised Fallback with no reason") from None
        raise
    except Warning:
        raise
    except Exception as error:
        raise _backend_error(handler, f"raised {error!r:.200} in run") from error
    returns_self = call.method in ("fit", "partial_fit") and call.estimator is not None
    if (
        result is None
        or result is NotImplemented
        or (returns_self and result is not call.estimator)
    ):
        raise _backend_error(handler, f"returned {result!r:.60} as the result of {call.name}")
    return result


def begin_watch(handler: CallHandler, call: MethodCall) -> Watch | None:
    """Return the handler's `watch` generator, run up to its `yield`, or None if it has none."""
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
    watch = guarded(handler, "watch", handler.watch, call)
    if watch is None:
        return None
    if type(watch) is not GeneratorType:
        raise _backend_error(handler, f"returned {watch!r:.60} from watch, and not a generator")
    if guarded(handler, "watch", next, watch, _CODE) is _CODE:
        raise _backend_error(handler, "did not yield in watch, so it never saw the call run")
    return watch


def end_watch(handler: CallHandler, watch: Watch, result: object) -> Reason | None:
    """Send the generator the result, and return why the call ran on the CPU, or None."""

    def verdict() -> object:
        try:
            watch.send(result)
        except StopIteration as end:
            return end.value
        raise RuntimeError("it yielded twice")

    try:
        return _reason(handler, "watch", guarded(handler, "watch", verdict))
    except Fallback as fallback:
        return fallback.reason


def is_built_in(handler: CallHandler) -> bool:
    """Return whether the handler is one of this package's."""
    is_foreign = isinstance(handler, ForeignBackend)
    return isinstance(handler, BuiltInBackend | BuiltInExtension) and not is_foreign


def _is_internal_error(handler: CallHandler, error: Exception) -> bool:
    """Return whether it is a bug in this package, which must not cost the user a result."""
    return is_built_in(handler) and not isinstance(error, GpuAccelError)


def _reason(handler: CallHandler, method: str, verdict: object) -> Reason | None:
    if verdict is ON_GPU:
        return None
    if type(verdict) is Reason and {str}.issuperset(map(type, verdict)):
        if _CODE.fullmatch(verdict.code) and verdict.message:
            return verdict
        problem = "a Reason needs a message, and a code such as 'too-wide'"
    else:
        problem = "a verdict is ON_GPU or a Reason of strings"
    raise _backend_error(handler, f"gave {verdict!r:.80} in {method}: {problem}")


def _backend_error(handler: CallHandler, what: str) -> BackendError:
    kind = "backend" if isinstance(handler, Backend) else "extension"
    return BackendError(f"the {kind} {handler.name!r} {' '.join(what.split())}")
