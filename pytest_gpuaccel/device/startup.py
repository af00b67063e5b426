"""Time spent getting ready, which is kept apart from the time of calls."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


class _OnThread(threading.local):
    seconds = 0.0


class StartupClock:
    """Seconds of start-up, in all and for each thread."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self.on_thread = _OnThread()

    def timed(self, function: Callable[P, R]) -> Callable[P, R]:
        """Add the function's time, once even where timed functions call each other."""

        @functools.wraps(function)
        def timed_function(*args: P.args, **kwargs: P.kwargs) -> R:
            before, began = self.on_thread.seconds, time.perf_counter()
            try:
                return function(*args, **kwargs)
            finally:
                self.advance_to(before + time.perf_counter() - began)

        return timed_function

    def advance_to(self, on_thread: float) -> None:
        """Raise this thread's seconds to so many, and the total by as much."""
        added = max(on_thread - self.on_thread.seconds, 0.0)
        self.on_thread.seconds += added
        self.seconds += added
