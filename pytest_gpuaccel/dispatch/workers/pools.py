"""Patches of threads and pools, each at the moment work is submitted.

Pools reuse their workers, so an identity given to a worker would go stale in the next test.
"""

from __future__ import annotations

import multiprocessing.pool
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from concurrent import futures
from contextlib import contextmanager
from dataclasses import dataclass
from types import GeneratorType
from typing import Any

import joblib
from joblib.externals import loky

from pytest_gpuaccel.dispatch import context
from pytest_gpuaccel.dispatch.workers import children
from pytest_gpuaccel.dispatch.workers.briefing import launch_context
from pytest_gpuaccel.dispatch.workers.patching import patch
from pytest_gpuaccel.dispatch.workers.tasks import Task, Ticket, came_with_records

_POOL_METHODS = (
    "apply_async",
    "map",
    "map_async",
    "starmap",
    "starmap_async",
    "imap",
    "imap_unordered",
)
# From Python 3.14. It inherits the thread pool's `submit`, but pickles its tasks for
# subinterpreters, where NumPy does not load: no ticket could arrive, and no estimator can run.
_INTERPRETER_POOL = getattr(futures, "InterpreterPoolExecutor", ())


def patch_pools() -> None:
    patch(threading.Thread, "start", _start_thread)
    patch(joblib.Parallel, "__call__", _run_parallel)
    for executor in (
        futures.ThreadPoolExecutor,
        futures.ProcessPoolExecutor,
        loky.ProcessPoolExecutor,
    ):
        patch(executor, "submit", _submit_to_executor)
    for name in _POOL_METHODS:
        patch(multiprocessing.pool.Pool, name, _submit_to_pool)


def _ticket_for(function: object = None) -> Ticket | None:
    """None where the work needs no carrying, and so stays exactly as it was."""
    package = (getattr(function, "__module__", None) or "").partition(".")[0]
    if package == "joblib" or package == "pytest_gpuaccel":
        return None  # a batch of tasks that have their tickets, or our own transfers
    launch = launch_context()
    # A child that outlives its test still dispatches, unless its tasks say otherwise.
    if context.scope_of(launch).engine is None and not children.any_running():
        return None
    return Ticket(launch)


def _start_thread(start: Callable[..., None], thread: threading.Thread) -> None:
    launch = launch_context()
    # A pool's thread must not keep the scope of whichever task made the pool grow.
    in_worker_process = context.process.test is None
    inherited = launch if in_worker_process else launch._replace(pinned=None)
    setattr(thread, context.THREAD_ATTRIBUTE, inherited)
    start(thread)


def _run_parallel(run: Callable[..., Any], parallel: Any, iterable: Iterable[Any]) -> Any:
    __tracebackhide__ = True
    ticket = _ticket_for()
    if ticket is None:
        return run(parallel, iterable)
    tasks = ((Task(function, ticket), args, kwargs) for function, args, kwargs in iterable)
    with _closed_on_error(ticket):
        results = run(
            parallel, _WithLength(tasks, iterable) if isinstance(iterable, Sized) else tasks
        )
    if type(results) is GeneratorType:
        return _closing_after(results, ticket)
    ticket.close(lost=False)
    return results


@dataclass
class _WithLength:
    """joblib shows its progress out of the length, where there is one."""

    tasks: Iterator[Any]
    source: Sized

    def __iter__(self) -> Iterator[Any]:
        return self.tasks

    def __len__(self) -> int:
        return len(self.source)


def _closing_after(results: Generator[Any], ticket: Ticket) -> Iterator[Any]:
    with _closed_on_error(ticket):
        yield from results
    ticket.close(lost=False)


@contextmanager
def _closed_on_error(ticket: Ticket) -> Iterator[None]:
    """Tasks that joblib cancels because one raised are no loss: their results go too."""
    try:
        yield
    except BaseException as error:
        ticket.close(lost=not came_with_records(error))
        raise


def _submit_to_executor(
    submit: Callable[..., Any], executor: Any, function: Any, /, *args: Any, **kwargs: Any
) -> Any:
    ticket = None if isinstance(executor, _INTERPRETER_POOL) else _ticket_for(function)
    if ticket is None:
        return submit(executor, function, *args, **kwargs)
    future = submit(executor, Task(function, ticket), *args, **kwargs)
    future.add_done_callback(lambda done: ticket.close(lost=not done.cancelled()))
    return future


def _submit_to_pool(
    submit: Callable[..., Any], pool: Any, func: Any, *args: Any, **kwargs: Any
) -> Any:
    __tracebackhide__ = True
    ticket = _ticket_for(func)
    return submit(pool, Task(func, ticket) if ticket else func, *args, **kwargs)
