"""Sharing one GPU with this user's other threads and processes.

Calls run side by side. One that runs out of memory waits until it has the GPU to itself, and tries
again, so that a verdict does not depend on what other workers were doing at that moment.
"""

from __future__ import annotations

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pytest_gpuaccel.device.files import is_faked

if sys.platform != "win32":
    import fcntl

# Chosen now, since a test may point `tempfile` elsewhere.
_LOCK_FOLDER = tempfile.gettempdir()
# A process stopped in a debugger must not hang the others.
_TIMEOUT_SECONDS = 120


@contextmanager
def gpu_lock(gpu: str, *, alone: bool) -> Iterator[None]:
    """Hold a shared lock on the GPU, or with `alone` an exclusive one.

    Without file locks, or after the timeout, the call goes ahead regardless.
    """
    descriptor = _open_lock(gpu)
    if descriptor is None:
        yield
        return
    try:
        _lock(descriptor, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        yield
    finally:
        # Closing would not unlock while a fork still has the descriptor.
        _lock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def _open_lock(gpu: str) -> int | None:
    if sys.platform == "win32" or is_faked():
        return None
    path = f"{_LOCK_FOLDER}/gpuaccel-{os.getuid()}-{gpu}.lock"
    try:
        return os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    except OSError:
        return None


def _lock(descriptor: int, kind: int) -> None:
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while True:
        try:
            return fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
        except OSError as error:
            if not isinstance(error, BlockingIOError) or time.monotonic() >= deadline:
                return None
        time.sleep(0.002)
