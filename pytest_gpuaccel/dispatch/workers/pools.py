"""Patches threads and pools, each at the moment work is submitted.

Pools reuse their workers, so an identity given to a worker would go stale in the next test.
"""

from __future__ import annotations

import multiprocessing.pool
import threading
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from concurrent import futures
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from types import GeneratorType
from typing import Any

import joblib
from joblib.externals import loky

from pytest_gpuaccel.dispatch import context
from pytest_gpuaccel.dispatch.functions import once_imported
from pytest_gpuaccel.dispatch.workers import dask_client
from pytest_gpuaccel.dispatch.workers.patching import patch
from pytest_gpuaccel.dispatch.workers.submissions import needs_propagation
from pytest_gpuaccel.dispatch.workers.tasks import PoolSubmission, Task, came_with_records
from pytest_gpuaccel.dispatch.workers.worker_config import launch_context

_POOL_METHODS = (
    "apply_async",
    "map",
    "map_async",
    "starmap",
    "starmap_async",
    "imap",
    "imap_unordered",
)
# The workers of any other backend may be on another machine, where we cannot read their logs.
_LOCAL_BACKENDS = joblib.parallel.LokyBackend, joblib.parallel.MultiprocessingBackend
# From Python 3.14. It inherits the thread pool's `submit`, but pickles its tasks for
# subinterpreters, where NumPy does not load: no submission could arrive, and no estimator can run.
_INTERPRETER_POOL = getattr(futures, "InterpreterPoolExecutor", ())


def patch_pools() -> None:
    """Patch threads, joblib, executors, multiprocessing's pools and Dask."""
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
    once_imported("distributed", dask_client.patch_client, key=__name__)


def _submission_for(function: object = None) -> PoolSubmission | None:
    """Return a new submission, or None where the work can stay exactly as it was."""
    package = (getattr(function, "__module__", None) or "").partition(".")[0]
    if package == "joblib" or package == "pytest_gpuaccel":
        return None  # a batch of tasks that have their submissions, or our own transfers
    context.start_if_waiting()
    launch = launch_context()
    return PoolSubmission(launch) if needs_propagation(launch) else None


def _start_thread(start: Callable[..., None], thread: threading.Thread) -> None:
    launch = launch_context()
    # A pool's thread must not keep the scope of whichever task made the pool grow.
    in_worker_process = context.process.test is None
    inherited = launch if in_worker_process else launch._replace(pinned=None)
    setattr(thread, context.THREAD_ATTRIBUTE, inherited)
    start(thread)


def _run_parallel(run: Callable[..., Any], parallel: Any, iterable: Iterable[Any]) -> Any:
    __tracebackhide__ = True
    submission = _submission_for()
    if submission is None:
        return run(parallel, iterable)
    submission.is_local = type(parallel._backend) in _LOCAL_BACKENDS
    tasks = ((Task(function, submission), args, kwargs) for function, args, kwargs in iterable)
    with _closed_on_error(submission):
        results = run(
            parallel, _WithLength(tasks, iterable) if isinstance(iterable, Sized) else tasks
        )
    if type(results) is GeneratorType:
        return _closing_after(results, submission)
    submission.close(abandoned=True)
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


def _closing_after(results: Generator[Any], submission: PoolSubmission) -> Iterator[Any]:
    with _closed_on_error(submission):
        yield from results
    submission.close(abandoned=True)


@contextmanager
def _closed_on_error(submission: PoolSubmission) -> Iterator[None]:
    """Close it on an error. joblib then kills the other tasks, which is no loss of records."""
    try:
        yield
    except BaseException as error:
        submission.close(abandoned=came_with_records(error) or submission.has_raised())
        raise


def _submit_to_executor(
    submit: Callable[..., futures.Future[Any]],
    executor: futures.Executor,
    function: Callable[..., Any],
    /,
    *args: object,
    **kwargs: object,
) -> Any:
    submission = None if isinstance(executor, _INTERPRETER_POOL) else _submission_for(function)
    if submission is None:
        return submit(executor, function, *args, **kwargs)
    future = submit(executor, Task(function, submission), *args, **kwargs)
    if not isinstance(executor, futures.ThreadPoolExecutor):
        submission.is_joined_at_exit = True
        submission.expect_replies()
        future.add_done_callback(lambda _: submission.close())
    return future


def _submit_to_pool(
    submit: Callable[..., Any],
    pool: multiprocessing.pool.Pool,
    func: Callable[..., Any],
    *args: object,
    **kwargs: object,
) -> Any:
    __tracebackhide__ = True
    submission = _submission_for(func)
    if submission is None or isinstance(pool, multiprocessing.pool.ThreadPool):
        return submit(pool, Task(func, submission) if submission else func, *args, **kwargs)
    result = None
    try:
        result = submit(pool, Task(func, submission), *args, **kwargs)
    finally:
        if result is None or isinstance(result, list):  # it has raised, or waited for its tasks
            submission.close()
        else:
            submission.expect_replies(
                partial(_has_ended, weakref.ref(pool), getattr(result, "_job", None))
            )
    return result


def _has_ended(reference: Callable[[], Any], job: int | None) -> bool:
    """Return whether a pool is done with a job.

    A chunked `imap` shows none, so for that it is whether the pool is done with all.
    """
    pool = reference()
    if pool is None or pool._state == "TERMINATE":
        return True
    return not pool._cache if job is None else job not in pool._cache
