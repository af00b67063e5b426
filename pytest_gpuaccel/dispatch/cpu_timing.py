"""Times scikit-learn's repeat of a GPU call, as it would have run without the GPU."""

from __future__ import annotations

import sys
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import joblib
from threadpoolctl import ThreadpoolController

from pytest_gpuaccel.clock import now
from pytest_gpuaccel.results.records import Ledger
from pytest_gpuaccel.results.speedups import Speedup, TimedCall

# Beyond this, what a first call spends on imports and thread pools no longer matters.
_WARM_UP_SECONDS = 1.0
_warmed_up: set[str] = set()


class Measurement(NamedTuple):
    """One call's times, and the ledgers that are to get them."""

    call: str
    site: str
    times: Speedup
    ledgers: tuple[Ledger, ...]

    def record(self, n_side_by_side: int = 1) -> None:
        """Add it to the ledgers, as one of so many calls that the CPU would run at once."""
        cpu_seconds = self.times.cpu_seconds / n_side_by_side
        times = self.times._replace(cpu_seconds=cpu_seconds, n_divided=int(n_side_by_side > 1))
        for ledger in self.ledgers:
            ledger.add_speedup(TimedCall(self.call, self.site, times.saved_seconds < 0), times)


class CallsInTurn:
    """The calls that a search makes one by one on the GPU, and with `n_jobs` would not."""

    def __init__(self) -> None:
        self._measured: list[tuple[Measurement, int]] = []

    def add(self, measurement: Measurement, n_workers: int) -> None:
        """Hold a call back until it is known how many like it would keep the workers busy."""
        self._measured.append((measurement, n_workers))

    def record(self) -> None:
        """Record them all."""
        counts = Counter(each.call for each, n_workers in self._measured if n_workers > 1)
        for each, n_workers in self._measured:
            each.record(min(n_workers, counts[each.call] or 1))


def workers_asked_for() -> int:
    """Return the most workers that a `joblib.Parallel` around this call was asked to start."""
    n_cores, most = joblib.cpu_count(), 1
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__") == joblib.Parallel.__module__:
            n_jobs = getattr(frame.f_locals.get("self"), "n_jobs", None) or 1
            most = max(most, n_jobs if n_jobs > 0 else n_cores + 1 + n_jobs)
    return min(most, n_cores)


def cpu_seconds(
    name: str, prepare: Callable[[], Callable[[], object] | None], n_workers: int
) -> float | None:
    """Return the time of the call that `prepare` gives, or None if there is none or it raises."""
    with _as_one_worker_of(n_workers):
        seconds = _time(prepare)
        if seconds is not None and seconds < _WARM_UP_SECONDS and name not in _warmed_up:
            _warmed_up.add(name)  # the GPU's start-up is not in its calls either
            seconds = min(seconds, _time(prepare) or seconds)
    return seconds


def _time(prepare: Callable[[], Callable[[], object] | None]) -> float | None:
    try:
        if (repeat := prepare()) is None:
            return None
        began = now()
        repeat()
        return now() - began
    except Exception:  # the report says that it was not timed, and `--gpu-verify` says why
        return None


@contextmanager
def _as_one_worker_of(n_workers: int) -> Iterator[None]:
    """joblib gives each worker its share of the cores for BLAS and OpenMP."""
    if n_workers == 1:
        yield
        return
    pools, share = ThreadpoolController(), joblib.cpu_count() // n_workers
    with pools.limit(limits={p["prefix"]: min(p["num_threads"], share) for p in pools.info()}):
        yield
