"""Time spent getting ready, which is kept apart from the time of calls."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


class StartupClock:
    def __init__(self) -> None:
        self.seconds = 0.0

    def timed(self, function: Callable[P, R]) -> Callable[P, R]:
        """Add the function's time, once even where timed functions call each other."""

        @functools.wraps(function)
        def timed_function(*args: P.args, **kwargs: P.kwargs) -> R:
            before, began = self.seconds, time.perf_counter()
            try:
                return function(*args, **kwargs)
            finally:
                self.seconds = max(self.seconds, before + time.perf_counter() - began)

        return timed_function
