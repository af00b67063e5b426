"""Decides which process may use CUDA, which fails in a fork of a process that has started it.

A fork server imports the user's modules, and so runs a top-level `install()`, before it forks the
workers. It must therefore leave CUDA for each worker to start. Predictions follow the same rules.
"""

from __future__ import annotations

import os
import pickle
import sys
import traceback
from collections.abc import Callable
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

_owner_pid: int | None = None
# Kept here, since every call asks, and a system call would be a tenth of its cost.
_this_pid = os.getpid()


def _note_fork() -> None:
    global _this_pid
    _this_pid = os.getpid()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def in_fork_server() -> bool:
    """Return whether this is multiprocessing's fork server itself, and not one of its workers."""
    functions = {
        frame.f_code.co_name
        for frame, _ in traceback.walk_stack(sys._getframe())
        if frame.f_globals.get("__name__") == "multiprocessing.forkserver"
    }
    # A worker keeps the server's frames, and runs inside `_serve_one`.
    return "main" in functions and "_serve_one" not in functions


def claim_cuda(*, can_wait: bool) -> None:
    """Make CUDA this process's; or in a fork server, if starting it can wait, each worker's."""
    if _owner_pid is None and can_wait and in_fork_server():
        os.register_at_fork(before=_claim_if_initialized, after_in_child=_become_owner)
    else:
        _become_owner()


def _claim_if_initialized() -> None:
    """Claim CUDA if the user's code or a library started it as the fork server imported it."""
    if _owner_pid is None and discovery.is_cuda_initialized():
        _become_owner()


def _become_owner() -> None:
    global _owner_pid
    _owner_pid = _owner_pid or os.getpid()


def cuda_refusal() -> Reason | None:
    """Return why this process may not use CUDA, or None. Call `claim_cuda` first."""
    if _owner_pid == _this_pid:
        return None
    return _IN_FORK_SERVER if _owner_pid is None else reasons.FORKED_PROCESS


def call_in_fork(function: Callable[[], T]) -> T:
    """Give the function's result or exception, and leave CUDA in this process untouched."""
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        try:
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
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if not reply:
        raise GpuUnavailableError(
            f"the process that tried the GPU died (exit code {status})", "gpuaccel doctor"
        )
    if isinstance(outcome := pickle.loads(reply), Exception):
        raise outcome
    return outcome
