"""Line events from Python 3.12 on, through `sys.monitoring`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType
from typing import Any

from pytest_gpuaccel.errors import GpuAccelError
from pytest_gpuaccel.profiling.line_events import LineEvents, running_frames
from pytest_gpuaccel.profiling.statements import statements_of

# The two that Python reserves for nobody, then the profiler's.
_TOOL_IDS = (4, 3, 2)


class Monitor(LineEvents):
    """Disables itself in each library function after one event, so that it runs at full speed."""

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
