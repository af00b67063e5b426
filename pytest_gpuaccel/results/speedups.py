"""The times of GPU calls beside scikit-learn's times for the same calls."""

from __future__ import annotations

from typing import NamedTuple

from pytest_gpuaccel.results.shapes import Shapes, spanning


class TimedCall(NamedTuple):
    """What the timed calls of one tally have in common."""

    # `Estimator.method`.
    call: str
    site: str
    # Kept apart, or a line's large calls would hide what its small ones lose.
    slower: bool


class Speedup(NamedTuple):
    """The sums over some timed calls."""

    n_calls: int = 0
    gpu_seconds: float = 0.0
    cpu_seconds: float = 0.0
    # Calls that `n_jobs` would have run side by side on the CPU, which `cpu_seconds` allows for.
    n_divided: int = 0
    # Calls in other threads or processes, whose repeats are part of the run's wall time.
    n_in_workers: int = 0
    shapes: Shapes | None = None

    def plus(self, other: Speedup) -> Speedup:
        """Return the sums over the calls of both."""
        return Speedup(
            self.n_calls + other.n_calls,
            self.gpu_seconds + other.gpu_seconds,
            self.cpu_seconds + other.cpu_seconds,
            self.n_divided + other.n_divided,
            self.n_in_workers + other.n_in_workers,
            spanning(self.shapes, other.shapes),
        )

    @property
    def saved_seconds(self) -> float:
        return self.cpu_seconds - self.gpu_seconds
