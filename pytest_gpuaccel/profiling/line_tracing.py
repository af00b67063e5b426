"""Line events on Python 3.11, where a thread has one trace function for all tools to share.

Ours stands in front of any other and passes each event on. Where another tool takes its place, it
steps in front again.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from types import FrameType, FunctionType, MethodType
from typing import Any, TypeVar

from pytest_gpuaccel.dispatch.sites import is_library_file
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.profiling.line_events import LineEvents, running_frames
from pytest_gpuaccel.profiling.statements import statements_of

T = TypeVar("T")


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.followers = 0
        # As a thread is that began during a profile.
        self.traced_anyway = False
        # For each call under way, whether tracing was on before it.
        self.was_tracing: list[bool] = []


class Tracer(LineEvents):
    """Gets line events through `sys.settrace`."""

    _thread = _ThreadState()

    @contextmanager
    def following_thread(self) -> Iterator[None]:
        state = self._thread
        if not state.followers:
            state.traced_anyway = _hook() is not None
        state.followers += 1  # counted, since async tasks leave in any order
        self.install()
        try:
            yield
        finally:
            state.followers -= 1
            if not (state.followers or state.traced_anyway):
                _uninstall()

    def call_began(self, call: MethodCall) -> None:
        """Pause tracing where none of the user's code can run, since it slows all Python code."""
        hook = _hook()
        self._thread.was_tracing.append(hook is not None)
        if _may_run_users_code(call.estimator):
            self.install()
        elif hook and hook.other is None:
            sys.settrace(None)

    def call_ended(self) -> None:
        if self._thread.was_tracing.pop():
            self.install()
        elif hook := _hook():
            sys.settrace(hook.other)

    def install(self) -> None:
        """Put our trace functions in front of any other, on this thread and its running frames."""
        if not self.users:
            return
        if _hook() is None:
            sys.settrace(_Hook(self, sys.gettrace()).on_call)
        for frame in running_frames():
            if _owner(frame.f_trace, _FrameHook) is None:
                frame.f_trace = _FrameHook(self, frame.f_trace).on_event

    def _start(self) -> None:
        threading.settrace(_Hook(self, threading.gettrace()).on_call)

    def _stop(self) -> None:
        if hook := _owner(threading.gettrace(), _Hook):
            threading.settrace(hook.other)


class _Hook:
    """A thread's trace function. It never changes, since tools save and restore it."""

    def __init__(self, tracer: Tracer, other: Any) -> None:
        self._tracer = tracer
        self.other = other

    def on_call(self, frame: FrameType, event: str, arg: Any) -> Any:
        theirs = None
        if self.other:
            theirs = self.other(frame, event, arg)
            # coverage.py puts itself back at every call.
            if (now := sys.gettrace()) is self.other:
                sys.settrace(self.on_call)
            elif _owner(now, _Hook) is None:
                sys.settrace(_Hook(self._tracer, now).on_call)
        code = frame.f_code
        if not self._tracer.users:  # on a thread that has outlived the profile
            _uninstall()
        elif statements_of(code) or code.co_name == "set_trace":  # where a debugger takes over
            return _FrameHook(self._tracer, theirs).on_event
        return theirs


class _FrameHook:
    def __init__(self, tracer: Tracer, other: Any) -> None:
        self._tracer = tracer
        self.other = other

    def on_event(self, frame: FrameType, event: str, arg: Any) -> Any:
        if event == "line":
            self._tracer.on_line(frame, frame.f_lineno)
        elif event == "return":
            self._tracer.on_leave(frame)
        hook = _hook()
        if self.other and (hook is None or hook.other):
            self.other = self.other(frame, event, arg) or self.other
            hook = _hook()
        if hook is None:
            self._tracer.install()
        return self.on_event


def _hook() -> _Hook | None:
    return _owner(sys.gettrace(), _Hook)


def _owner(function: object, cls: type[T]) -> T | None:
    owner = getattr(function, "__self__", None)
    return owner if type(owner) is cls else None


def _uninstall() -> None:
    frames = list(running_frames())
    for frame in frames:
        if own := _owner(frame.f_trace, _FrameHook):
            frame.f_trace = own.other
    if hook := _hook():
        sys.settrace(hook.other)


def _may_run_users_code(estimator: object) -> bool:
    """Judge by its class and its parameters. A container's steps are judged in their own calls."""
    kinds = {type(estimator), *map(type, getattr(estimator, "__dict__", {}).values())}
    return any(map(_may_be_users, kinds))


@lru_cache(maxsize=1024)
def _may_be_users(cls: type) -> bool:
    if cls.__module__ == "__main__":  # whose file can be a launcher's, such as pytest's
        return True
    filename = getattr(sys.modules.get(cls.__module__), "__file__", None)
    if filename is None:
        return cls.__module__ != "builtins" or cls in (FunctionType, MethodType)
    return "__call__" in vars(cls) or not is_library_file(filename)
