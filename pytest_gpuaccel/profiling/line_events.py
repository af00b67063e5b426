"""The base of the two ways to trace the user's lines, which disturb no other tracing tool."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from pytest_gpuaccel.method_call import MethodCall
from pytest_gpuaccel.profiling.statements import forget_files, statements_of

OnLine = Callable[[FrameType, int], None]
OnLeave = Callable[[FrameType], None]


def running_frames() -> Iterator[FrameType]:
    """Yield the user's frames on this thread."""
    frame: FrameType | None = sys._getframe()
    while frame:
        if statements_of(frame.f_code):
            yield frame
        frame = frame.f_back


class LineEvents:
    """Calls `on_line` as each line of the user's begins, and `on_leave` as its frame is left."""

    def __init__(self, on_line: OnLine, on_leave: OnLeave) -> None:
        self.on_line, self.on_leave = on_line, on_leave
        self.users = 0
        self._lock = threading.Lock()

    @contextmanager
    def switched_on(self) -> Iterator[None]:
        """Switch events on for the process.

        This is the costly step, so a test run takes it once.
        """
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
        """Follow this thread, from the frames that are already running."""
        yield

    def call_began(self, call: MethodCall) -> None:
        """Note that this thread begins an estimator call."""

    def call_ended(self) -> None:
        """Note that this thread's latest estimator call has ended."""

    def _start(self) -> None:
        raise NotImplementedError

    def _stop(self) -> None:
        raise NotImplementedError
