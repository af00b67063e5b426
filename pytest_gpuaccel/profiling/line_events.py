"""Hearing of each line of the user's that runs, without disturbing coverage.py or a debugger."""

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
