"""Times an estimator's calls on the GPU and on the CPU, over growing sizes."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from time import perf_counter

from pytest_gpuaccel.benchmarking import workloads
from pytest_gpuaccel.dispatch import context
from pytest_gpuaccel.dispatch.context import Context, Scope
from pytest_gpuaccel.dispatch.dispatcher import Dispatcher
from pytest_gpuaccel.dispatch.nesting import computes_nothing
from pytest_gpuaccel.results.records import Ledger
from pytest_gpuaccel.results.timings import Timing

Call = Callable[[], object]

_USES = ("predict", "transform", "kneighbors", "score_samples")
# A call that takes this long is timed once, since warming up no longer matters.
_SLOW_SECONDS = 0.5


@dataclass(frozen=True)
class Sweep:
    """The settings of one series of timings."""

    dispatcher: Dispatcher
    # The median seconds of a call that has been made once.
    time: Callable[[Call], float]
    columns: int
    # Larger sizes are left out once a call would take longer than this.
    max_seconds: float
    # X, given its rows, its columns and a `dtype`.
    draw: Callable[..., workloads.Array] = workloads.normal

    def over(self, name: str, dtype: str, sizes: Sequence[int]) -> Iterator[list[Timing]]:
        """Yield the timings for each size, as it ends."""
        seconds_per_row = 0.0
        for rows in sizes:
            row = partial(Timing, dtype=dtype, rows=rows, columns=self.columns)
            if rows * seconds_per_row > self.max_seconds:
                yield [row(name, problem=f"skipped: over {self.max_seconds:g} s a call")]
                continue
            timings: list[Timing] = []
            try:
                with warnings.catch_warnings(action="ignore"):  # of convergence, on such data
                    for method, call in self._calls(name, dtype, rows):
                        timings.append(self._compare(call, row(f"{name}.{method}")))
            except (ValueError, MemoryError) as error:  # such as too few rows for the model
                timings.append(
                    row(name, problem=f"failed: {(str(error) or repr(error)).splitlines()[0]}")
                )
            slowest = max(max(each.gpu_seconds, each.cpu_seconds) for each in timings)
            # A quick call's time is mostly overhead, which says nothing of a larger one's.
            seconds_per_row = slowest / rows if slowest > self.max_seconds / 100 else 0.0
            yield timings

    def _calls(self, name: str, dtype: str, rows: int) -> Iterator[tuple[str, Call]]:
        X = self.draw(rows, self.columns, dtype=dtype)
        model = workloads.model_for(name, X)
        X, *targets = workloads.data_for(model, X)
        if not computes_nothing(model, "fit"):
            yield "fit", partial(_call, model, "fit", X, *targets)
        given = X[: workloads.MAX_QUERIES] if hasattr(model, "kneighbors") else X
        for method in [each for each in _USES if hasattr(model, each)][:1]:
            yield method, partial(_call, model, method, given)

    def _compare(self, call: Call, timing: Timing) -> Timing:
        ledger = Ledger()
        with context.entered(Context(Scope(self.dispatcher, (ledger,)))):
            call()  # compiles
            on_gpu = None if _why_on_cpu(ledger) else self.time(call)
        with context.entered(Context(context.OFF)):
            began = perf_counter()
            call()
            first = perf_counter() - began
            timing = timing._replace(
                cpu_seconds=first if first > _SLOW_SECONDS else self.time(call)
            )
        if on_gpu is None or _why_on_cpu(ledger):
            return timing._replace(problem=f"fell back: {_why_on_cpu(ledger)}")
        return timing._replace(gpu_seconds=on_gpu)


def _call(model: object, method: str, *arguments: object) -> None:
    getattr(model, method)(*arguments)


def _why_on_cpu(ledger: Ledger) -> str | None:
    return next((record.reason.message for record in ledger if record.reason), None)
