"""Hearing of each line of the user's that runs, without disturbing coverage.py or a debugger."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

from pytest_gpuaccel.errors import GpuAccelError
from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.profiling.statements import forget_files, statements_of

OnLine = Callable[[FrameType, int], None]
OnLeave = Callable[[FrameType], None]

# The two that Python reserves for nobody, then the profiler's.
_TOOL_IDS = (4, 3, 2)


def line_events(on_line: OnLine, on_leave: OnLeave) -> LineEvents:
    if hasattr(sys, "monitoring"):
        return _Monitor(on_line, on_leave)
    from pytest_gpuaccel.profiling.line_tracing import Tracer

    return Tracer(on_line, on_leave)


def running_frames() -> Iterator[FrameType]:
    """The user's, on this thread."""
    frame: FrameType | None = sys._getframe()
    while frame:
        if statements_of(frame.f_code):
            yield frame
        frame = frame.f_back


class LineEvents:
    def __init__(self, on_line: OnLine, on_leave: OnLeave) -> None:
        self.on_line, self.on_leave = on_line, on_leave
        self.users = 0
        self._lock = threading.Lock()

    @contextmanager
    def switched_on(self) -> Iterator[None]:
        """For the process. This is the costly step, so a test run takes it once."""
        with self._lock:
            if not self.users:
                forget_files()
                self._start()
            self.users += 1
        try:
            yield
        finally:
            with self._lock:
                self.users -= 1
                if not self.users:
                    self._stop()

    @contextmanager
    def following_thread(self) -> Iterator[None]:
        """This one, from the frames that are already running."""
        yield

    def call_began(self, call: MethodCall) -> None:
        """On the thread that makes it."""

    def call_ended(self) -> None:
        """The latest one on this thread."""

    def _start(self) -> None:
        raise NotImplementedError

    def _stop(self) -> None:
        raise NotImplementedError


class _Monitor(LineEvents):
    """From Python 3.12. Each library function costs one event, and then runs at full speed."""

    _monitoring: Any = getattr(sys, "monitoring", None)

    @contextmanager
    def following_thread(self) -> Iterator[None]:
        for frame in running_frames():
            self._consider(frame.f_code)
        yield

    def _start(self) -> None:
        monitoring, events = self._monitoring, self._monitoring.events
        free = [tool for tool in _TOOL_IDS if monitoring.get_tool(tool) is None]
        if not free:
            raise GpuAccelError("other tools hold every slot of sys.monitoring: stop one of them")
        self._tool = free[0]
        self._followed: list[CodeType] = []
        monitoring.use_tool_id(self._tool, "gpuaccel")
        callbacks = {
            events.PY_START: self._on_start,
            events.LINE: lambda code, line: self.on_line(sys._getframe(1), line),
            **dict.fromkeys(
                (events.PY_RETURN, events.PY_YIELD, events.PY_UNWIND),
                lambda *_: self.on_leave(sys._getframe(1)),
            ),
        }
        for event, callback in callbacks.items():
            monitoring.register_callback(self._tool, event, callback)
        monitoring.set_events(self._tool, events.PY_START | events.PY_UNWIND)
        monitoring.restart_events()  # those that an earlier profile disabled

    def _stop(self) -> None:
        self._monitoring.set_events(self._tool, 0)
        while self._followed:
            self._monitoring.set_local_events(self._tool, self._followed.pop(), 0)
        self._monitoring.free_tool_id(self._tool)

    def _consider(self, code: CodeType) -> None:
        monitoring, events = self._monitoring, self._monitoring.events
        if statements_of(code) and self.users and not monitoring.get_local_events(self._tool, code):
            self._followed.append(code)
            wanted = events.LINE | events.PY_RETURN | events.PY_YIELD
            monitoring.set_local_events(self._tool, code, wanted)

    def _on_start(self, code: CodeType, offset: int) -> object:
        self._consider(code)
        if not statements_of(code) or len({line for *_, line in code.co_lines() if line}) > 1:
            return self._monitoring.DISABLE
        # A function on one line can get no line event.
        self.on_line(sys._getframe(1), code.co_firstlineno)
        return None
