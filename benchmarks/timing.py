"""Timing a call, and showing the time."""

from __future__ import annotations

import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

from joblib.externals.loky import get_reusable_executor


class Timing(NamedTuple):
    seconds: float
    returned: Any


def once(call: Callable[[], Any]) -> Timing:
    began = time.perf_counter()
    returned = call()
    return Timing(time.perf_counter() - began, returned)


def median_of(call: Callable[[], Any], most: int = 9, budget: float = 2.0) -> Timing:
    """Of `most` runs, or of as many as begin within `budget` seconds."""
    times: list[float] = []
    while len(times) < most and sum(times) < budget:
        last = None  # free the last result outside the timing
        last = once(call)
        times.append(last.seconds)
    return Timing(statistics.median(times), last.returned)


def in_spawned_process(function: Callable[..., Any], *args: Any) -> Any:
    """There, cuml.accel can start before scikit-learn is imported."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_without_idle_workers, function, *args).result()


def _without_idle_workers(function: Callable[..., Any], *args: Any) -> Any:
    """A process that joblib's workers belong to would wait five minutes for them as it ends."""
    try:
        return function(*args)
    finally:
        get_reusable_executor().shutdown(kill_workers=True)


def shown(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def times_as_long(seconds: float, other: float) -> str:
    ratio = seconds / other
    return f"{ratio:.1f}x" if ratio < 10 else f"{ratio:,.0f}x"


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
