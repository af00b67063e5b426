"""Loading kernels while a test has replaced the file system, as pyfakefs does."""

from __future__ import annotations

import functools
import io
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

_IN_MEMORY = "CUPY_CACHE_IN_MEMORY"


def read_source(path: Path) -> str:
    """Read one of this package's files. Neither pyfakefs nor `mock_open` replaces `FileIO`."""
    with io.FileIO(str(path)) as file:
        return file.readall().decode()


def is_faked() -> bool:
    """pyfakefs puts an object of its own in the place of `os`, in every module."""
    return not isinstance(os, ModuleType)


@contextmanager
def real_files() -> Iterator[None]:
    """Pause pyfakefs, since starting CUDA reads libraries and headers from the disk."""
    fake = os.filesystem if is_faked() else None  # type: ignore[attr-defined]
    if fake:
        fake.pause()
    try:
        yield
    finally:
        if fake:
            fake.resume()


def sparing_fake_files(compile_module: Callable[..., Any]) -> Callable[..., Any]:
    """Keep CuPy's compiler from writing to its cache folder, which a fake file system lacks."""

    @functools.wraps(compile_module)
    def wrapper(*args: object, **kwargs: object) -> Any:
        if not is_faked() or _IN_MEMORY in os.environ:
            return compile_module(*args, **kwargs)
        os.environ[_IN_MEMORY] = "1"
        try:
            return compile_module(*args, **kwargs)
        finally:
            os.environ.pop(_IN_MEMORY, None)

    return wrapper
