"""Taking turns at one GPU with this user's other threads and processes.

Calls run side by side. One that runs out of memory waits until it has the GPU to itself, and tries
again, so that a verdict does not depend on what other workers were doing at that moment.
"""

from __future__ import annotations

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

if sys.platform != "win32":
    import fcntl

# Chosen now, since a test may point `tempfile` elsewhere.
_LOCK_FOLDER = tempfile.gettempdir()
# A process stopped in a debugger must not hang the others.
_PATIENCE_SECONDS = 120


@contextmanager
def turn_at(gpu: str, *, alone: bool) -> Iterator[None]:
    """Without file locks, or once patience runs out, the call goes ahead regardless."""
    with ExitStack() as held:
        if sys.platform != "win32":
            with suppress(OSError):
                _lock(gpu, fcntl.LOCK_EX if alone else fcntl.LOCK_SH, held)
        yield


def _lock(gpu: str, kind: int, held: ExitStack) -> None:
    path = Path(_LOCK_FOLDER, f"gpuaccel-{os.getuid()}-{gpu}.lock")
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    held.callback(os.close, descriptor)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        try:
            fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.002)
        else:
            # Closing would not unlock while a fork still has the descriptor.
            held.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)
            return
