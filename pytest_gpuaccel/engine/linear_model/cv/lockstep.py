"""Running several of SciPy's optimisers in lockstep, so that one GPU call serves a step of each.

They take a function to call and cannot be stepped from outside. So each runs in a thread that waits
inside that function, and only the calling thread uses the device.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any, TypeVar

_Query = TypeVar("_Query")
_Answer = TypeVar("_Answer")
_Result = TypeVar("_Result")

# From a task that has returned or raised, or to one that must.
_END = object()


def run_in_lockstep(
    tasks: Sequence[Callable[[Callable[[_Query], _Answer]], _Result]],
    answer: Callable[[dict[int, _Query]], Mapping[int, _Answer]],
) -> list[_Result]:
    """Return each task's result. A task takes the function through which it asks.

    `answer` gets a query from each task that is still running, by the task's number.
    """
    queries: list[SimpleQueue[Any]] = [SimpleQueue() for _ in tasks]
    answers: list[SimpleQueue[Any]] = [SimpleQueue() for _ in tasks]

    def run(number: int) -> _Result:
        def ask(query: _Query) -> _Answer:
            queries[number].put(query)
            if (found := answers[number].get()) is _END:
                raise CancelledError
            return found

        try:
            return tasks[number](ask)
        finally:
            queries[number].put(_END)

    running: Sequence[int] = range(len(tasks))
    with ThreadPoolExecutor(len(tasks), "gpuaccel-lockstep") as threads:
        try:
            results = [threads.submit(run, number) for number in running]
            while asked := {i: query for i in running if (query := queries[i].get()) is not _END}:
                running, found = list(asked), answer(asked)
                for number in running:
                    answers[number].put(found[number])
        finally:
            for queue in answers:
                queue.put(_END)
    return [each.result() for each in results]
