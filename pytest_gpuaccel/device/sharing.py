"""Sharing one GPU with this user's other threads and processes.

Calls run side by side. One that runs out of memory waits until it has the GPU to itself, and tries
again, so that a verdict does not depend on what other workers were doing at that moment. `flock`
would starve it beside a busy server, so it first locks a turnstile at which new calls wait.
"""

from __future__ import annotations

import os
import sys
import tempfile
import time

from pytest_gpuaccel.device.files import is_faked

if sys.platform != "win32":
    import fcntl

# Chosen now, since a test may point `tempfile` elsewhere.
_LOCK_FOLDER = tempfile.gettempdir()
# A process stopped in a debugger must not hang the others.
_TIMEOUT_SECONDS = 120
# Long enough for short calls to end. A long one must not hold up a server's requests too.
_TURNSTILE_TIMEOUT_SECONDS = 0.5
# After one call has passed the turnstile, or given up on it, this process's others skip it so long.
_SECONDS_AFTER_PASSING, _SECONDS_AFTER_GIVING_UP = 0.02, 10
_open_until: dict[str, float] = {}


class GpuLock:
    """Holds a shared lock on the GPU, or with `alone` an exclusive one.

    Without file locks, or after the timeout, the call goes ahead regardless.
    """

    __slots__ = "_alone", "_descriptor", "_gpu"

    def __init__(self, gpu: str, *, alone: bool) -> None:
        self._gpu, self._alone = gpu, alone
        self._descriptor: int | None = None

    def __enter__(self) -> None:
        if sys.platform == "win32" or is_faked():
            return
        gpu, turnstile = self._gpu, None
        if self._alone:
            turnstile = _acquire(f"{gpu}.turnstile", fcntl.LOCK_EX, _TIMEOUT_SECONDS)
        elif time.monotonic() >= _open_until.get(gpu, 0):
            _pass_turnstile(gpu)
        try:
            kind = fcntl.LOCK_EX if self._alone else fcntl.LOCK_SH
            self._descriptor = _acquire(f"{gpu}.lock", kind, _TIMEOUT_SECONDS)
        finally:
            _release(turnstile)

    def __exit__(self, *_: object) -> None:
        _release(self._descriptor)


def _pass_turnstile(gpu: str) -> None:
    began = time.monotonic()
    _release(_acquire(f"{gpu}.turnstile", fcntl.LOCK_SH, _TURNSTILE_TIMEOUT_SECONDS))
    ended = time.monotonic()
    has_passed = ended - began < _TURNSTILE_TIMEOUT_SECONDS
    _open_until[gpu] = ended + (_SECONDS_AFTER_PASSING if has_passed else _SECONDS_AFTER_GIVING_UP)


def _acquire(name: str, kind: int, timeout: float) -> int | None:
    path, deadline = f"{_LOCK_FOLDER}/gpuaccel-{os.getuid()}-{name}", time.monotonic() + timeout
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    except OSError:
        return None
    try:
        while not _try_lock(descriptor, kind) and time.monotonic() < deadline:
            time.sleep(0.002)
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor


def _release(descriptor: int | None) -> None:
    if descriptor is not None:
        # Closing would not unlock while a fork still has the descriptor.
        _try_lock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def _try_lock(descriptor: int, kind: int) -> bool:
    """Return False if another holds it. On a file system with no locks, nobody does."""
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True
