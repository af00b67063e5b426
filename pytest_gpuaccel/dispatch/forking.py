"""Decides which process may use CUDA, which fails in a fork of a process that has started it.

CUDA belongs to the first process that makes a GPU call, so a server can load its application and
then fork its workers. multiprocessing's fork server never takes it. Predictions follow these rules.
"""

from __future__ import annotations

import os
import pickle
import signal
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from pytest_gpuaccel.device import discovery
from pytest_gpuaccel.engine import reasons
from pytest_gpuaccel.errors import GpuUnavailableError
from pytest_gpuaccel.results.records import Reason

T = TypeVar("T")

_IN_FORK_SERVER = Reason(
    reasons.FORKED_PROCESS.code,
    "it ran in a fork server, which must leave CUDA for its workers to start",
    "move the call into a function, or under `if __name__ == '__main__':`",
)
# A fork can inherit a lock that another thread held, and would then wait for ever.
_FORK_TIMEOUT_SECONDS = 300

_owner_pid: int | None = None
# Kept here, since every call asks, and a system call would be a tenth of its cost.
_this_pid = os.getpid()
_is_reserved = False


def _note_fork() -> None:
    global _owner_pid, _this_pid
    if _is_reserved:
        _owner_pid = _owner_pid or _this_pid
    _this_pid = os.getpid()


def _claim_if_initialized() -> None:
    """The user's code or a library may have started CUDA."""
    global _owner_pid
    if _owner_pid is None and discovery.is_cuda_initialized():
        _owner_pid = _this_pid


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_claim_if_initialized, after_in_child=_note_fork)


def in_fork_server() -> bool:
    """Return whether this is multiprocessing's fork server itself, and not one of its workers."""
    functions = {
        frame.f_code.co_name
        for frame, _ in traceback.walk_stack(sys._getframe())
        if frame.f_globals.get("__name__") == "multiprocessing.forkserver"
    }
    # A worker keeps the server's frames, and runs inside `_serve_one`.
    return "main" in functions and "_serve_one" not in functions


def is_cuda_unclaimed() -> bool:
    """Return whether a fork of this process could still use CUDA."""
    _claim_if_initialized()
    return sys.platform == "linux" and _owner_pid is None


def cuda_refusal() -> Reason | None:
    """Return why this process may not use CUDA, or None."""
    if _owner_pid is None:
        return _IN_FORK_SERVER if in_fork_server() else None
    return None if _owner_pid == _this_pid else reasons.FORKED_PROCESS


def claim_cuda(*, even_in_fork_server: bool = False) -> Reason | None:
    """Make CUDA this process's, or return why it cannot be."""
    global _owner_pid
    if _owner_pid is None and (even_in_fork_server or not in_fork_server()):
        _owner_pid = _this_pid
    return cuda_refusal()


@contextmanager
def cuda_reserved() -> Iterator[None]:
    """Keep CUDA from the forks that are made in this block, as if it had been claimed."""
    global _is_reserved
    before, _is_reserved = _is_reserved, True
    try:
        yield
    finally:
        _is_reserved = before


def call_in_fork(function: Callable[[], T]) -> T:
    """Give the function's result or exception, and leave CUDA in this process untouched."""
    reader, writer = os.pipe()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of threads
        pid = os.fork()
    if pid == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(_FORK_TIMEOUT_SECONDS)
            os.close(reader)
            with os.fdopen(writer, "wb") as pipe:
                try:
                    pipe.write(pickle.dumps(function()))
                except Exception as error:
                    pipe.write(pickle.dumps(error))
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        reply = pipe.read()
    status = None
    with suppress(ChildProcessError):  # a server's own handler may have reaped it
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if not reply:
        raise GpuUnavailableError(
            f"the process that tried the GPU died (exit code {status})", "gpuaccel doctor"
        )
    if isinstance(outcome := pickle.loads(reply), Exception):
        raise outcome
    return outcome
