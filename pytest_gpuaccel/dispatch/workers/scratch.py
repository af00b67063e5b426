"""The private folder for the files through which this process's children and tasks report."""

from __future__ import annotations

import os
import shutil
import tempfile
from contextlib import suppress
from multiprocessing.util import Finalize
from pathlib import Path

# Chosen now, since a test may point `tempfile` at a folder that it then inspects or removes.
_TEMPORARY = tempfile.gettempdir()
# A file that a process removes when it cannot write here, which needs no free space.
_INTACT_MARKER = "intact"

_outer: Path | None = None
_own: tuple[int, Path] | None = None


def folder() -> Path:
    """Return the folder, which is made on first use, and again in a fork or after any damage."""
    global _own
    if _own is None or _own[0] != os.getpid() or not is_intact(_own[1]):
        outer = _outer if _outer and is_intact(_outer) else None
        path = Path(tempfile.mkdtemp(prefix="gpuaccel-", dir=outer or _TEMPORARY))
        (path / _INTACT_MARKER).touch()
        if outer is None:
            # Unlike `atexit`, this runs in multiprocessing's children too, and never in a fork.
            Finalize(None, shutil.rmtree, (path, True), exitpriority=-100)
        _own = os.getpid(), path
    return _own[1]


def nest_in(parent_folder: Path) -> None:
    """Have the parent remove this process's folder with its own, since this one may be killed."""
    global _outer
    _outer = parent_folder


def is_intact(path: Path) -> bool:
    """Return whether every process that had something to write in this folder could."""
    return os.access(path / _INTACT_MARKER, os.F_OK)


def mark_damaged(path: Path) -> None:
    """Tell the folder's owner that something could not be written in it."""
    with suppress(OSError):
        (path / _INTACT_MARKER).unlink()
